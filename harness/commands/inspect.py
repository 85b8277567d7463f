"""`inspect`: a model's inputs, outputs, state and layers as a record."""

import contextlib
from collections.abc import Iterable

from msgspec import structs

from ...cases.errors import Unavailable, UsageError
from ...implementations.layers.assumptions import Assumptions
from ...implementations.layers.layer import Layer
from ...implementations.layers.tensors import NoLayers
from ...implementations.loading.programs import find_program
from ...implementations.loading.reading import read_model
from ...implementations.programs.program import TensorSpec, Unloadable
from ...reports.inspection import FORMAT, Inspection, LayerInfo, TensorInfo
from ..binding.binding import Binding, bind
from ..opening.programs import open_program
from ..settings import Settings


def inspect_model(spec: str, assume: Iterable[str] = ()) -> Inspection:
    assumptions, program = Assumptions(assume), find_program(spec)
    try:
        model = read_model(spec, assumptions)
    except NoLayers as error:
        if program is None or program.format.runs_code(program.path):
            raise
        record = Inspection(
            format=FORMAT, file=spec, file_format=program.format.name, layers=[], not_read=[], notes=[str(error)]
        )
    else:
        layers = [layer_info(layer) for layer in model.layers]
        record = Inspection(
            format=FORMAT, file=spec, file_format=model.kind, layers=layers, not_read=list(model.skipped)
        )
    assumptions.check_used()
    if program is None:
        return record
    try:
        return _with_signature(record, spec)
    except (Unloadable, Unavailable) as error:
        return structs.replace(record, notes=[*record.notes, f"Its inputs and outputs are not shown. {error}"])


def _with_signature(record: Inspection, spec: str) -> Inspection:
    state: dict[str, str] = {}
    with open_program(spec, Settings()) as side:
        described = side.description
        # Its state is what fits in a trial call, and that may need data.
        with contextlib.suppress(UsageError, Unavailable):
            if isinstance(binding := bind([side], Settings()), Binding):
                state = dict(binding.trial.callings[0].state)
    inputs, outputs = (list(map(_tensor_info, specs)) for specs in (described.inputs, described.outputs))
    return structs.replace(record, inputs=inputs, outputs=outputs, state=state, holds_state=described.holds_state)


def _tensor_info(spec: TensorSpec) -> TensorInfo:
    shape = None if spec.shape is None else [size or "?" for size in spec.shape]
    return TensorInfo(name=spec.name, dtype=spec.dtype, shape=shape)


def layer_info(layer: Layer) -> LayerInfo:
    return LayerInfo(
        name=layer.name,
        cell=layer.cell,
        input_size=layer.input_size,
        hidden_size=layer.hidden,
        directions=layer.directions,
        projection_size=layer.proj,
        bias=layer.bias,
        dtype=layer.dtype,
        conventions=layer.described(),
        assumed=list(layer.assumed),
        given=list(layer.given),
        notes=[*layer.remarks, *filter(None, [layer.start])],
    )
