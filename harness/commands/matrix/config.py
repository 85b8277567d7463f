"""`[tool.rnnparity]` in the user's pyproject.toml."""

from pathlib import Path

import msgspec
import tomli

from ....cases.errors import UsageError, unknown
from ....reports.stored import read_bytes
from ...settings import Settings


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """Paths are relative to the file."""

    sides: list[str] = []
    cells: list[str] = []
    dtypes: list[str] = []
    cases: int | None = None
    seed: int = 0
    layout: str = "time-major"
    pin: dict[str, int | bool | str | list[int]] = {}
    allow: list[str] = []
    strict: bool = False
    timeout: float | None = None
    jobs: int | None = None
    baseline: str | None = None
    corpus: str | None = None

    def settings(self, cell: str | None, dtype: str | None, default_cases: int) -> Settings:
        cases = default_cases if self.cases is None else self.cases
        chosen = self.seed, self.layout, self.pin, tuple(self.allow), self.strict, self.timeout
        return Settings(cell, dtype, cases, *chosen, corpus=Path(self.corpus) if self.corpus else None)

    def check(self) -> None:
        for cell in (None, *self.cells):
            for dtype in (None, *self.dtypes):
                self.settings(cell, dtype, 1)
        if self.jobs is not None and not 1 <= self.jobs <= 256:
            raise UsageError(f"jobs={self.jobs} is out of range: use 1 to 256.")


def find_config() -> Path | None:
    """The nearest pyproject.toml, here or above."""
    folder = Path.cwd()
    return next((path for up in (folder, *folder.parents) if (path := up / "pyproject.toml").is_file()), None)


def read_config(path: Path, required: bool = False) -> Config:
    try:
        tool = tomli.loads(read_bytes(path).decode("utf-8-sig")).get("tool", {})
    except (tomli.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}. Correct that.") from None
    tools = tool if isinstance(tool, dict) else {}
    if "rnnparity" not in tools:
        near = [name for name in tools if name.lower().replace("-", "").replace("_", "") == "rnnparity"]
        if near or required:
            found = f" It has [tool.{near[0]}]: rename that." if near else " Add one."
            raise UsageError(f"{path} has no [tool.rnnparity] table.{found}")
        return Config()
    table = tools["rnnparity"]
    try:
        for key in table if isinstance(table, dict) else ():
            if key not in Config.__struct_fields__:
                raise unknown("key", key, Config.__struct_fields__)
        config = msgspec.convert(table, Config)
        config.check()
    except (UsageError, msgspec.ValidationError) as error:
        raise UsageError(f"{path}, [tool.rnnparity]: {error}") from None
    paths = {name: str(path.parent / value) for name in ("baseline", "corpus") if (value := getattr(config, name))}
    return msgspec.structs.replace(config, **paths)
