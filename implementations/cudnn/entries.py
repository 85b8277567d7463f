"""The record of cuDNN: its adapters and its buffer. Nothing here imports a framework or loads cuDNN."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ...cases.case import CELLS
from ...cases.space import Support
from ..adapter import Entry, Option, Options
from ..frameworks.record import Format, Framework
from ..layers.writing import Stack, Target
from .library import locate
from .obstacles import obstacle, require_cuda_jax, require_cuda_torch

_FEED = Option(
    "time-major",
    "batch-major hands the layer [B, T, I] data as it is, a common mistake",
    ("time-major", "batch-major"),
)
_LAYOUT = Option(
    "packed",
    "how the data lies in memory; cuDNN is told, so results are the same",
    ("packed", "time-major", "batch-major"),
)
_TF32 = Option(False, "let float32 products use TF32, as frameworks do by default; the envelope widens to match")
_NO_BFLOAT16 = Support(dtypes=("float32", "float64", "float16"), projection=True)
_REPEATABLE = {"CUBLAS_WORKSPACE_CONFIG": ":4096:2"}
_PADDED = ("layout=time-major", "layout=batch-major")


def _support(support: Support, cells: tuple[str, ...] = CELLS) -> Callable[[Options], Mapping[str, Support]]:
    misfed = replace(support, state=False, outputs=("y",))
    return lambda options: dict.fromkeys(cells, misfed if options["feed"] == "batch-major" else support)


def _roundoff(options: Options, dtype: str) -> float:
    """TF32 rounds each factor of a product to 10 bits of mantissa."""
    return 2.0**-11 if options["tf32"] and dtype == "float32" else 0.0


def _loading(stack: Stack, prefix: str) -> str:
    first = stack[0]
    sizes = {"cell": first.cell, "hidden": first.hidden, "layers": len(stack), "directions": first.directions}
    if first.proj:
        sizes["proj"] = first.proj
    if first.dtype == "float64":
        sizes["dtype"] = first.dtype
    return "both biases; to read it: " + " ".join(f"--assume {name}={size}" for name, size in sizes.items())


_ENTRIES = (
    Entry(
        "cudnn-model",
        "a CPU model of cuDNN's interface (opaque buffer, packed data); not cuDNN itself",
        ".cudnn.model:CudnnModel",
        _support(Support(projection=True)),
        options={"layout": _LAYOUT, "feed": _FEED},
        paths=_PADDED,
    ),
    Entry(
        "cudnn",
        "cuDNN 9 itself, through ctypes",
        ".cudnn.binding:Cudnn",
        _support(Support(projection=True)),
        options={"layout": _LAYOUT, "feed": _FEED, "tf32": _TF32},
        paths=(*_PADDED, "tf32=true"),
        environment=_REPEATABLE,
        gpu=True,
        obstacle=obstacle(locate),
        roundoff=_roundoff,
    ),
    Entry(
        "torch-cudnn",
        "cuDNN through torch's nn.LSTM, nn.GRU and nn.RNN",
        ".cudnn.witness:through_torch",
        _support(_NO_BFLOAT16),
        options={
            "packed": Option(False, "also pack equal lengths, which keeps torch from choosing a persistent kernel"),
            "feed": _FEED,
            "tf32": _TF32,
        },
        paths=("packed=true", "tf32=true"),
        needs=("torch",),
        extra="torch",
        environment=_REPEATABLE,
        gpu=True,
        obstacle=obstacle(require_cuda_torch),
        roundoff=_roundoff,
    ),
    Entry(
        "tf-cudnn",
        "cuDNN through TensorFlow's CudnnRNNV3 op",
        ".cudnn.witness:through_tensorflow",
        _support(_NO_BFLOAT16),
        options={
            "layout": replace(_LAYOUT, default="time-major", choices=("time-major", "batch-major")),
            "feed": _FEED,
            "tf32": _TF32,
        },
        paths=("layout=batch-major", "tf32=true"),
        needs=("tensorflow",),
        extra="tensorflow",
        # The op caches its descriptor by shape, and would reuse one that was made for data without padding.
        # Left alone, TensorFlow and JAX would each take most of the GPU's memory from the other side.
        environment=_REPEATABLE | {"TF_CUDNN_RESET_RND_GEN_STATE": "1", "TF_FORCE_GPU_ALLOW_GROWTH": "true"},
        gpu=True,
        obstacle=obstacle(),
        roundoff=_roundoff,
    ),
    Entry(
        "jax-cudnn",
        "cuDNN through jax.experimental.rnn.lstm",
        ".cudnn.witness:through_jax",
        _support(Support(dtypes=("float32",)), ("lstm",)),
        options={"feed": _FEED, "tf32": _TF32},
        paths=("tf32=true",),
        needs=("jax",),
        extra="jax",
        environment=_REPEATABLE | {"JAX_PLATFORMS": "cuda,cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        gpu=True,
        obstacle=obstacle(require_cuda_jax),
        roundoff=_roundoff,
    ),
)
FRAMEWORK = Framework(
    "cuDNN",
    entries=_ENTRIES,
    formats=(
        Format("cuDNN buffer", (".bin",), ".cudnn.opaque:open_raw", lambda file: file.path.suffix.lower() == ".bin"),
    ),
    finder=".cudnn.opaque:find",
    targets={
        "cudnn": Target(
            "cuDNN",
            (".bin", ".npy"),
            ".cudnn.writer",
            one_stack=True,
            verified="unpacked again and run by the reference (cuDNN itself was not run)",
            loading=_loading,
        )
    },
)
