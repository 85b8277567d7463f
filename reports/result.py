"""The record of a comparison. Its JSON form is the stored format: add fields with defaults, remove none."""

import math
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from ..cases.thresholds import THRESHOLD
from .shown import as_frame, as_text

FORMAT = 1
Verdict: TypeAlias = Literal["equivalent", "different", "inconclusive", "error"]
EXIT_CODES: dict[str, int] = {"equivalent": 0, "different": 1, "inconclusive": 3, "error": 3}
FaultKind: TypeAlias = Literal["raised", "misbehaved", "misshapen", "crashed", "hung", "given-up", ""]
RowStatus: TypeAlias = Literal["agreed", "differed", "failed", "unjudged", "excused", "open"]
PlantedIn: TypeAlias = Literal["recurrent weights", "recurrent layers", "earlier steps", "columns"]
Scope: TypeAlias = Literal["cell", "layers", "whole"]
# Strict JSON has no NaN or infinity, so those are the strings "nan", "inf" and "-inf".
Number: TypeAlias = float | str


def number(value: float) -> Number:
    return float(value) if math.isfinite(value) else str(float(value))


def worst(verdicts: list[Verdict]) -> Verdict:
    order: tuple[Verdict, ...] = ("different", "error", "inconclusive", "equivalent")
    return next((verdict for verdict in order if verdict in verdicts), "inconclusive")


class Recognised(msgspec.Struct, frozen=True, kw_only=True):
    """What trial calls have shown a user's code to be."""

    cell: str
    one_step: bool
    arguments: dict[str, str]  # what each is given
    returns: dict[str, str]  # where y, h and c are in the result
    weights: dict[str, str]  # each of its arrays, made of torch's
    untested: list[str] = []  # arguments that were left at their defaults


class SideInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    device: str = ""
    versions: dict[str, str] = {}
    found: Recognised | None = None
    gpu: str = ""  # the machine's, whether the side used it or not


