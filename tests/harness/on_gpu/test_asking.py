"""Which code counts as asking for a GPU."""

import functools
import sys
from pathlib import Path

import pytest

from rnnparity.harness.opening.gpu_words import in_file, in_object
from rnnparity.implementations.user_code.loading import load_callable

KERNEL = "def scan(x):\n    return x if x.is_cuda else -x\ndef plain(x):\n    return x\n"
FILES = {
    "neighbour.py": KERNEL,
    "package/__init__.py": "from .ops import *\nfrom .ops.inner import scan as renamed",
    "package/ops/__init__.py": "from ..ops.inner import plain, scan",
    "package/ops/inner.py": KERNEL,
    "endless/__init__.py": "from .scan import scan",
    "endless/scan.py": "def scan(x): return x",
    "circle.py": "from model import f",
}
ASKING = {
    "an attribute": "def f(x): return x.cuda()",
    "a text": "def f(x): return x.to('cuda:0')",
    "the type of a device": "def f(x): return x if x.device.type == 'cpu' else -x",
    "a flag": "import torch\nFAST = torch.cuda.is_available()\ndef f(x): return x * FAST",
    "a function that it calls": "def g(x): return x.is_cuda\ndef f(x): return [g(row) for row in x]",
    "a base class": "class A:\n    def __call__(self, x): return x.is_cuda\nclass B(A): pass\nf = B()",
    "a choice of imports": "import torch\nif torch.cuda.is_available():\n    g = abs\nelse:\n    g = len\n"
    "def f(x): return g(x)",
    "a neighbour's name": "from neighbour import scan\ndef f(x): return scan(x)",
    "a neighbour": "import neighbour as n\ndef f(x): return n.scan(x)",
    "a package's star": "from package import scan as f",
    "a package's other name": "import package\ndef f(x): return package.renamed(x)",
    "a module in a package": "import package.ops.inner\ndef f(x): return package.ops.inner.scan(x)",
    "JAX's backend": "def f(x):\n    import jax\n    return x * (jax.default_backend() == 'gpu')",
    "a late import of Triton": "def f(x):\n    import triton\n    return x",
    "a late import of a kernel": "def f(x):\n    from neighbour import scan\n    return scan(x)",
}
NOT_ASKING = {
    "a comment, a docstring and a message": "def f(x):\n    'CUDA'\n    print('no CUDA here')  # cuda\n    return x",
    "a training loop": "def f(x): return x\ndef train(): f(1).cuda()\nif __name__ == '__main__':\n    f(1).cuda()",
    "a seed": "import torch\ndef f(x):\n    torch.cuda.manual_seed_all(0)\n    return x",
    "the device of its input": "import torch\ndef f(x): return torch.zeros(3, device=x.device).cpu()",
    "a neighbour's other function": "from package import plain\nimport neighbour\n"
    "def f(x): return plain(neighbour.plain(x))",
    "a library that knows of GPUs": "from sklearn.preprocessing import scale\ndef f(x): return scale(x)",
    "a function that has the name of its file": "from endless import scan as f",
    "a circle of imports": "def f(x):\n    import circle\n    return circle.f(x)",
}


@pytest.fixture
def written(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    yield Path("model.py").resolve()
    for name in [
        name for name in sys.modules if name.partition(".")[0] in ("neighbour", "package", "endless", "model")
    ]:
        del sys.modules[name]


@pytest.mark.parametrize("way", [*ASKING, *NOT_ASKING])
def test_the_names_that_code_uses_decide(written, way):
    written.write_text((ASKING | NOT_ASKING)[way])
    assert in_file(written, "f") == (way in ASKING)
    assert in_object(functools.partial(load_callable("model.py", "f"))) == (way in ASKING)


def test_what_a_file_does_when_it_is_imported_counts(written):
    written.write_text("import torch\ntorch.set_default_device('cuda')\ndef f(x): return x")
    assert in_file(written, "f")


def test_a_file_that_cannot_be_read_asks_for_nothing(written):
    assert not in_file(written, "f")
    written.write_text("def f(x): return x.cuda(")
    assert not in_file(written, "f")
