import numpy as np
import pytest

from rnnparity.cases.case import CELLS, Case
from rnnparity.harness.commands.impact.cells.classifier import Classifier
from rnnparity.harness.commands.impact.cells.data import Dataset
from rnnparity.harness.commands.impact.cells.jobs import layer_of, together
from rnnparity.harness.opening.opening import open_side


@pytest.mark.parametrize("cell", CELLS)
def test_gradients_are_those_of_the_cross_entropy(cell):
    stream, layer = np.random.RandomState(0), layer_of(open_side("reference"))
    batch = Dataset(stream.randn(4, 5, 2), np.array([2, 5, 1, 4]), np.array([True, False, False, True]))
    classifier = Classifier(Case(cell, 5, 4, 2, 3, layers=2, dtype="float64"), takes_lengths=True)
    start = classifier.initial(stream)

    def loss(parameters):
        (logits,) = together([classifier.logits(layer, parameters, batch)])
        return np.log1p(np.exp(np.where(batch.labels, -logits, logits))).mean()

    (gradients,) = together([classifier.gradients(layer, start, batch)])
    for name, value in start.items():
        step = 1e-6 * stream.standard_normal(value.shape)
        change = (loss(start | {name: value + step}) - loss(start | {name: value - step})) / 2
        assert np.sum(gradients[name] * step) == pytest.approx(change, rel=1e-5, abs=1e-14), name
