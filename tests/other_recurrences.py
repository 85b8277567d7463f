"""Published recurrences that are no LSTM or GRU. Each function only builds a model, or names a function."""

import importlib.util
import runpy
from pathlib import Path

import torch


def _random(model):
    """Many weights start at 0 or 1, where a fault in their use would not show."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn(parameter.shape, generator=generator)
    return model.eval()


def mamba(parallel=True):
    from mambapy.mamba import Mamba, MambaConfig

    torch.manual_seed(0)
    return _random(Mamba(MambaConfig(d_model=8, n_layers=2, d_state=4, pscan=parallel)))


def min_gru():
    from minGRU_pytorch import minGRU

    torch.manual_seed(0)
    return minGRU(8, expansion_factor=2).eval()


def mlstm_stack():
    from xlstm import mLSTMBlockConfig, mLSTMLayerConfig, xLSTMBlockStack, xLSTMBlockStackConfig

    torch.manual_seed(0)
    block = mLSTMBlockConfig(mLSTMLayerConfig(num_heads=2, round_proj_up_to_multiple_of=8))
    return _random(xLSTMBlockStack(xLSTMBlockStackConfig(block, context_length=64, num_blocks=1, embedding_dim=8)))


def transformers_mamba(use_cache=True):
    from transformers import MambaConfig, MambaForCausalLM

    torch.manual_seed(0)
    config = MambaConfig(vocab_size=30, hidden_size=8, state_size=4, num_hidden_layers=2, use_cache=use_cache)
    return _random(MambaForCausalLM(config))


def transformers_rwkv(use_cache=True):
    from transformers import RwkvConfig, RwkvForCausalLM

    torch.manual_seed(0)
    config = RwkvConfig(vocab_size=30, hidden_size=8, num_hidden_layers=2, use_cache=use_cache)
    return _random(RwkvForCausalLM(config))


def in_fla(operator, name):
    """The package needs Triton to be imported, and its naive forms do not."""
    folder = Path(importlib.util.find_spec("fla").submodule_search_locations[0])
    return runpy.run_path(folder / "ops" / operator / "naive.py")[name]
