"""A torch module of the user's, with other parameters."""

from collections.abc import Mapping
from typing import Any

import torch

from ....cases.problem import Outputs
from ..calling import plain
from ..gpus import current_placement
from ..holder import Holder
from .live import in_inference_mode


class Module(Holder):
    @staticmethod
    def library() -> str:
        return "torch"

    @staticmethod
    def method(kind: type) -> str:
        return "forward"

    def parameters(self) -> Outputs:
        return {name: plain(one) for name, one in self.value.named_parameters()}

    def call(self, parameters: Mapping[str, Any], *arguments: Any, **keywords: Any) -> object:
        tensors = dict(parameters)
        if current_placement().on_gpu:
            tensors |= {name: buffer.to("cuda") for name, buffer in self.value.named_buffers()}
        with in_inference_mode(self.value):
            return torch.func.functional_call(self.value, tensors, arguments, keywords)
