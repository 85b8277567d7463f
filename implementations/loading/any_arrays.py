"""A function that does not say whose arrays it takes. What it returns for NumPy's tells; or else, which it runs on."""

import sys
from collections.abc import Callable
from dataclasses import replace

from ...cases.problem import Outputs
from ..adapter import load
from ..programs.program import Description, Program
from ..programs.python import OnNumpy, PythonProgram
from ..programs.trees import Inputs, flattened
from ..registry import ARRAYS
from ..user_code.remote import versions_of


class AnyArrays(Program):
    def __init__(self, function: Callable[..., object], inference: bool) -> None:
        self._on_numpy = OnNumpy(function, versions_of(function))
        self._on_others: dict[str, PythonProgram] = {}
        for library, arrays in ARRAYS.items():
            if arrays.program and library in sys.modules and not versions_of(function):
                self._on_others[library] = load(arrays.program)(function, inference)

    def describe(self) -> Description:
        """Until it has run, only the layers that it uses are known."""
        others = [program.describe() for program in self._on_others.values()]
        return replace(
            self._on_numpy.describe(),
            tables=sum((one.tables for one in others), ()),
            widths=sum((one.widths for one in others), ()),
            weight_bytes=sum(one.weight_bytes for one in others),
        )

    def settled(self, inputs: Inputs) -> Program:
        errors, libraries = [], list(self._on_others)
        try:
            # The first of the others knows what the function holds, and puts that back.
            with next(iter(self._on_others.values()), self._on_numpy).fresh():
                returned = self._on_numpy.returned(inputs)
            # JAX's arrays come from jaxlib.
            libraries = [
                name for name in libraries for _, leaf in flattened(returned) if type(leaf).__module__.startswith(name)
            ][:1]
        except Exception as error:
            errors.append(error)
        for library in libraries:
            try:
                return self._on_others[library].settled(inputs)
            except Exception as error:
                if errors:  # if not, it takes NumPy's arrays alone, whatever it returns
                    errors.append(error)
        if errors:
            raise next((error for error in errors if not isinstance(error, TypeError | AttributeError)), errors[0])
        return self._on_numpy

    def run(self, inputs: Inputs) -> Outputs:
        return self.settled(inputs).run(inputs)

    def about(self) -> dict[str, str]:
        return self._on_numpy.about()
