"""A GPU's rules on the CPU. A model's file imports this, and so gives torch a second device in its own process.

The device is a backend of torch's, written in Python. Its tensors have real values, and torch's own dispatcher and
autograd treat them as a device's. It shows mistakes in how rnnparity treats a GPU, and says nothing of a real one.

`backend` has the device, `cudnn` its recurrent kernels, and `as_cuda` its name. `kernels` launches Triton's on it.
`machine` makes what a process needs to find it.
"""
