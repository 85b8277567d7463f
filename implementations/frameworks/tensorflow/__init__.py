"""TensorFlow, with TF1's cells and checkpoints."""

from ....cases.case import CELLS
from ....cases.space import Support
from ...adapter import Entry, Option, Options
from ...conventions import Conventions
from ...layers.layer import Layer
from ..record import ON_CPU, Arrays, Format, Framework, ProgramFormat, Runtime, always
from .checkpoint import find_prefix

KERAS_2 = ON_CPU | {"TF_USE_LEGACY_KERAS": "1"}
_RESETS_BEFORE = {"gru": Conventions(reset_before=True)}


def _block_cells(options: Options) -> dict[str, Support]:
    lstm = {"lstm": Support(dtypes=("float32", "float16"), peepholes=bool(options["use_peephole"]))}
    return lstm | ({"gru": Support(dtypes=("float32",))} if options["version"] == 1 else {})


def _plain_cells(options: Options) -> dict[str, Support]:
    support = Support(projection=True, square_projection=True, peepholes=bool(options["use_peepholes"]))
    return dict.fromkeys(CELLS, support)


def _stand_in(layer: Layer) -> str:
    """cuDNN's GRU had a cell only in TF1's contrib."""
    own = _RESETS_BEFORE.get(layer.cell, Conventions())
    return "reference" if layer.folded().declared != own else ""


_ENTRIES = (
    Entry(
        "tf1-cell",
        "TF1's LSTMCell, GRUCell and BasicRNNCell under dynamic_rnn",
        ".frameworks.tensorflow.cells:Tf1Cells",
        _plain_cells,
        options={
            "forget_bias": Option(0.0, "added to the LSTM's forget gate at every step; TF1's default is 1"),
            "use_peepholes": Option(False, "let the LSTM's gates see the cell state"),
        },
        needs=("tensorflow", "tf_keras"),
        extra="tensorflow",
        environment=KERAS_2,
        declares=_RESETS_BEFORE,
        form="tf1",
        slow=True,
    ),
    Entry(
        "tf-block",
        "TensorFlow's fused BlockLSTM, BlockLSTMV2 and GRUBlockCell ops",
        ".frameworks.tensorflow.block:BlockOps",
        _block_cells,
        options={
            "version": Option(1, "1 for BlockLSTM, 2 for BlockLSTMV2", ("1", "2")),
            "forget_bias": Option(0.0, "added to the forget gate at every step; BlockLSTM's default is 1"),
            "cell_clip": Option(0.0, "the bound on the cell state, or 0 for none; BlockLSTM's default is 3"),
            "use_peephole": Option(False, "let the LSTM's gates see the cell state"),
            "registered_gradient": Option(True, "let TensorFlow pick the LSTM's gradient op; false calls its own"),
        },
        paths=("version=2", "version=2,registered_gradient=false"),
        needs=("tensorflow",),
        extra="tensorflow",
        environment=ON_CPU,
        declares=_RESETS_BEFORE,
        form="tf1",
    ),
)
_OPEN = ".frameworks.tensorflow.checkpoint:open_checkpoint"
FRAMEWORK = Framework(
    "TensorFlow",
    extras={"tensorflow": "tensorflow"},
    entries=_ENTRIES,
    arrays={"tensorflow": Arrays(r"\b(tensorflow|tf)\b", ".frameworks.tensorflow.tensors:call_function")},
    formats=(Format("TensorFlow checkpoint", (), _OPEN, locate=find_prefix, needs=("tensorflow",)),),
    finder=".frameworks.tensorflow.names:find",
    programs=(
        ProgramFormat(
            "SavedModel",
            ".frameworks.tensorflow.saved_model:SavedModel",
            lambda sample: "saved_model.pb" in sample.members and sample.path.is_dir(),
            ("tensorflow",),
            runs_code=always,
            has_parts=True,
        ),
    ),
    runtimes={
        "tf1": Runtime(
            ".frameworks.tensorflow.cells:Tf1Cells",
            ("tensorflow", "tf_keras"),
            environment=KERAS_2,
            own_process=True,
            stand_in=_stand_in,
        )
    },
)
