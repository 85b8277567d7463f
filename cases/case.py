"""The case record, its limits and its id."""

import re
from dataclasses import dataclass

from .dtypes import DTYPES
from .errors import UsageError, one_of

GATES = {"lstm": "ifgo", "gru": "rzn", "rnn-tanh": "h", "rnn-relu": "h"}
CELLS = tuple(GATES)
MODEL = "model"  # in place of a cell: a case of a whole model, which has only steps and a batch for sizes
REGIMES = {
    "typical": "",
    "memory": "long-memory values",
    "driven": "long-memory values",  # the same; with trained weights, only this one has the sustained input
    "saturated": "saturating values",
    "tiny": "tiny values",
    "sparse": "all-zero steps",
    "spiky": "huge inputs",
    "late": "all-zero steps at the start",
}
GIVEN = "data"  # in place of a regime: the user's own data for a whole model, from the row that the seed gives
EVERY_ID = "ids"  # likewise: each sequence repeats one token, from the id that the seed gives
_REGIME_WORDS = REGIMES | {GIVEN: "your data", EVERY_ID: "one token in each sequence"}
PADDINGS = ("zeros", "garbage", "nan")
PADDED = {"right": "on the right", "left": "on the left", "middle": "in the middle"}
LIMITS = {"steps": 10_000, "batch": 1024, "input": 4096, "hidden": 2048, "layers": 16, "directions": 2}
_MODEL_LIMITS = LIMITS | {"steps": 1_000_000}  # a step may be one sample of audio
MAX_WEIGHTS = 64_000_000
MAX_ACTIVATIONS = 4_000_000


@dataclass(frozen=True)
class Case:
    """One call of an RNN. Its arrays follow from this record alone."""

    cell: str = "lstm"
    steps: int = 1
    batch: int = 1
    input: int = 1
    hidden: int = 1
    layers: int = 1
    directions: int = 1
    proj: int = 0
    bias: bool = True
    state: bool = True
    lengths: tuple[int, ...] | None = None
    padding: str = "zeros"
    regime: str = "typical"
    twice: bool = False
    dtype: str = "float32"
    seed: int = 0
    peepholes: bool = False
    padded: str = "right"  # where a short sequence has its padding
    resized: bool = False  # of a whole model: its other free axes have sizes that the seed gives
    along: int = 0  # of a whole model: which of those axes, counted from 1, has the size `extent`
    extent: int = 0

    def __post_init__(self) -> None:
        whole = self.cell == MODEL
        one_of("cell", self.cell, (MODEL,) if whole else CELLS)
        one_of("dtype", self.dtype, DTYPES)
        one_of("regime", self.regime, _REGIME_WORDS if whole else REGIMES)
        one_of("padding", self.padding, PADDINGS)
        one_of("place of the padding", self.padded, ("right", "left") if whole else PADDED)
        for name, limit in (_MODEL_LIMITS if whole else LIMITS).items():
            if not 1 <= (size := getattr(self, name)) <= limit:
                raise UsageError(f"{name}={size} is out of range: use 1 to {limit} (the limit).")
        if self.proj and self.cell != "lstm":
            raise UsageError(f"proj={self.proj} needs an LSTM; a {self.cell} has no projection.")
        if self.peepholes and self.cell != "lstm":
            raise UsageError(f"Peepholes need an LSTM; a {self.cell} has no cell state.")
        if not 0 <= self.proj <= self.hidden:
            raise UsageError(f"proj={self.proj} is out of range: use 0 (none) to hidden={self.hidden}.")
        if self.along and not (whole and 1 <= self.extent <= LIMITS["steps"]):
            raise UsageError(f"A further axis of size {self.extent} needs a whole model, and 1 to {LIMITS['steps']}.")
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"seed={self.seed} is out of range: use 0 to {2**32 - 1}.")
        if self.lengths is not None and (
            len(self.lengths) != self.batch or not all(0 <= n <= self.steps for n in self.lengths)
        ):
            raise UsageError(
                f"lengths={list(self.lengths)} must be {self.batch} numbers (batch) from 0 to {self.steps} (steps)."
            )
        for what, size, limit in (
            ("weights", self.weight_count, MAX_WEIGHTS),
            ("activations (steps × batch × units)", self.activations, MAX_ACTIVATIONS),
        ):
            if size > limit:
                raise UsageError(f"A case with {size:,} {what} is past the limit of {limit:,}. Use smaller sizes.")

    @property
    def width(self) -> int:
        """The width of one direction's output."""
        return self.proj or self.hidden

    def input_of(self, layer: int) -> int:
        return self.directions * self.width if layer else self.input

    @property
    def weight_count(self) -> int:
        rows = len(GATES.get(self.cell, "")) * self.hidden
        return self.directions * sum(rows * (self.input_of(n) + self.width) for n in range(self.layers))

    @property
    def activations(self) -> int:
        return self.steps * self.batch * max(self.input, self.hidden * self.layers * self.directions)

    @property
    def longest(self) -> int:
        """The size of the longest axis that a model may recur along."""
        return max(self.steps, self.extent)

    @property
    def ragged(self) -> bool:
        return self.lengths is not None and min(self.lengths) < self.steps

    @property
    def edge(self) -> str:
        """Which edge without an agreed answer the case is on, if any."""
        if self.lengths is not None and 0 in self.lengths:
            return "a sequence of length 0"
        return "NaN in the padding" if self.ragged and self.padding == "nan" else ""

    @property
    def id(self) -> str:
        """For example `c1.lstm.float32.t5b3i4h7d2.n5-2-3.garbage.s9`; `c1` is the format version."""
        sizes = f"t{self.steps}b{self.batch}"
        if self.cell != MODEL:
            sizes += f"i{self.input}h{self.hidden}"
        for letter, size, plain in (("l", self.layers, 1), ("d", self.directions, 1), ("p", self.proj, 0)):
            if size != plain:
                sizes += f"{letter}{size}"
        if self.along:
            sizes += f"a{self.along}x{self.extent}"
        parts = ["c1", self.cell, self.dtype, sizes]
        if self.lengths is not None:
            parts.append("n" + "-".join(map(str, self.lengths)))
        parts += [word for word, (name, value) in _WORDS.items() if getattr(self, name) == value]
        return ".".join([*parts, f"s{self.seed}"])

    def __str__(self) -> str:
        parts = ["1 step" if self.steps == 1 else f"{self.steps} steps"]
        optional = {
            f"batch {self.batch}": True,
            f"input {self.input}, hidden {self.hidden}": self.cell != MODEL,
            f"{self.layers} layers": self.layers > 1,
            "bidirectional": self.directions > 1,
            f"projection {self.proj}": self.proj > 0,
            "peepholes": self.peepholes,
            f"lengths {list(self.lengths or ())}": self.lengths is not None,
            f"padded {PADDED[self.padded]}": self.ragged and self.padded != "right",
            f"{self.padding} in the padding": self.ragged and self.padding != "zeros",
            "no biases": not self.bias,
            "no initial state": not self.state,
            _REGIME_WORDS[self.regime]: self.regime != "typical",
            "called twice": self.twice,
            "other sizes on its other axes": self.resized,
            f"a size of {self.extent} on further axis {self.along}": self.along > 0,
        }
        return ", ".join(parts + [text for text, shown in optional.items() if shown])


