"""ncnn's `.param` files, each with its `.bin` beside it."""

from ..record import Framework, ProgramFormat, Sample

_MAGIC = b"7767517"


def _is_program(sample: Sample) -> bool:
    return sample.head.startswith(_MAGIC)


_ADVICE = {
    "reduced-precision": "convert it with pnnx's fp16=0, and without ncnn2int8",
    "fixed-size": "give pnnx an inputshape2 with another length, so that it leaves that axis free",
}
FRAMEWORK = Framework(
    "ncnn",
    extras={"ncnn": "ncnn"},
    programs=(ProgramFormat("ncnn", ".frameworks.ncnn.program:open_file", _is_program, ("ncnn",), advice=_ADVICE),),
)
