"""torch modules and functions of tensors as programs."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from ....cases.dtypes import Array
from ....cases.problem import Outputs
from ...adapter import load
from ...layers.tensors import Found
from ...programs.precision import FOUR_BITS
from ...programs.program import Description, NotDifferentiable, Program, Tap
from ...programs.python import PythonProgram, attributes_kept, resets_of
from ...programs.stand_in import StandIn
from ...programs.trees import Inputs, as_array, as_view, flattened, mapped
from ...weights.record import WeightedLayer
from ..gpus import ABOUT_DEVICES, current_placement, torch_may_use_tf32
from . import live
from .closures import held_by
from .devices import CPU, cudnn_without_tf32, device_for, device_name, differentiated, move
from .guards import guarded
from .operators import LargestTensor, LeavesTorch, NarrowTypes, Products, Widening, has_own_backward, in_float64
from .stand_in import Replacement
from .taps import recording
from .triton_kernels import launched_kernels, uses_tf32
from .weights import weighted_layers

_WIDTHS = ("input_size", "in_features", "in_channels", "num_features")


class TorchProgram(PythonProgram):
    """A module, or any callable on tensors."""

    borrows_weights = True

    def __init__(self, function: Any, inference: bool = True) -> None:
        super().__init__(function)
        owner = getattr(function, "__self__", function)
        is_module = isinstance(owner, torch.nn.Module)
        # A function calls its modules as it likes, in their own modes and types.
        self.module = owner if is_module else held_by(function)
        self.inference = inference and is_module
        first = next((p for p in self.module.parameters() if p.is_floating_point()), None)
        self._placement = current_placement()
        self._device = device_for(self.module, self._placement)  # of its inputs
        self._computes_on = self._device
        self._moves_for_each_call = self._placement.on_gpu and self._device != CPU
        self._on_host: tuple[str, ...] = ()  # the inputs that it wants on the CPU, whatever its device
        self._dtype = first.dtype if is_module and first is not None else None
        self._widening = Widening()  # of the latest call in float64
        self._lent: dict[str, Any] = {}
        self._narrow = ""  # the narrowest type that its operators were seen to use
        self._has_four_bits = False
        self._unwatched: Inputs | None = None  # those of its first call
        self._replacement: Replacement | None = None

    def settled(self, inputs: Inputs) -> Program:
        self._place(inputs)
        # Only now is it known to be torch's code. A live model may share its layers with the other side.
        if self._moves_for_each_call and not self._placement.is_borrowed:
            move(self.function, self._device)
            self._moves_for_each_call = False
        self._unwatched = inputs
        return self

    def _watch_first_call(self) -> None:
        """This waits until a description is asked for, so that the user first hears whether the example agrees."""
        inputs, self._unwatched = self._unwatched, None
        if inputs is None:
            return
        with self.fresh():
            try:
                self._watch(inputs)
            except Exception:  # compiled code may refuse to be watched
                if not self._narrow and torch_may_use_tf32(self._device, "matmul", "conv", "rnn"):
                    self._narrow = "tf32"

    def _watch(self, inputs: Inputs) -> None:
        """Run it once, to see in which types it computes, and where."""
        with NarrowTypes() as watched, launched_kernels() as kernels:
            self.run(inputs)
        self._narrow = watched.narrowest
        if not self._narrow and any(map(uses_tf32, kernels)):
            self._narrow = "tf32"
        self._has_four_bits = watched.has_four_bits
        if watched.devices:
            self._computes_on = next(iter(watched.devices - {CPU}), CPU)

    def _place(self, inputs: Inputs) -> None:
        """Runs it once. Packing wants lengths on the CPU, and ids must be on the device. Only trying tells which."""
        rows = [name for name, one in flattened(inputs) if np.ndim(one) == 1 and np.asarray(one).dtype.kind in "iu"]
        rows = rows if self._device.type != "cpu" else []
        errors = []
        for count in range(len(rows) + 1):
            for names in itertools.combinations(rows, count):
                self._on_host = names
                try:
                    with self.fresh():
                        self.run(inputs)
                    return
                except RuntimeError as error:
                    errors.append(error)
        raise next((error for error in errors if not ABOUT_DEVICES.search(str(error))), errors[0])

    def describe(self) -> Description:
        self._watch_first_call()
        parts, weights = list(self.module.modules()), list(self._tensors().values())
        quantised = self._narrow == "int8" or any(map(_is_quantised, parts))
        is_random = any(part.training and _acts_in_training(part) for part in parts)
        widths = [getattr(part, name) for part in parts for name in _WIDTHS if hasattr(part, name)]
        widths += [size for weight in weights if weight.ndim > 1 for size in weight.shape[::-1]]
        notes = [FOUR_BITS] if self._has_four_bits else []
        if is_random and self.inference:
            notes.append("is in training mode; it was run after eval(), and put back")
        return Description(
            self.inputs,
            framework="torch",
            streams=bool(resets_of(self.owner)),
            precision="int8" if quantised else self._narrow,
            tables=tuple(part.num_embeddings for part in parts if hasattr(part, "num_embeddings")),
            widths=tuple(dict.fromkeys(width for width in widths if isinstance(width, int))),
            bidirectional=any(getattr(part, "bidirectional", False) for part in parts),
            weight_bytes=sum(weight.numel() * weight.element_size() for weight in weights),
            has_gradients=not quantised,
            notes=tuple(notes),
        )

    def _tensors(self) -> dict[str, Any]:
        held = dict(self.module.named_parameters()) | dict(self.module.named_buffers())
        lazy = torch.nn.parameter.is_lazy
        return {name: one for name, one in held.items() if one.is_floating_point() and not (lazy(one) or one.is_meta)}

    def weights(self) -> Outputs:
        return {name: as_view(self._lent.get(name, tensor)) for name, tensor in self._tensors().items()}

    def with_weights(self, weights: Outputs) -> Program:
        """A model cannot always be copied, so the other weights are lent to the model itself while it is called."""
        own, changed = self._tensors(), copy.copy(self)
        tensors = {
            name: torch.from_numpy(np.require(array, requirements=["C", "W"])) for name, array in weights.items()
        }
        changed._lent = self._lent | {name: tensor.to(own[name]) for name, tensor in tensors.items()}
        return changed

    def weighted_layers(self, inputs: Inputs) -> tuple[WeightedLayer, ...]:
        return weighted_layers(self.module, lambda: self.returned(inputs))

    def with_stand_in(self, stand_in: StandIn) -> Program | None:
        changed = copy.copy(self)
        changed._replacement = Replacement(self.module, stand_in)
        return changed

    def widened(self) -> Program | None:
        """Apple's GPUs, and some others, have no float64."""
        return super().widened() if self._device.type in ("cpu", "cuda") else None

    def converted(self, name: str, array: Array) -> Any:
        if array.dtype.name == "bfloat16":
            tensor = torch.tensor(array.astype("float32")).bfloat16()
        else:
            tensor = torch.tensor(array)
        if tensor.is_floating_point():
            tensor = tensor.to(self._device, None if self.wide else self._dtype)
        elif tensor.ndim and name not in self._on_host:
            tensor = tensor.to(self._device)
        if self.wide and (tensor.is_floating_point() or tensor.is_complex()):
            return tensor.to(torch.promote_types(tensor.dtype, torch.float64))
        return tensor

    def empty_windows(self, batch: int) -> list[Any]:
        convolutions = [part for part in self.module.modules() if isinstance(part, torch.nn.Conv1d)]
        return [one.weight.new_zeros(batch, one.in_channels, one.kernel_size[0] - 1) for one in convolutions]

    @contextlib.contextmanager
    def calling(self, taps: list[Tap] | None = None) -> Iterator[None]:
        with guarded(), contextlib.ExitStack() as modes:
            if self.wide:
                self._widening = Widening()
                modes.enter_context(in_float64(self._widening))
            if self._replacement:
                modes.enter_context(self._replacement.in_place())
            if taps is not None:
                modes.enter_context(recording(self.module, taps))
            yield

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        with self._placed(), self._restoring(), contextlib.ExitStack() as undo, torch.no_grad():
            if self.inference:
                self.module.eval()
            for name, tensor in self._tensors().items() if self._lent or self.wide else ():
                undo.callback(setattr, tensor, "data", tensor.data)
                values = self._lent.get(name, tensor.data).to(tensor.device)
                if self.wide:
                    values = values.double()
                elif not isinstance(tensor, torch.nn.Parameter):  # a call may change a buffer
                    values = values.clone()
                tensor.data = values
            self.reset()
            yield

    @contextlib.contextmanager
    def _placed(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            if self._moves_for_each_call:
                undo.enter_context(move(self.function, self._device))
                if self._placement.is_borrowed:
                    undo.enter_context(cudnn_without_tf32())
            yield

    @contextlib.contextmanager
    def _restoring(self) -> Iterator[None]:
        """A module may keep state in any attribute, so all of them are put back."""
        parts = list(self.module.modules())
        loose = [v for part in parts for v in vars(part).values() if torch.is_tensor(v)]
        tensors = [(t, t.detach().clone()) for t in (*self.module.buffers(), *loose) if not t.requires_grad]
        try:
            with attributes_kept([*self.streaming_owner, *parts]):
                yield
        finally:
            for tensor, values in tensors:
                if not torch.equal(tensor, values):
                    tensor.copy_(values)

    def largest_array(self, inputs: Inputs) -> int:
        with LargestTensor() as watched:
            self.run(inputs)
        return int(watched.values)

    def products(self, inputs: Inputs) -> int:
        with Products() as watched:
            self.run(inputs)
        return 0 if watched.has_missed_some else int(watched.count)

    def gradients(self, inputs: Inputs, wanted: list[str], weights: list[str], cotangents: Outputs) -> Outputs:
        try:
            found = differentiated(lambda: self._gradients(inputs, wanted, weights, cotangents))
        except RuntimeError:
            self._check_it_stays_in_torch(inputs)
            raise
        if not found:
            self._check_it_stays_in_torch(inputs)
        return found

    def _check_it_stays_in_torch(self, inputs: Inputs) -> None:
        """A wrapper around NumPy, C or another runtime takes tensors, and yet has lost no gradient."""
        with torch.no_grad(), LeavesTorch() as watched:
            self.returned(inputs)
        if watched.has_left:
            raise NotDifferentiable("it computes outside torch")

    def _gradients(self, inputs: Inputs, wanted: list[str], weights: list[str], cotangents: Outputs) -> Outputs:
        own = self._tensors()
        leaves = {name: own[name] for name in weights if own[name].requires_grad}

        def tracked(name: str, array: Array) -> Any:
            tensor = self.converted(name, array)
            if name not in wanted:
                return tensor
            leaves[name] = tensor.requires_grad_()
            return tensor.clone()  # a model may change its input in place

        with torch.enable_grad():
            outputs = dict(flattened(self.returned(mapped(tracked, inputs))))
            terms = [_weighted(outputs[name], d) for name, d in cotangents.items() if _is_tracked(outputs.get(name))]
            if not leaves:
                raise NotDifferentiable("it has no float input, and no weight that trains")
            if not terms:
                return {}
            # Watching each operator is slow, and torch's own backward pass stays in float64 by itself.
            stays_wide = self.wide and not (self._widening.has_widened or has_own_backward(terms))
            with contextlib.nullcontext() if stays_wide else self.calling():
                found = torch.autograd.grad(terms, list(leaves.values()), materialize_grads=True)
        return {name: as_array(gradient) for name, gradient in zip(leaves, found)}

    def find_layers(self) -> Found:
        return live.find_layers(self.module).detached()

    def about(self) -> dict[str, str]:
        return {"device": device_name(self._computes_on), "torch": str(torch.__version__)}


def _is_tracked(output: Any) -> bool:
    return bool(torch.is_tensor(output) and output.requires_grad)


def _weighted(output: Any, cotangent: Array) -> Any:
    real = torch.view_as_real(output.resolve_conj()) if output.is_complex() else output
    return (real * real.new_tensor(cotangent)).sum()


def _is_quantised(part: Any) -> bool:
    """Whether it is one of torch's own quantised layers."""
    return any(kind.__module__.startswith("torch.ao.nn.quantized.") for kind in type(part).__mro__)


def _acts_in_training(part: Any) -> bool:
    dropout = getattr(part, "p", None) if "Dropout" in type(part).__name__ else getattr(part, "dropout", None)
    return "BatchNorm" in type(part).__name__ or (isinstance(dropout, float) and dropout > 0)


def from_object(value: Callable[..., object], inference: bool) -> Program:
    if isinstance(value, torch.jit.ScriptModule):
        scripted: Program = load(".frameworks.torch.saved:Scripted")(
            copy.deepcopy(value).eval() if inference else value
        )
        return scripted
    return TorchProgram(value, inference)
