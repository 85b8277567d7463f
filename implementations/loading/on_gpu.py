"""A model that was named with `cuda:`. This has not been run on a GPU."""

from ..adapter import Misbehaved
from ..cudnn.driver import gpu_name, is_in_use
from ..programs.calling import Request
from ..programs.driver import Driver


class OnGpu(Driver):
    """Frameworks fall back to the CPU without a word, so NVIDIA's driver is asked whether they did."""

    def about(self) -> dict[str, str]:
        return super().about() | {"device": gpu_name() if is_in_use() else "cpu"}

    def run(self, request: Request) -> object:
        result = super().run(request)
        if request.verb == "describe":
            return self.program.describe(), self.about()
        if request.verb not in ("weights", "layers") and not is_in_use():
            raise Misbehaved("ran without the GPU; check that its framework's CUDA build is installed")
        return result
