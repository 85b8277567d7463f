"""Two forms of a tiny recogniser, from frames to text. `rounded` has its weights rounded to a few levels."""

import numpy as np

LETTERS = np.array(list("abcdefgh"))
random = np.random.RandomState(0)
WEIGHTS = [random.normal(0, 0.3, shape) for shape in [(4, 12), (12, 12), (12, 8)]]


def decode(frames, kernel, recurrent, head):
    """Return a text for each sequence of [batch, steps, 4]."""
    h, chosen = np.zeros((len(frames), 12)), []
    for frame in frames.swapaxes(0, 1):
        h = np.tanh(frame @ kernel + h @ recurrent)
        chosen.append(np.argmax(h @ head, axis=1))
    return ["".join(LETTERS[ids]) for ids in np.transpose(chosen)]


def original(frames):
    return decode(frames, *WEIGHTS)


def rounded(frames):
    return decode(frames, *(np.round(matrix * 32) / 32 for matrix in WEIGHTS))


if __name__ == "__main__":
    np.save("spoken.npy", random.randn(50, 6, 4).astype("float32"))
