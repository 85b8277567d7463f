"""What people write without rnnparity: a.onnx and b.onnx on d.npz in batches, on one thread, and the AUC of each."""

import numpy as np
import onnxruntime

data = dict(np.load("d.npz"))
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
for path in ("a.onnx", "b.onnx"):
    session = onnxruntime.InferenceSession(path, options)
    batches = np.split(data["x"], range(256, len(data["x"]), 256))
    scores = np.concatenate([session.run(None, {"x": batch})[0][:, 0] for batch in batches])
    yes, ranks = data["labels"] == 1, scores.argsort().argsort()
    print((ranks[yes].mean() - (yes.sum() - 1) / 2) / (~yes).sum())
