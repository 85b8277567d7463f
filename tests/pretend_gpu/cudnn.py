"""The recurrent kernels. As cuDNN's, they may use TF32, and have a backward pass only in training mode."""

import torch
from torch.utils._pytree import tree_map_only

from .backend import KERNELS, aten, check_placement, in_tf32, on_device, on_host, uses_tf32

_MODES = ("rnn_relu", "rnn_tanh", "lstm", "gru")  # by cuDNN's number
_Key = torch._C.DispatchKey


def _through_cudnn(mode, x, steps, state, weights, has_bias, layers, dropout, train, both, batch_first=False):
    h, c = state if mode == "lstm" else (state, None)
    sizes = _MODES.index(mode), h.shape[-1], 0, layers
    options = batch_first, dropout, train, both, steps, None
    outputs = aten._cudnn_rnn(x, weights, 2 + 2 * has_bias, None, h, c, *sizes, *options)
    return tuple(outputs[: 3 if mode == "lstm" else 2])


def _on_cpu(x, weights, h, c, stride, mode, layers, batch_first, dropout, train, both, steps):
    state = h if c is None else (h, c)
    arguments = state, weights, stride == 4, layers, dropout, train, both
    layer = getattr(torch, _MODES[mode])
    return layer(x, torch.tensor(steps), *arguments) if steps else layer(x, *arguments, batch_first)


def _forward(x, weights, stride, _, h, c, mode, hidden, proj, layers, *options):
    check_placement(x, weights, h, c)
    tensors = tree_map_only(torch.Tensor, on_host, (x, weights, h, c))
    if uses_tf32(torch.backends.cudnn.rnn):
        tensors = tree_map_only(torch.Tensor, in_tf32, tensors)
    with torch.no_grad():
        outputs = _on_cpu(*tensors, stride, mode, layers, *options[:5])
    unused = [torch.empty(0, dtype=x.dtype) for _ in range(5 - len(outputs))]
    return tuple(on_device(output.contiguous()) for output in (*outputs, *unused))


def _backward(x, weights, stride, _, h, c, y, dy, dh, dc, mode, hidden, proj, layers, *options):
    if not options[2]:
        raise RuntimeError("cudnn RNN backward can only be called in training mode")
    # A kernel runs beneath autograd, which the CPU's layer needs.
    with torch._C._SetExcludeDispatchKeyGuard(_Key.AutogradFunctionality, False), torch.enable_grad():
        x, weights, h, c = tree_map_only(torch.Tensor, lambda t: on_host(t).requires_grad_(), (x, weights, h, c))
        outputs = _on_cpu(x, weights, h, c, stride, mode, layers, *options[:5])
        terms = [(output * on_host(d)).sum() for output, d in zip(outputs, (dy, dh, dc)) if d is not None]
        found = torch.autograd.grad(terms, [x, h, h if c is None else c, *weights], materialize_grads=True)
    found = [on_device(gradient.clone()) for gradient in found]
    return *found[:3], found[3:]


def _lstm_cell(from_input, from_state, c, *biases):
    i, f, g, o = sum((bias for bias in biases if bias is not None), from_input + from_state).chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c, torch.empty(0)


def _gru_cell(from_input, from_state, h, input_bias=None, state_bias=None):
    if input_bias is not None:
        from_input, from_state = from_input + input_bias, from_state + state_bias
    (xr, xz, xn), (hr, hz, hn) = from_input.chunk(3, 1), from_state.chunk(3, 1)
    n = (xn + (xr + hr).sigmoid() * hn).tanh()
    return n + (xz + hz).sigmoid() * (h - n), torch.empty(0)


def _register_layer(mode):
    layer = getattr(aten, mode)

    def padded(x, *arguments):
        if torch.backends.cudnn.enabled:
            return _through_cudnn(mode, x, [], *arguments)
        return layer.input._op_dk(_Key.CompositeImplicitAutograd, x, *arguments)

    def packed(x, steps, *arguments):
        if torch.backends.cudnn.enabled:
            return _through_cudnn(mode, x, steps.tolist(), *arguments)
        return layer.data._op_dk(_Key.CompositeImplicitAutograd, x, steps, *arguments)

    KERNELS.impl(layer.input, padded, "AutogradPrivateUse1")
    KERNELS.impl(layer.data, packed, "AutogradPrivateUse1")


for _mode in _MODES:
    _register_layer(_mode)
KERNELS.impl("_cudnn_rnn", _forward, "PrivateUse1")
KERNELS.impl("_cudnn_rnn_backward", _backward, "PrivateUse1")
KERNELS.impl("_thnn_fused_lstm_cell", _lstm_cell, "AutogradPrivateUse1")
KERNELS.impl("_thnn_fused_gru_cell", _gru_cell, "AutogradPrivateUse1")