_WORDS: dict[str, tuple[str, object]] = {
    "peepholes": ("peepholes", True),
    "nobias": ("bias", False),
    "nostate": ("state", False),
    **{word: ("padding", word) for word in PADDINGS[1:]},
    **{word: ("padded", word) for word in PADDED if word != "right"},
    **{word: ("regime", word) for word in _REGIME_WORDS if word != "typical"},
    "twice": ("twice", True),
    "resized": ("resized", True),
}
_NUMBER = "[0-9]{1,10}"
_ID = re.compile(
    rf"c1\.(?P<cell>[a-z-]+)\.(?P<dtype>[a-z0-9]+)\.t(?P<steps>{_NUMBER})b(?P<batch>{_NUMBER})"
    rf"(i(?P<input>{_NUMBER})h(?P<hidden>{_NUMBER}))?(l(?P<layers>{_NUMBER}))?(d(?P<directions>{_NUMBER}))?"
    rf"(p(?P<proj>{_NUMBER}))?(a(?P<along>{_NUMBER})x(?P<extent>{_NUMBER}))?"
    rf"(\.n(?P<lengths>{_NUMBER}(-{_NUMBER})*))?"
    rf"(?P<words>(\.({'|'.join(_WORDS)}))*)\.s(?P<seed>{_NUMBER})"
)


def parse_id(text: str) -> Case:
    """The case that `Case.id` wrote as `text`."""
    match = _ID.fullmatch(text.strip())
    if match is None or (match["cell"] == MODEL) != (match["input"] is None):
        newer = re.match(r"c([2-9]|[1-9][0-9]+)\.", text)
        step = "It comes from a newer rnnparity: upgrade." if newer else "Copy the whole id from a report."
        raise UsageError(f"{text!r} is not a case id like {Case().id!r}. {step}")
    found = match.groupdict()
    numbers = (*LIMITS, "proj", "along", "extent", "seed")
    fields: dict[str, object] = {name: int(found[name]) for name in numbers if found[name]}
    fields |= dict(_WORDS[word] for word in found["words"].split(".")[1:])
    if found["lengths"]:
        fields["lengths"] = tuple(map(int, found["lengths"].split("-")))
    return Case(cell=found["cell"], dtype=found["dtype"], **fields)  # type: ignore[arg-type]
