from .findings import Finding, Outcome
from .pair import Pair


def causes_from_compare(pair: Pair, outcome: Outcome) -> list[Finding]:
    return []
