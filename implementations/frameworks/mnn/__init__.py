"""MNN's `.mnn` files."""

from ..record import Framework, ProgramFormat, Sample


def _is_program(sample: Sample) -> bool:
    """The format has no signature."""
    return sample.path.suffix.lower() == ".mnn"


_ADVICE = {"reduced-precision": "convert it without --fp16 and --weightQuantBits"}
FRAMEWORK = Framework(
    "MNN",
    extras={"MNN": "mnn"},
    programs=(ProgramFormat("MNN", ".frameworks.mnn.program:open_file", _is_program, ("MNN",), advice=_ADVICE),),
)
