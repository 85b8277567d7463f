"""Examples that neither original.py nor retrained.py trains on."""

import numpy as np

words = np.random.default_rng(1).integers(1, 40, (500, 10))
np.savez("held_out.npz", x=words, labels=(words[:, -3:] < 20).sum(axis=1) >= 2)
