"""Folders may be named after classes, or after speakers, days or devices. Only the output can tell which."""

from collections.abc import Sequence
from dataclasses import replace

from .....cases.dtypes import Array
from .....cases.errors import UsageError
from .scorer import Outputs, Scored, Scorer


class FolderScorer:
    """Scores with the folders' names as labels and also without labels, and keeps the first if they fit."""

    def __init__(self, labelled: Scorer, unlabelled: Scorer) -> None:
        self._labelled, self._unlabelled = labelled, unlabelled
        self._misfit: UsageError | None = None

    def add(self, models: Sequence[Outputs], labels: Array | None, real: Array | None) -> None:
        self._unlabelled.add(models, None, real)
        if self._misfit is None:
            try:
                self._labelled.add(models, labels, real)
            except UsageError as misfit:
                self._misfit = misfit

    def finish(self, seed: int) -> Scored:
        if self._misfit is None:
            try:
                return self._labelled.finish(seed)
            except UsageError as misfit:
                self._misfit = misfit
        scored = self._unlabelled.finish(seed)
        return replace(
            scored, reading=f"The folders' names were not used as labels. If they are labels: {self._misfit}"
        )
