"""What people write without rnnparity: a torch model and its export on some data in batches, on one thread.

Run it as `plain_compare.py MODEL EXPORT.onnx DATA.npz`, where MODEL is a function in timed_models.py.
"""

import sys

import numpy as np
import onnxruntime
import timed_models
import torch

torch.set_num_threads(1)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
name, export, data = sys.argv[1:]
model, session, x = getattr(timed_models, name)(), onnxruntime.InferenceSession(export, options), np.load(data)["x"]
with torch.no_grad():
    for batch in np.split(x, range(256, len(x), 256)):
        np.testing.assert_allclose(model(torch.tensor(batch)), session.run(None, {"x": batch})[0], atol=1e-5)
