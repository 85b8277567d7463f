"""The adapter for a user's code. It is called as its parameter names say, or as a survey has found."""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...cases import forms
from ...cases.problem import TORCH_NAMES, Outputs, Problem, Weights, named
from ..adapter import Misbehaved, load
from ..cudnn.driver import used_gpu
from ..frameworks.gpus import WHERE_IT_IS, WITHOUT_THE_GPU, Placement, device_of, placing
from ..registry import ARRAYS
from .calls import Call, arranged
from .code import Code
from .remote import versions_of
from .signature import STATE_UNUSED, read_signature
from .storage import canonical
from .usage import Survey, Surveyed, Usage, UsedProblem


class Function:
    def __init__(
        self, function: object, name: str, batch_major: bool = False, placement: Placement = WHERE_IT_IS
    ) -> None:
        self._code, self.batch_major = Code(function, name), batch_major
        self._placement = placement
        self._torch_device = "cpu"  # the name of the one that torch's tensors were put on
        self.signature = read_signature(self._code)
        # Without annotations, it gets the first library's arrays that it runs on.
        self._library = self.signature.library or ("torch" if hasattr(function, "named_parameters") else "")
        self._found_library = ""  # by a survey
        # Keras stores a GRU's bias as [2, 3H] or as [3H]; the first form that works is kept.
        self._two_gru_biases: bool | None = None
        self._state_ranks: dict[str, int] = {}  # by cell: 3 for [L·D, B, H] in the optional state, 2 for [B, H], or 0

    def about(self) -> dict[str, str]:
        library = self._used_library
        own = {library: str(getattr(sys.modules.get(library), "__version__", "unknown"))}
        return {"device": self.device} | (versions_of(self._code.value) or own)

    @property
    def _used_library(self) -> str:
        return self._found_library or self._library or (self._code.kind.library() if self._code.kind else "numpy")

    @property
    def device(self) -> str:
        """The name of the one that the latest call ran on."""
        if self._used_library == "torch":
            return self._torch_device
        if self._used_library == "numpy" and self._placement.on_gpu and not self._placement.is_borrowed:
            return used_gpu() or "cpu"  # it may call CuPy, or a library of its own
        return device_of(self._used_library).name

    def run(self, problem: Problem | Survey) -> Outputs | Surveyed:
        if isinstance(problem, Survey):
            from .survey import survey

            with self._placed():
                return survey(self._code, problem)
        if isinstance(problem, UsedProblem) and problem.usage:
            self._found_library = problem.usage.library
        with self._placed():
            outputs = self._outputs(problem)
        if self._placement.insists and self.device == "cpu":
            raise Misbehaved(WITHOUT_THE_GPU)
        return outputs

    @contextlib.contextmanager
    def _placed(self) -> Iterator[None]:
        with placing(self._placement), contextlib.ExitStack() as undo:
            if "torch" in sys.modules and (self._found_library or self._library) in ("", "torch"):
                self._torch_device = undo.enter_context(load(".frameworks.torch.tensors:placed")(self._code.value))
            yield

    def _outputs(self, problem: Problem) -> Outputs:
        if isinstance(problem, UsedProblem) and problem.usage:
            return self._as_found(problem, problem.usage)
        return self._as_named(problem) if self._library else self._in_any_library(problem)

    def _as_found(self, problem: Problem, usage: Usage) -> Outputs:
        call = Call(self._code, usage, problem, {})
        arrays = call.holder.parameters() if usage.keeps_weights else usage.arrays(problem)
        outputs, gradients = replace(call, weights=arrays).run()
        if usage.keeps_weights or not gradients:
            return outputs
        return outputs | named([canonical(usage.stored, gradients, problem.cell, gradient=True)], 1, "d_")

    def _in_any_library(self, problem: Problem) -> Outputs:
        errors = []
        for self._library in ("numpy", *(name for name in ARRAYS if name in sys.modules and name != "numpy")):
            try:
                return self._as_named(problem)
            except Exception as error:
                errors.append(error)
        self._library = ""
        raise next((error for error in errors if not isinstance(error, TypeError | AttributeError)), errors[0])

    def _as_named(self, problem: Problem) -> Outputs:
        if problem.cell == "gru" and self.signature.form == "keras" and self._two_gru_biases is None:
            self._two_gru_biases = self._takes_two_gru_biases(problem)
        two_biases = self._two_gru_biases is not False
        if not self.signature.state:
            return self._run(problem, two_biases)
        if problem.cell not in self._state_ranks:
            self._state_ranks[problem.cell] = self._state_rank(problem, two_biases)
        if rank := self._state_ranks[problem.cell]:
            return self._run(problem, two_biases, 0 if problem.h0 is None else rank)
        return self._run(problem, two_biases) | {STATE_UNUSED: np.empty(0)}

    def _state_rank(self, problem: Problem, two_biases: bool) -> int:
        """The form in which zeros for a state give what no state does."""
        stateless = replace(problem, h0=None, c0=None, cotangents=None)
        without = self._run(stateless, two_biases)
        zeros = replace(stateless, h0=stateless.states()[0])
        for rank in (3, 2):
            with contextlib.suppress(Exception):
                given = self._run(zeros, two_biases, rank)
                if all(given[n].shape == a.shape and np.allclose(given[n], a, 0.02, 0.02) for n, a in without.items()):
                    return rank
        return 0

    def _takes_two_gru_biases(self, problem: Problem) -> bool | None:
        # Three rows first: with two, a [2, 3H] bias broadcasts unseen in code that expects [3H].
        h0 = None if problem.h0 is None else problem.h0[:, [0] * 3]
        three = replace(problem, x=problem.x[[0] * 3][:, [0] * 3], h0=h0, lengths=None, cotangents=None)
        for trial, two in itertools.product((three, problem) if problem.batch > 1 else (problem,), (True, False)):
            with contextlib.suppress(Exception):
                if self._run(trial, two)["y"].shape == trial.output_shapes["y"]:
                    return two
        return None

    def _run(self, problem: Problem, two_gru_biases: bool, state_rank: int = 0) -> Outputs:
        signature, axes = self.signature, "BTI" if self.batch_major else "TBI"
        weights = self._weights(problem, two_gru_biases)
        weights = {name: a for name, a in weights.items() if name in signature.takes or signature.form == "dict"}
        roles = {own: "weight" if name in weights else name for name, own in signature.takes.items()}
        stacked = signature.form == "dict" or len(problem.weights) > 1 or state_rank == 3
        usage = Usage(self._library, roles, axes=axes, stacked=stacked)
        if state_rank:
            state = ("h0", "c0") if problem.cell == "lstm" else ("h0",)
            usage = replace(usage, roles=roles | {signature.state: "state"}, state=state, bare_state=len(state) == 1)
        outputs, gradients = Call(self._code, usage, problem, weights, signature.plain).run()
        if outputs["y"].ndim == 4 and outputs["y"].shape[1] == 1 and signature.form == "onnx":
            outputs["y"] = arranged(outputs["y"][:, 0], axes, "TBI")
        return outputs | self._weight_gradients(gradients, problem) if gradients else outputs

    def _weights(self, problem: Problem, two_gru_biases: bool) -> Outputs:
        signature, weights = self.signature, [one.biased() for one in problem.weights]
        if signature.form == "dict":
            return named(weights, problem.directions)
        one = weights[0]
        if one.w_hr is None and "w_hr" in signature.takes and "w_hr" not in signature.optional:
            one = replace(one, w_hr=np.eye(problem.hidden))
        projection = {} if one.w_hr is None else {"w_hr": one.w_hr}
        if signature.form == "keras":
            return forms.to_keras(one, problem.cell, two_gru_biases) | projection
        if signature.form == "onnx":
            return forms.to_onnx((one,), problem.cell) | projection
        return one.arrays() if signature.form else {}

    def _weight_gradients(self, found: Outputs, problem: Problem) -> Outputs:
        form = self.signature.form
        if form == "dict":
            return {f"d_{name}": gradient for name, gradient in found.items()}
        if form == "torch":
            one = Weights(**{name: found[name] for name in TORCH_NAMES if name in found})
        elif form == "keras":
            one = forms.from_keras(found, problem.cell, gradient=True)
        else:
            (one,) = forms.from_onnx(found, problem.cell)
        return named([replace(one, w_hr=found.get("w_hr"))], 1, "d_")
