"""Published scans, chunked forms and cached steps, held to their loops (make test-recurrences)."""

import other_recurrences as built
import pytest
import torch
from other_recurrences import in_fla
from torch.nn import functional

from rnnparity import check, compare

pytestmark = pytest.mark.recurrences

_GENERATOR = torch.Generator().manual_seed(0)
X, IDS = torch.randn(2, 12, 8, generator=_GENERATOR), torch.randint(30, (2, 12), generator=_GENERATOR)
Q, K, V = torch.randn(3, 2, 3, 64, 8, generator=_GENERATOR)  # [batch, heads, steps, size]
GATE, OTHER_GATE = torch.randn(2, 2, 3, 64, generator=_GENERATOR)
DELTA = {"q": Q, "k": functional.normalize(K, dim=-1), "v": V, "beta": GATE.sigmoid()}
# [batch, steps, heads, ...], and shorter than a chunk.
GATED = {name: a.transpose(1, 2)[:, :20] for name, a in (DELTA | {"g": functional.logsigmoid(OTHER_GATE + 3)}).items()}


def holding(result):
    return {one.name: one.holds for one in result.properties}


def test_mambapys_parallel_scan_is_its_loop():
    result = compare(built.mamba(parallel=False), built.mamba(parallel=True), data=X)
    assert result.equivalent, result
    assert "d_layers.0.mixer.A_log" in [tensor.name for tensor in result.sections[0].tensors]


@pytest.mark.parametrize("build", [built.mamba, built.min_gru, built.mlstm_stack])
def test_the_stepwise_form_is_the_whole_one(build):
    result = check(build(), data=X)
    assert result and holding(result)["streams"], result


def test_xlstms_chunks_are_its_parallel_form_only_where_they_are_whole():
    from xlstm.blocks.mlstm.backends import chunkwise_simple, parallel_stabilized_simple

    data = Q, K, V, GATE[..., None], OTHER_GATE[..., None] + 3
    whole = compare(parallel_stabilized_simple, chunkwise_simple, data=data, pin={"steps": 128})
    assert whole.equivalent, whole
    result = compare(parallel_stabilized_simple, chunkwise_simple, data=data)
    assert [cause.id for cause in result.causes] == ["chunk-boundary"], result


@pytest.mark.parametrize(
    ("operator", "loop", "chunks", "data"),
    [
        ("delta_rule", "delta_rule_recurrence", "delta_rule_chunkwise", DELTA),
        ("gated_delta_rule", "naive_recurrent_gated_delta_rule", "naive_chunk_gated_delta_rule", GATED),
        (
            "simple_gla",
            "naive_recurrent_simple_gla",
            "naive_chunk_simple_gla",
            {name: GATED[name] for name in "qkvg"} | {"output_final_state": True},
        ),
    ],
    ids=["delta_rule", "gated_delta_rule", "simple_gla"],
)
def test_the_chunked_forms_of_flash_linear_attention_are_its_loops(operator, loop, chunks, data):
    result = compare(in_fla(operator, loop), in_fla(operator, chunks), data=data)
    assert result.equivalent, result


def test_flash_linear_attentions_chunked_hgrn_takes_only_one_chunk():
    chunks, data = in_fla("hgrn", "naive_chunk_hgrn"), (V[:, 0].contiguous(), functional.logsigmoid(K[:, 0]))
    result = compare(in_fla("hgrn", "naive_recurrent_hgrn"), chunks, data=data)
    assert [cause.id for cause in result.causes] == ["fixed-size"], result
    with pytest.raises(RuntimeError, match="is invalid for input"):
        chunks(*(array.repeat(1, 2, 1) for array in data))


def test_transformers_mamba_starts_several_steps_from_zeros_whatever_its_cache_holds():
    model = built.transformers_mamba()
    result = check(model, data={"input_ids": IDS})
    assert [cause.id for cause in result.causes] == ["initial-state-ignored"], result
    assert [name for name, holds in holding(result).items() if holds is False] == ["streams"]

    # The same, without the harness.
    whole = model.double()(IDS).logits.detach()
    for rest, is_right in (1, True), (3, False):
        cache = model(IDS[:, :-rest], use_cache=True).cache
        later = model(IDS[:, -rest:], cache=cache, use_cache=True).logits.detach()
        assert torch.allclose(later, whole[:, -rest:], atol=1e-6, rtol=0) == is_right


def test_transformers_rwkv_mixes_the_rows_of_a_single_step():
    model = built.transformers_rwkv()
    result = check(model, data={"input_ids": IDS})
    assert [cause.id for cause in result.causes] == ["batch-leak"], result
    assert result.smallest_case.steps == 1 and holding(result)["streams"]
    assert model(IDS[:, :1]).logits.shape == (2, 2, 30)


@pytest.mark.parametrize("build", [built.transformers_mamba, built.transformers_rwkv])
def test_transformers_models_are_right_without_their_cache(build):
    result = check(build(use_cache=False), data={"input_ids": IDS})
    assert [holding(result)[name] for name in ("repeatable", "batch-independent", "any-size")] == [True] * 3, result
