"""JAX, with the cells of Flax, Equinox and Haiku."""

from ....cases.case import CELLS
from ....cases.space import Support
from ...adapter import Entry, Option
from ...conventions import Conventions
from ..record import ON_CPU, Arrays, Framework
from .recognition import is_model

XLA_OPTIONS = {"tuned": Option(False, "let XLA tune the machine code, which takes twice as long")}
_BARE_CELLS = Support(lengths=False, bidirectional=False, any_shape=False)
_ENTRIES = (
    Entry(
        "flax",
        "Flax's LSTMCell, GRUCell and SimpleCell under its RNN and Bidirectional",
        ".frameworks.jax.flax_cells:FlaxCells",
        lambda options: dict.fromkeys(("lstm",) if options["optimized"] else CELLS, Support(any_shape=False)),
        options={
            "api": Option("linen", "which of Flax's two sets of modules", ("linen", "nnx")),
            "optimized": Option(False, "use OptimizedLSTMCell"),
            **XLA_OPTIONS,
        },
        paths=("optimized=true", "api=nnx", "api=nnx,optimized=true"),
        needs=("flax", "jax"),
        extra="jax",
        environment=ON_CPU,
        slow=True,
        form="flax",
    ),
    Entry(
        "equinox",
        "Equinox's LSTMCell and GRUCell under vmap and scan",
        ".frameworks.jax.equinox_cells:EquinoxCells",
        lambda options: dict.fromkeys(("lstm", "gru"), _BARE_CELLS),
        options=XLA_OPTIONS,
        needs=("equinox", "jax"),
        extra="equinox",
        environment=ON_CPU,
        slow=True,
        form="equinox",
    ),
    Entry(
        "haiku",
        "Haiku's LSTM, GRU and VanillaRNN",
        ".frameworks.jax.haiku_cells:HaikuCells",
        lambda options: dict.fromkeys(("lstm", "gru", "rnn-relu"), _BARE_CELLS),
        options={"unroll": Option("dynamic", "dynamic_unroll or static_unroll", ("dynamic", "static")), **XLA_OPTIONS},
        paths=("unroll=static",),
        needs=("haiku", "jax"),
        extra="haiku",
        environment=ON_CPU,
        slow=True,
        declares={"lstm": Conventions(forget_bias=1.0), "gru": Conventions(reset_before=True, update_flipped=True)},
        form="haiku",
    ),
)
FRAMEWORK = Framework(
    "JAX",
    extras={"jax": "jax", "flax": "jax", "equinox": "equinox", "haiku": "haiku"},
    entries=_ENTRIES,
    arrays={
        "jax": Arrays(
            r"\b(jax|jnp|jaxlib)\b", ".frameworks.jax.arrays:call_function", ".frameworks.jax.program:JaxProgram"
        )
    },
    as_program=".frameworks.jax.program:JaxProgram",
    is_model=is_model,
    holders={
        "flax.linen": ".frameworks.jax.holder:Linen",
        "flax.nnx": ".frameworks.jax.holder:Nnx",
        "equinox": ".frameworks.jax.holder:Equinox",
    },
)
