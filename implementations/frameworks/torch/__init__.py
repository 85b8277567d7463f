"""PyTorch."""

from ....cases.case import CELLS
from ....cases.space import Support
from ...adapter import Entry, Option
from ...layers.layer import Layer
from ...layers.writing import Stack, Target
from ..record import Arrays, Format, Framework, ProgramFormat, Runtime, Sample, always

_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # the number that torch's older format pickles first


def _is_saved(sample: Sample) -> bool:
    return ("data.pkl" in sample.members and not _is_scripted(sample)) or _MAGIC in sample.head[:32]


def _is_scripted(sample: Sample) -> bool:
    return "constants.pkl" in sample.members


def _is_exported(sample: Sample) -> bool:
    return bool(sample.members & {"archive_format", "serialized_exported_program.json"})


def _is_safetensors(sample: Sample) -> bool:
    return sample.head[8:10] in (b'{"', b"{}", b"{ ") and sample.head[5:8] == bytes(3)


def _stand_in(layer: Layer) -> str:
    return "reference" if layer.declared.changes() or layer.proj == layer.hidden else ""


def _loading(stack: Stack, prefix: str) -> str:
    first = stack[0]
    options = {
        f"num_layers={len(stack)}": len(stack) > 1,
        "bidirectional=True": first.directions > 1,
        f"proj_size={first.proj}": first.proj,
        "bias=False": not first.bias,
        "nonlinearity='relu'": first.cell == "rnn-relu",
    }
    arguments = [str(first.input_size), str(first.hidden), *(text for text, needed in options.items() if needed)]
    keys = f"the keys under {prefix!r} " if prefix else ""
    return f"load {keys}into nn.{first.cell.partition('-')[0].upper()}({', '.join(arguments)})"


_PACK = "call the layer on pack_padded_sequence(x, lengths, enforce_sorted=False)"
_ADVICE = {
    "axes-swapped": "pass batch_first=True to the recurrent layer, or call it on x.transpose(0, 1) and transpose back",
    "batch-leak": "use transpose or permute where view or reshape exchanges axes, and check every dim= for the batch's",
    "lengths-ignored": f"{_PACK}, and take h_n or the output at lengths - 1 in place of out[:, -1]",
    "reverse-over-padding": f"{_PACK}, so that the reverse direction starts at each sequence's own end",
    "final-state-at-padding": "take h_n, or out[torch.arange(len(lengths)), lengths - 1], in place of out[:, -1]",
    "initial-state-ignored": "pass the state to the layer, as in rnn(x, (h, c))",
    "state-leaks-between-calls": "do not keep the state on self: start from None in each call, or pass it in and out",
    "training-mode": "call model.eval(), and give F.dropout training=self.training",
    "fixed-size": "use nn.LSTM or torch.jit.script for a Python loop, and x.shape for len(x) or a number",
    "state-saturates": "between prepare and convert, run sequences as long as yours, and feed each state back",
    "input-clipped": "between prepare and convert, run your data, on the scale that you serve",
}
_ENTRIES = (
    Entry(
        "torch",
        "nn.LSTM, nn.GRU and nn.RNN, with packed sequences",
        ".frameworks.torch.layers:TorchLayers",
        lambda _: dict.fromkeys(CELLS, Support(projection=True)),
        options={
            "batch_first": Option(False, "pass [B, T, I] data, with batch_first=True"),
            "onednn": Option(True, "let torch use oneDNN, which it does for LSTMs with equal lengths"),
        },
        paths=("batch_first=true", "onednn=false"),
        needs=("torch",),
        extra="torch",
    ),
    Entry(
        "torch-cell",
        "a loop over nn.LSTMCell, nn.GRUCell and nn.RNNCell",
        ".frameworks.torch.cells:TorchCells",
        lambda _: dict.fromkeys(CELLS, Support()),
        needs=("torch",),
        extra="torch",
    ),
)
FRAMEWORK = Framework(
    "torch",
    extras={"torch": "torch", "safetensors": "torch"},
    entries=_ENTRIES,
    arrays={
        "torch": Arrays(
            r"\btorch\b", ".frameworks.torch.tensors:call_function", ".frameworks.torch.program:TorchProgram"
        )
    },
    formats=(
        Format(
            "torch",
            (".pt", ".pth", ".ckpt"),
            ".frameworks.torch.file:open_torch",
            _is_saved,
            needs=("torch",),
            edit=".frameworks.torch.editor:edit_saved",
        ),
        Format(
            "safetensors",
            (".safetensors",),
            ".frameworks.torch.safetensors_file:open_file",
            _is_safetensors,
            needs=("safetensors",),
            edit=".frameworks.torch.editor:edit_safetensors",
        ),
    ),
    finder=".frameworks.torch.names:find",
    runtimes={"torch": Runtime(".frameworks.torch.runtime:Torch", ("torch",), stand_in=_stand_in)},
    programs=(
        ProgramFormat(
            "TorchScript",
            ".frameworks.torch.saved:open_scripted",
            _is_scripted,
            ("torch",),
            runs_code=always,
            has_parts=True,
        ),
        ProgramFormat(
            "exported torch", ".frameworks.torch.saved:open_exported", _is_exported, ("torch",), runs_code=always
        ),
    ),
    advice=_ADVICE,
    as_program=".frameworks.torch.program:from_object",
    live=".frameworks.torch.live",
    holders={"torch": ".frameworks.torch.holder:Module"},
    targets={"torch": Target("torch", (".pt", ".pth"), ".frameworks.torch.writer", ("torch",), loading=_loading)},
)
