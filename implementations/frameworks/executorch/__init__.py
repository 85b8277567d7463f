"""ExecuTorch's `.pte` files."""

from ..record import Framework, ProgramFormat, Sample


def _is_program(sample: Sample) -> bool:
    return sample.head[4:6] == b"ET" and sample.head[6:8].isdigit()


_ADVICE = {"fixed-size": "export it without dynamic_shapes, since to_edge fixes the sizes of nn.LSTM and nn.GRU"}
FRAMEWORK = Framework(
    "ExecuTorch",
    extras={"executorch": "executorch"},
    programs=(
        ProgramFormat(
            "ExecuTorch", ".frameworks.executorch.program:open_file", _is_program, ("executorch",), advice=_ADVICE
        ),
    ),
)
