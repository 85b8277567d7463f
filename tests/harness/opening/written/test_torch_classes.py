"""torch modules of the user's own: as classes, as instances, and beside their state dicts."""

import pytest
import torch
from torch import nn

from rnnparity.harness import UsageError, assert_equivalent, compare


def cause_ids(*sides, **options):
    return [cause.id for cause in compare(*sides, cases=10, **options).causes]


class Joined(nn.Module):
    offset = 0

    def __init__(self, d_in, d_hidden):
        super().__init__()
        self.gates = nn.Linear(d_in + d_hidden, 4 * d_hidden)

    def forward(self, x, state):
        h, c = state
        i, g, f, o = self.gates(torch.cat([x, h], 1)).chunk(4, 1)
        c = (f + self.offset).sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c


class Offset(Joined):
    offset = 1


class Truncated(Joined):
    def forward(self, x, state):
        return super().forward(x, (state[0].detach(), state[1]))


class ForEachGate(nn.Module):
    def __init__(self, input_sz, hidden_sz):
        super().__init__()
        self.size = hidden_sz
        for gate in "zrn":
            setattr(self, f"U_{gate}", nn.Parameter(torch.randn(input_sz, hidden_sz) / 3))
            setattr(self, f"from_h_{gate}", nn.Linear(hidden_sz, hidden_sz))
            setattr(self, f"b_{gate}", nn.Parameter(torch.randn(hidden_sz)))

    def forward(self, x, init_state=None):
        h, ys = x.new_zeros(len(x), self.size) if init_state is None else init_state, []
        for x_t in x.unbind(1):
            r = torch.sigmoid(x_t @ self.U_r + self.b_r + self.from_h_r(h))
            z = torch.sigmoid(x_t @ self.U_z + self.b_z + self.from_h_z(h))
            ys.append(h := z * h + (1 - z) * torch.tanh(x_t @ self.U_n + self.b_n + r * self.from_h_n(h)))
        return torch.stack(ys, 1), h


class Clipped(nn.LSTMCell):
    def forward(self, x, hx=None):
        h, c = hx or (x.new_zeros(len(x), self.hidden_size),) * 2
        i, f, g, o = (x @ self.weight_ih.T + self.bias_ih + h @ self.weight_hh.T + self.bias_hh).chunk(4, 1)
        c = (f.sigmoid() * c + i.sigmoid() * g.tanh()).clamp(-3, 3)
        return o.sigmoid() * c.tanh(), c


@pytest.mark.parametrize("kind", [Joined, ForEachGate, nn.LSTMCell, nn.GRUCell])
def test_a_class_is_given_weights_and_its_gradients_are_checked(kind):
    (section,) = assert_equivalent(kind, cases=10).sections
    assert {"d_x", "d_weight_hh", "d_bias_ih"} <= {row.name for row in section.tensors}


@pytest.mark.parametrize(
    ("side", "causes"),
    [
        (Offset, ["forget-bias"]),
        (Truncated, ["backward-only"]),
        (Offset(3, 5), ["forget-bias"]),
        (Clipped(4, 4), ["cell-clip"]),
    ],
    ids=["class", "gradient", "instance", "subclass"],
)
def test_a_fault_in_it_is_named(side, causes):
    assert cause_ids(side) == causes


def test_an_instance_is_left_as_it_was():
    module = ForEachGate(4, 4)
    before = {name: one.clone() for name, one in module.state_dict().items()}
    assert_equivalent(module, cases=10)
    assert module.training and all(torch.equal(one, before[name]) for name, one in module.state_dict().items())
    assert all(one.grad is None for one in module.parameters())


def loaded_from(layer, order):
    module = Joined(3, 5)
    weight, bias = torch.cat([layer.weight_ih, layer.weight_hh], 1), layer.bias_ih + layer.bias_hh
    module.gates.weight.data, module.gates.bias.data = (
        torch.cat([a.chunk(4)[k] for k in order]) for a in (weight, bias)
    )
    return module


def test_weights_that_the_user_copied_declare_the_order_of_the_gates():
    layer = nn.LSTMCell(3, 5)
    assert_equivalent(layer, loaded_from(layer, (0, 2, 1, 3)), cases=10)
    assert cause_ids(layer, loaded_from(layer, (0, 1, 2, 3))) == ["gate-order"]


def test_two_instances_keep_their_own_weights():
    first, second = Joined(3, 5), Joined(3, 5)
    assert compare(first, second, cases=10).verdict == "different"
    second.load_state_dict(first.state_dict())
    assert_equivalent(first, second, cases=10)


def test_a_state_dict_is_read_as_its_class_holds_it(tmp_path):
    saved = Joined(3, 5).state_dict()
    torch.save({f"encoder.{name}": one for name, one in saved.items()}, tmp_path / "trained.pt")
    assert_equivalent(saved, Joined, cases=10)
    assert cause_ids(tmp_path / "trained.pt", Offset) == ["forget-bias"]
    with pytest.raises(UsageError, match="other keys"):
        compare(saved, ForEachGate)


def test_parameters_that_no_cell_has_are_listed():
    class WithHead(Joined):
        def __init__(self, d_in, d_hidden):
            super().__init__(d_in, d_hidden)
            self.head = nn.Linear(d_hidden, 3)

    with pytest.raises(UsageError, match=r"head\.weight \[3, 5\].*compare two instances"):
        compare(WithHead)


def test_what_a_constructor_needs_is_asked_for():
    class Configured(Joined):
        def __init__(self, d_in, d_hidden, forget_bias):
            super().__init__(d_in, d_hidden)
            self.offset = forget_bias

    with pytest.raises(UsageError, match="--bind forget_bias="):
        compare(Configured)
    assert cause_ids(Configured, bind=["forget_bias=0.5"]) == ["forget-bias"]
