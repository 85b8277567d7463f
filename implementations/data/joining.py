"""Several sources as one: `--data clips/ --data labels=labels.csv`."""

from collections.abc import Sequence
from pathlib import Path

from ...cases.errors import UsageError
from .formats import SUFFIXES
from .names import meaning_of
from .parts import Data, Part, some
from .stored import Arrays, Stored


def joined(sources: Sequence[Data], name: str) -> Data:
    """Part with part. Beside a folder, a single file has a row for each of the folder's files."""
    longest = max(sources, key=lambda source: len(source.parts))
    parts = [Part(part.name, {}) for part in longest.parts]
    if len(parts) == 1:
        parts = [Part(name, {})]
    notes = [note for source in sources for note in source.notes]
    for source in sources:
        inputs = {one for one, stored in source.arrays.items() if stored.holds_numbers or meaning_of(one)}
        if twice := inputs & parts[0].arrays.keys():
            raise UsageError(f"{name} gives {min(twice)} twice. Name each file's array, as in --data NAME=FILE.")
        if len(source.parts) == len(parts):
            spread = [part.arrays for part in source.parts]
            notes += _paired_in_order(source, longest)
        else:
            spread = _a_row_for_each(source, longest, notes)
        for part, arrays in zip(parts, spread):
            part.arrays.update(arrays)
    return Data(name, tuple(parts), notes=tuple(notes))


def _paired_in_order(source: Data, longest: Data) -> list[str]:
    pairs = [(Path(one.name), Path(other.name)) for one, other in zip(longest.parts, source.parts)]
    if len(pairs) == 1 or all(one.stem == other.stem for one, other in pairs):
        return []
    first = " with ".join(path.name for path in pairs[0])
    return [f"The files of {longest.name} and {source.name} were paired in the order of their names: {first}, …"]


def _a_row_for_each(source: Data, folder: Data, notes: list[str]) -> list[Arrays]:
    files = [Path(part.name) for part in folder.parts]
    if len(source.parts) > 1:
        raise UsageError(
            f"{source.name} has {len(source.parts):,} files, and {folder.name} has {len(files):,}. Give one for each."
        )
    arrays = {name: Stored.of(stored.read()) for name, stored in source.arrays.items() if not stored.dtype.hasobject}
    for name, stored in arrays.items():
        if rows := _rows_by_name(stored, files, source):
            del arrays[name]
            break
    else:
        for name, stored in arrays.items():
            if stored.shape and stored.shape[0] != len(files):
                raise UsageError(
                    f"{name} in {source.name} has shape {stored.shape}, and {folder.name} has {len(files):,} files. "
                    "Give a row for each."
                )
        rows = list(range(len(files)))
        order = some([file.name for file in files], 3)
        notes.append(f"The rows of {source.name} go with the files in the order of their names: {order}.")
    return [{name: stored.row(row) for name, stored in arrays.items()} for row in rows]


def _rows_by_name(column: Stored, files: list[Path], source: Data) -> list[int]:
    """If the column names the files, the row of each."""
    if column.dtype.kind not in "US" or len(column.shape) != 1:
        return []
    cells = [Path(cell.replace("\\", "/")) for cell in column.read().astype(str)]
    names_files = any(cell.suffix.lower() in SUFFIXES for cell in cells)
    rows = {}
    for row, cell in enumerate(cells):
        stem = cell.stem if names_files else cell.name
        rows[stem] = rows[f"{cell.parent.name}/{stem}"] = row
    found = [rows.get(f"{file.parent.name}/{file.stem}", rows.get(file.stem, -1)) for file in files]
    if -1 not in found and len(set(found)) == len(files):
        return found
    if names_files:
        file = next(file for file, row in zip(files, found) if row == -1 or found.count(row) > 1)
        raise UsageError(f"{source.name} names files, but has no row for {file} alone. Add one, or move the file.")
    return []
