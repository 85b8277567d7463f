"""Starts the listeners of TensorFlow: to sessions, to tapes and their data sets, and to the Keras that it once held."""

from __future__ import annotations

from typing import Any

from ..patching import wrap
from ..tracer import Tracer
from . import keras_fit
from .sessions import SessionListener
from .tapes import TapeListener

_FIRST_WITHOUT_KERAS = (2, 6)  # from this version on, Keras is a package of its own


def listen(tf: Any, tracer: Tracer) -> None:
    SessionListener(tf, tracer)
    if tracer.whole is None:
        tracer.shared(TapeListener).listen(tf)
        for dataset in {tf.data.Dataset, tf.compat.v2.data.Dataset}:
            if "shuffle" in vars(dataset):
                wrap(dataset, "shuffle", tracer.shared(TapeListener).shuffle)
    if tuple(map(int, tf.__version__.split(".")[:2])) < _FIRST_WITHOUT_KERAS:
        keras_fit.listen(tf.keras, tracer)
