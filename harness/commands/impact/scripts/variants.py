"""What is to be trained: A, B, and B with each cause undone that can be undone from outside."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

from .....implementations.training.record import Mending, Setup
from ...training.findings import Finding


@dataclass(frozen=True)
class Variant:
    side: int
    undone: tuple[str, ...] = ()  # the ids of causes
    mending: Mending = field(default_factory=Mending)


def variants(findings: list[Finding], b: Setup) -> list[Variant]:
    """With several such causes, the last has all of them undone."""
    mendings: dict[str, list[Mending]] = {}
    for finding in findings:
        if finding.mending and _changes(finding.mending).keys() <= set(b.mendable):
            mendings.setdefault(finding.cause, []).append(finding.mending)
    groups: list[tuple[str, ...]] = [(cause,) for cause in mendings]
    if len(mendings) > 1:
        groups.append(tuple(mendings))
    mended = [Variant(1, group, _together([one for cause in group for one in mendings[cause]])) for group in groups]
    sizes = [finding.value for finding in findings if finding.mending and finding.mending.batch_size]
    if len(mended) > 1 and sizes and isinstance(sizes[0], int):
        mended[-1] = replace(mended[-1], mending=_for_its_batches(mended[-1].mending, sizes[0]))
    return [Variant(0), Variant(1), *mended]


def _for_its_batches(mending: Mending, size: int) -> Mending:
    """A loss that sums over batches of this size needs another factor once their size is mended too."""
    multiple = 1 / mending.loss_factor / size
    if not mending.batch_size or not math.isclose(multiple, round(multiple), rel_tol=1e-3):
        return mending
    return replace(mending, loss_factor=mending.loss_factor * size / mending.batch_size)


def _changes(mending: Mending) -> dict[str, Any]:
    nothing = Mending()
    given = {one.name: getattr(mending, one.name) for one in fields(Mending)}
    return {name: value for name, value in given.items() if value != getattr(nothing, name)}


def _together(mendings: list[Mending]) -> Mending:
    changes: dict[str, Any] = {}
    for mending in mendings:
        for name, value in _changes(mending).items():
            if isinstance(value, dict):
                value = changes.get(name, {}) | value
            elif isinstance(value, tuple):
                value = changes.get(name, ()) + value
            changes[name] = value
    whole = Mending(**changes)
    if whole.updating is None:
        return whole
    added = dict.fromkeys(whole.trained, next(iter(whole.updating.rules.values())))
    return replace(whole, updating=replace(whole.updating, rules=added | whole.updating.rules))
