"""A model's metric and its difference from A's, and how both are written."""

import msgspec

from ..result import Number

TITLES = {"auc": "AUC", "accuracy": "accuracy", "mse": "mean squared error"}
ERROR_RATES = {"ter": "token error rate", "cer": "character error rate", "wer": "word error rate"}
TITLES |= ERROR_RATES


def figure(value: Number | None, metric: str | None = "mse") -> str:
    """Write a share with three decimals, and any other number with four digits."""
    digits = ".3f" if metric in ("auc", "accuracy", *ERROR_RATES) else ".4g"
    return f"{float(value or 0):z{digits}}".replace("-", "−").replace("e−", "e-")


def signed(value: Number, metric: str | None) -> str:
    """Write a change. One that shows as zero gets no sign."""
    text = figure(value, metric)
    if float(value) > 0 and text != figure(0, metric):
        return f"+{text}"
    return text


def percent(share: Number) -> str:
    return f"{float(share):z.0%}".replace("-", "−")


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """A model's metric minus A's, with its 95% interval."""

    value: Number
    low: Number
    high: Number

    def __post_init__(self) -> None:
        for number in (self.value, self.low, self.high):
            float(number)  # so that a stored file with any other text here is refused

    @property
    def lost(self) -> bool:
        """Whether a share, such as an AUC, certainly falls in the three decimals that are shown."""
        return round(float(self.high), 3) < 0


class Scoring(msgspec.Struct, frozen=True, kw_only=True):
    """The score of one model. Without labels it has no metric."""

    name: str
    metric: str | None = None  # auc, accuracy, mse, ter, cer or wer
    value: Number | None = None
    low: Number | None = None
    high: Number | None = None
    difference: Difference | None = None  # none for A
    flipped: float | None = None  # the share of predictions that are not A's; none for a regression

    @property
    def title(self) -> str:
        """The name of the metric, as it starts a sentence."""
        title = TITLES.get(self.metric or "", self.metric or "")
        return title[:1].upper() + title[1:]

    @property
    def shown(self) -> str:
        return figure(self.value, self.metric)

    def differs_from(self, baseline: "Scoring") -> bool:
        """Whether the interval excludes zero. No change is claimed that the printed digits do not show."""
        if self.difference is None or self.shown == baseline.shown:
            return False
        low, high = self.difference.low, self.difference.high
        if figure(0, self.metric) in (figure(low, self.metric), figure(high, self.metric)):
            return False
        return not float(low) <= 0 <= float(high)

    def is_worse_than(self, baseline: "Scoring") -> bool:
        """Whether the metric differs, and not for the better. NaN is worse than any number."""
        gain = float(self.value or 0) - float(baseline.value or 0)
        if self.metric in ("mse", *ERROR_RATES):
            gain = -gain
        return self.differs_from(baseline) and not gain > 0


def change(a: Scoring, b: Scoring) -> str:
    """Say how the metric moves, as in "AUC falls from 0.735 to 0.696"."""
    verb = "falls" if float(b.value or 0) < float(a.value or 0) else "rises"
    return f"{a.title} {verb} from {a.shown} to {b.shown}"


def no_change(a: Scoring, b: Scoring, flipped: float | None) -> str:
    """Say that the metric stays, and how many predictions flip all the same."""
    text = f"No measurable change in {TITLES.get(a.metric or '', a.metric)}: {a.shown} with A, {b.shown} with B"
    if flipped and round(flipped, 3):
        text += f", but {flipped:.1%} of predictions flip"
    return text
