"""A cause is confirmed on cases that had no part in finding it."""

from dataclasses import replace

from ...cases.case import Case


def fresh(cases: list[Case]) -> list[Case]:
    """With other values. No convention says what a length of 0 gives, so such cases neither find nor test one."""
    return [replace(case, seed=(case.seed + 1_000_003) % 2**32) for case in cases if 0 not in (case.lengths or ())]
