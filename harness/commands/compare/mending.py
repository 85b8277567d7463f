"""The edits that would undo, in B's recurrent layers, what a comparison of the layers has confirmed."""

from dataclasses import replace

from ....cases.dtypes import UNIT_ROUNDOFF
from ....implementations.layers.layer import Layer
from ....implementations.layers.mending import Mend
from ....implementations.layers.tensors import coarsest
from ....reports.result import Comparison
from .layers.mapping import LayerWeights, following
from .plan import Plan


def mends_of(plan: Plan, result: Comparison) -> list[Mend]:
    faulty = [pair for pair, section in zip(plan.pairs, result.sections) if section.causes or section.allowed]
    return [mend_of(original, own) for original, own in faulty]


def mend_of(original: Layer, own: Layer) -> Mend:
    """The causes are confirmed, so what undoes them all is the original's layer, in the port's form."""
    original = original.folded()
    unit = UNIT_ROUNDOFF[coarsest(("float32", original.dtype, own.dtype))]
    both = (LayerWeights(layer.cell, layer.weights, layer.conventions, layer.form) for layer in (original, own))
    # ONNX leaves the merging of the directions to other nodes.
    merge = own.declared.merge if "onnx" in (original.runtime, own.runtime) else original.declared.merge
    declared = replace(original.declared, merge=merge)
    weights = following(next(both), next(both), unit)
    return Mend(own, replace(own, cell=original.cell, declared=declared, weights=weights))
