"""The help of a command with many options, in groups."""

from typing import Any

from typer.core import TyperCommand

_GROUPS = {
    "Most often needed": "--data --allow --html --layout --cases",
    "Whole models": "--weights --scope --bind --state --hop --frame --trust",
    "Cells and layers": "--cell --dtype --form --padding --assume --inputs --strict",
    "Which cases run": "--only-data --budget --seed --pin --corpus",
    "Where the sides run": "--python --timeout",
    "Results for machines": "--json --junit",
}


class GroupedOptions(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = {parameter.opts[0]: parameter.get_help_record(ctx) for parameter in self.get_params(ctx)}
        arguments = [name for name in rows if not name.startswith("-")]
        groups = {"Arguments": arguments} | {title: names.split() for title, names in _GROUPS.items()}
        for title, names in (groups | {"Others": list(rows)}).items():
            if listed := [row for name in names if (row := rows.pop(name, None))]:
                with formatter.section(title):
                    formatter.write_dl(listed)
