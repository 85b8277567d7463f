"""Made-up visits to a shop, each of ten events. A visit ends in a purchase if its interest rose early on."""

import numpy as np


def visits(count, seed):
    stream = np.random.RandomState(seed)
    events = stream.normal(size=(count, 10, 3)).astype("float32")
    interest = events[:, :5, 0].sum(axis=1) + events[:, -1, 1]
    return events, (interest + stream.normal(size=count) > 0).astype("float32")


if __name__ == "__main__":
    events, bought = visits(1000, seed=1)
    np.savez("visits.npz", x=events, labels=bought)