class Cause(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    side: str
    value: object = None  # what was fitted: an order, an offset, a slope
    summary: str = ""  # what the side does, as a phrase that follows its name
    origin: str = ""  # where the convention comes from
    fix: str = ""
    sections: list[str] = []  # the cells or layers that have it
    switches: dict[str, Any] = {}  # the settings of the reference that reproduce it


class Token(msgspec.Struct, frozen=True, kw_only=True):
    """The first token in which two decoded sequences differ. Indices count from 0."""

    sequence: int
    place: int
    tokens: tuple[str | int | None, str | int | None]  # of A and B; none where a sequence has ended
    scores: tuple[float, float] | None = None  # A's for its own token and for the rival, where they can be seen
    near_tie: str = ""  # the type whose rounding can exchange those scores


class Example(msgspec.Struct, frozen=True, kw_only=True):
    """A case, with the numbers at its largest gap."""

    id: str
    description: str
    steps: int
    batch: int
    input: int
    hidden: int
    layers: int
    directions: int
    lengths: list[int] | None
    replay: str
    finding: str  # in one sentence: the numbers below, or the fault
    tensor: str = ""
    index: list[int] = []
    sides: list[str] = []  # whose numbers `got` and `expected` are
    got: Number | None = None
    expected: Number | None = None
    tolerance: Number | None = None
    # For a case of few numbers: every input, and every output of each of `sides`.
    inputs: dict[str, list[Number]] = {}
    outputs: dict[str, tuple[list[Number], list[Number]]] = {}
    token: Token | None = None  # if the output is text or ids


class Unexplained(msgspec.Struct, frozen=True, kw_only=True):
    """Where a discrepancy without a cause first shows in the smallest case. Indices count from 0."""

    text: str
    tensor: str
    layer: int | None = None
    direction: str | None = None
    step: int | None = None
    rows: list[int] = []
    only_when: list[str] = []  # `needs` in words, such as "hidden > 32"
    needs: dict[str, int | str] = {}  # the least value of a size or a feature (1 is "has it"), or the regime
    largest: float = 0.0  # the gap of `tensor` in its own units, over all cases


class Fault(msgspec.Struct, frozen=True, kw_only=True):
    side: str
    case: str
    message: str
    count: int = 1
    kind: FaultKind = ""
    exception: str = ""  # the name of its type, if one was raised


class TensorRow(msgspec.Struct, frozen=True, kw_only=True):
    name: str  # y, h, c, d_x, d_h0, d_c0, d_weight_ih and so on, over all layers
    cases: int
    differed: int
    worst: float  # in envelopes; 1e30 stands for NaN, infinity or another shape on one side


class Picture(msgspec.Struct, frozen=True, kw_only=True):
    """One case, step by step."""

    case: str
    description: str
    tensor: str  # y, or d_x where only gradients differ
    lengths: list[int]
    padded: str = "right"
    gaps: list[list[float]]  # [T][B], in envelopes
    gap_by_step: list[float]  # [T], absolute, at the element with the largest gap in envelopes
    envelope_by_step: list[float]  # [T], one envelope at that element


class Beginning(msgspec.Struct, frozen=True, kw_only=True):
    """Where a gap begins in the user's own data. Indices count from 0."""

    tensor: str
    row: int  # the example
    values: list[list[Number]]  # on each side: those of the column below, around the step; none for tokens
    step: int | None = None  # of the output, if it has steps
    column: int | None = None  # if it has several
    second: float | None = None  # of a sound
    sides: list[str] = []
    first_drawn: int = 0  # the step of the first of the values


class Location(msgspec.Struct, frozen=True, kw_only=True):
    """Where two whole models part, relative to the nearest recurrent layer if there is one."""

    where: Literal["before", "inside", "after"]
    layer: str
    recurrent: bool = True  # if not, the layer is the first that has no counterpart
    at: str = ""  # that first one, where it is not the recurrent layer


class Stage(msgspec.Struct, frozen=True, kw_only=True):
    """A tensor inside one model, in the order of computing."""

    name: str
    recurrent: bool
    unmatched: float  # the share of its values that are nowhere in the other model


class LayerError(msgspec.Struct, frozen=True, kw_only=True):
    """The error of one layer's output. Each figure is a root mean square, as a share of that of the original."""

    name: str
    adds: float  # against the original's layer, when that is given the same inputs
    inherits: float  # what those inputs alone do to the original's layer
    total: float
    clipped: bool = False  # most of what it adds comes from a range that is too small
    by_step: list[float] = []  # the total, in even stretches of the sequence; none for a layer without steps


class NarrowError(msgspec.Struct, frozen=True, kw_only=True):
    """Where the error of a narrow side arises."""

    side: str
    description: str  # of the inputs
    steps: int
    layers: Annotated[list[LayerError], msgspec.Meta(min_length=1)]  # the one that adds most comes first
    fix: str = ""  # how to keep that one wider
    lost_at: str = ""  # a layer from which on the sides are too far apart for their tensors to be paired


class Link(msgspec.Struct, frozen=True, kw_only=True):
    """An input, an output or a state of whole models."""

    role: str  # values, tokens, text, lengths, mask, constant, state or output
    names: list[str]  # on each side, or empty; a state is "OUTPUT → INPUT"
    shape: list[int | str]  # with "batch" and "steps" for those axes


class CarriedWeights(msgspec.Struct, frozen=True, kw_only=True):
    """A run of B with A's weights. If it was not asked for, it is no part of the comparison's verdict."""

    asked: bool
    verdict: Verdict | Literal["unpaired"]
    causes: list[Cause] = []  # of a run that was not asked for
    mapping: list[str] = []  # a line for each pair of layers; if they are unpaired, the two lists side by side
    tensors: dict[str, list[str]] = {}  # for each tensor of B, those of A that it was filled from


class Row(msgspec.Struct, frozen=True, kw_only=True):
    """A row of the ledger: what became of one check. It stands for `count` rows that say the same."""

    check: str
    status: RowStatus
    reason: str = ""
    count: int = 1
    case: str = ""  # the id of the first case that it is about


class Resolution(msgspec.Struct, frozen=True, kw_only=True):
    """The smallest fault that was planted in the user's own model, and seen."""

    planted_in: PlantedIn
    share: float | None = None  # of each value; a column is planted with another example's value instead


class Section(msgspec.Struct, frozen=True, kw_only=True):
    """One cell and dtype, or one pair of layers."""

    name: str
    cell: str
    dtype: str
    verdict: Verdict
    cases_run: int = 0
    agreed: int = 0
    differed: int = 0
    chaotic: int = 0
    faulted: int = 0
    gradients_not_judged: int = 0
    departs: list[str] = []  # the sides that depart from the reference
    causes: list[Cause] = []
    allowed: list[Cause] = []
    confirmed_on: int = 0  # fresh cases that agree once the causes are accounted for
    unexplained: Unexplained | None = None
    smallest_case: Example | None = None
    faults: list[Fault] = []
    tensors: list[TensorRow] = []
    picture: Picture | None = None
    notes: list[str] = []
    not_covered: list[str] = []
    location: Location | None = None
    stages: list[Stage] = []
    stages_of: str = ""  # the side that has them
    declared: list[str] = []  # the ids of conventions that a side declares, and is judged under
    edges: dict[str, str] = {}  # what went wrong on each edge that has no agreed answer
    # Where both sides ran in float64, as a share of an output's size: their gap there, and what each loses without it.
    losses: list[float] = []
    weights_matched: int = 0  # tensors, in a section that compares weights by value and runs no case
    weights_differed: int = 0
    unjudged: int = 0  # cases that were refused, or on which the original is not finite; chaotic ones are apart
    ledger: list[Row] = []
    resolution: Resolution | None = None
    beginning: Beginning | None = None
    reproduced: bool = False  # a file holds a side's outputs, and with the causes the other side gives them
    narrow_error: NarrowError | None = None


class Comparison(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", tag="compare"):
    format: int
    verdict: Verdict
    sides: list[SideInfo]
    seed: int = 0
    cases_run: int = 0
    causes: list[Cause] = []
    allowed: list[Cause] = []
    smallest_case: Example | None = None
    threshold: float = THRESHOLD  # in envelopes
    error: str = ""  # why nothing could run
    notes: list[str] = []
    sections: list[Section] = []
    scope: Scope | None = None  # none if nothing ran
    partial: str = ""  # why only the layers were compared, where the sides hold more
    fell_back: bool = False  # the sides are whole models, and could not be run whole
    location: Location | None = None
    binding: list[Link] = []
    weights: CarriedWeights | None = None
    ledger: list[Row] = []  # the rows that belong to no section
    resolution: Resolution | None = None  # of a pass: the coarsest of its sections

    @property
    def headline(self) -> str:
        """It never claims more than ran."""
        return "layers equivalent" if self.equivalent and self.partial else self.verdict

    @property
    def open_questions(self) -> list[str]:
        """What keeps the run from passing, where no difference was found."""
        rows = [*self.ledger, *(row for section in self.sections for row in section.ledger)]
        reasons = [row.reason for row in rows if row.status == "open"]
        return list(dict.fromkeys(reasons)) if self.verdict == "inconclusive" else []

    @property
    def equivalent(self) -> bool:
        return self.verdict == "equivalent"

    def __bool__(self) -> bool:
        """So that `assert compare(a, b)` cannot pass by mistake."""
        return self.equivalent

    def __str__(self) -> str:
        return as_text(self, ".terminal", "comparison_lines")

    def _repr_html_(self) -> str:
        return as_frame(self)
