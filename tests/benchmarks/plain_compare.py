"""What people write without rnnparity: a torch model and m.onnx on d.npz in batches, on one thread."""

import numpy as np
import onnxruntime
import torch
from timed_models import classifier

torch.set_num_threads(1)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
model, session, x = classifier(), onnxruntime.InferenceSession("m.onnx", options), np.load("d.npz")["x"]
with torch.no_grad():
    for batch in np.split(x, range(256, len(x), 256)):
        np.testing.assert_allclose(model(torch.tensor(batch)), session.run(None, {"x": batch})[0], atol=1e-5)
