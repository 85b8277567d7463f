"""A whole model in a worker that sees the GPU. This has not been run on one."""

from ..adapter import Misbehaved
from ..cudnn.driver import used_gpu
from ..frameworks.gpus import WITHOUT_THE_GPU
from ..programs.calling import Request
from ..programs.driver import Driver
from ..programs.program import Program


class OnGpu(Driver):
    """Frameworks fall back to the CPU without a word. That is a failure if the model was named with `cuda:`."""

    def __init__(self, program: Program, insists: bool) -> None:
        super().__init__(program)
        self._insists = insists

    def about(self) -> dict[str, str]:
        about = super().about()
        if "numpy" in about:  # only NVIDIA's driver knows whether it calls CuPy, or a library of its own
            return about | {"device": used_gpu() or "cpu"}
        return about

    def run(self, request: Request) -> object:
        result = super().run(request)
        if request.verb == "describe":
            return self.program.describe(), self.about()
        if self._insists and self._settled:
            if not used_gpu() or self.about()["device"] == "cpu":
                raise Misbehaved(WITHOUT_THE_GPU)
            self._insists = False
        return result
