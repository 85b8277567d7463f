"""Loading a file as its framework's users do, which asks more of it than reading its layers does."""

from pathlib import Path

from ..adapter import load


class Loaded:
    """Made in a worker, where a failure is reported and a crash does no harm."""

    def __init__(self, loader: str, path: Path, trust: bool) -> None:
        load(loader)(path, trust)

    def about(self) -> dict[str, str]:
        return {}
