"""NumPy's arrays belong to no framework, so the reference runs them."""

from ...layers.writing import ACTIVATIONS, Target
from ..record import Arrays, Format, Framework, Runtime, Sample


def _is_npz(sample: Sample) -> bool:
    return any(name.endswith(".npy") for name in sample.members)


FRAMEWORK = Framework(
    "NumPy",
    arrays={"numpy": Arrays("", ".frameworks.calling:on_numpy")},
    formats=(
        Format(
            "npz",
            (".npz",),
            ".frameworks.numpy.file:open_npz",
            _is_npz,
            runtime="reference",
            edit=".frameworks.numpy.editor:edit",
        ),
        Format("npy", (".npy",), ".frameworks.numpy.file:open_npy", lambda file: file.head.startswith(b"\x93NUMPY")),
    ),
    finder=".frameworks.numpy.shapes:find",
    runtimes={"reference": Runtime(".frameworks.numpy.runtime:Equations")},
    targets={
        "npz": Target(
            "npz",
            (".npz",),
            ".frameworks.numpy.writer",
            conventions=(*ACTIVATIONS, "gru-reset-placement", "direction-merge", "cell-clip"),
            projections=("narrower", "square"),
            verified="read back and run by the reference",
        )
    },
)
