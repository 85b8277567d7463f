"""Models whose input is no [batch, steps, features]: each gets a verdict against its export, and can be checked."""

from typing import ClassVar

import pytest
import torch
import zoo
from torch import nn

from rnnparity.harness import check, compare

pytestmark = pytest.mark.filterwarnings("ignore")


class Model(nn.Module):
    def __init__(self, off=False):
        super().__init__()
        torch.manual_seed(0)
        self.off, self.rnn, self.head = off, zoo.gru(6, 8), nn.Linear(8, 3)
        self.add_layers()
        self.eval()


class Waveform(Model):
    example, free = (torch.randn(2, 400),), {"wav": {0: "batch", 1: "samples"}}

    def add_layers(self):
        self.frames = nn.Conv1d(1, 6, 64, 32)

    def forward(self, wav):
        return zoo.every(self, self.frames(wav[:, None, : 600 if self.off else None]).transpose(1, 2))[:, -1]


class Video(Model):
    example, free = (torch.rand(2, 4, 3, 8, 10),), {"clip": {0: "batch", 1: "time", 3: "height", 4: "across"}}

    def add_layers(self):
        self.see = nn.Conv3d(3, 6, (1, 3, 3))

    def forward(self, clip):
        seen = self.see(clip.transpose(1, 2)[..., : 10 if self.off else None]).mean((3, 4))
        return zoo.every(self, seen.transpose(1, 2))


class Agent(Model):
    example = {"near": torch.rand(3, 4), "far": torch.randn(3, 2)}, torch.randn(3, 8)
    free: ClassVar = {name: {0: "batch"} for name in ("near", "far", "memory")}

    def add_layers(self):
        self.cell = nn.GRUCell(6, 8)

    def forward(self, seen, memory):
        h = self.cell(torch.cat([seen["near"], seen["far"]], 1), memory.clamp(-0.2, 0.2) if self.off else memory)
        return {"action": self.head(h), "next": h}


class Translator(Model):
    example = torch.randn(2, 5, 6), torch.randn(2, 7, 8)
    free: ClassVar = {"target": {0: "batch", 1: "t"}, "source": {0: "batch", 1: "s"}}

    def add_layers(self):
        pass

    def forward(self, target, source):
        y = self.rnn(target)[0]
        source = source[:, :9] if self.off else source
        return self.head((y @ source.transpose(1, 2)).softmax(2) @ source)


def exported(kind, off):
    arguments = (*kind.example, {}) if isinstance(kind.example[-1], dict) else kind.example
    torch.onnx.export(kind(off), arguments, "m.onnx", dynamo=False, input_names=list(kind.free), dynamic_axes=kind.free)
    return "m.onnx"


@pytest.mark.parametrize("with_data", [True, False])
@pytest.mark.parametrize("kind", [Waveform, Video, Agent, Translator])
def test_a_right_export_passes_and_a_fault_does_not(kind, with_data):
    options = {"data": kind.example if with_data else None, "cases": 45 if kind is Waveform else 20}
    right = compare(kind(), exported(kind, False), **options)
    assert right.headline == "equivalent", right
    assert compare(kind(), exported(kind, True), **options).verdict == "different"
    alone = check(kind(), data=kind.example, cases=10) if with_data else check(exported(kind, False), cases=10)
    assert alone and alone.properties[2].holds, alone
