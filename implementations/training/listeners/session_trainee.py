"""The step of a TensorFlow 1 script, as functions. Its graph is run again with other values fed."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..record import Batch, Loss, Mending, Named, Setup
from ..trainee import Trainee
from .session_graph import Differentiation, StepGraph, ancestors, number_in

if TYPE_CHECKING:
    from ....cases.dtypes import Array
    from ..tracer import Listener


def name_of(element: Any) -> str:
    return str(element.name).replace(":0", "")


def dense(gradient: Any, variable: Any) -> Array:
    """The gradient of an embedding comes as some of its rows."""
    if not hasattr(gradient, "indices"):
        return np.array(gradient)
    whole = np.zeros(variable.shape.as_list(), gradient.values.dtype)
    np.add.at(whole, gradient.indices, gradient.values)
    return whole


class SessionTrainee(Trainee):
    def __init__(
        self,
        tf: Any,
        listener: Listener,
        session: Any,
        step: Differentiation,
        graph: StepGraph,
        feed: dict[Any, Any],
        rates_of_dropout: list[Any],
        setup: Setup,
    ) -> None:
        self._listener, self._session, self._loss, self._feed = listener, session, step.loss, feed
        self._data = {name_of(tensor): tensor for tensor in (*graph.inputs, *graph.labels)}
        self._outputs = {f"output.{k}" if k else "output": tensor for k, tensor in enumerate(graph.outputs)}
        self._trained = {name_of(variable): (gradient, variable) for gradient, variable in step.gradients}
        self._rates = rates_of_dropout
        self._switches = ancestors(rate.op for rate in rates_of_dropout)
        self.start = setup.start
        self.setup = replace(
            setup, replayed=any(tensor.shape.as_list()[:1] != [None] for tensor in self._data.values())
        )
        session.graph._unsafe_unfinalize()
        with session.graph.as_default():
            # The script's own backward pass goes through these, so feeding them chooses what it differentiates.
            self._cotangents = tf.compat.v1.gradients(step.loss, graph.outputs)
            variables = [variable for _, variable in step.gradients]
            self._penalties = tf.compat.v1.gradients(step.loss, variables, stop_gradients=graph.outputs)
            self._given = [tf.compat.v1.placeholder(output.dtype) for output in graph.outputs]
            self._gradients = tf.compat.v1.gradients(graph.outputs, variables, self._given)

    def weights(self) -> Named:
        return self._listener.read()

    def load(self, weights: Named) -> None:
        self._listener.write(weights)

    def mend(self, mending: Mending) -> None:
        raise NotImplementedError

    def outputs(self, inputs: Named, training: bool) -> Named:
        return dict(self._session.run(self._outputs, self._fed(inputs, training)))

    def gradients(self, inputs: Named, cotangents: Named, training: bool) -> Named:
        feed = self._fed(inputs, training)
        feed.update(zip(self._given, (cotangents[name] for name in self._outputs)))
        return self._by_variable(self._gradients, feed)

    def loss(self, batch: Batch, outputs: Named) -> Loss:
        feed = self._fed({**batch.inputs, **batch.labels}, True)
        feed.update({self._outputs[name]: values for name, values in outputs.items()})
        value, cotangents = self._session.run((self._loss, self._cotangents), feed)
        penalty = {name: values for name, values in self._by_variable(self._penalties, feed).items() if values.any()}
        return Loss(float(np.sum(value)), dict(zip(self._outputs, cotangents)), penalty)

    def _by_variable(self, gradients: list[Any], feed: dict[Any, Any]) -> Named:
        wanted = {name: gradient for name, gradient in zip(self._trained, gradients) if gradient is not None}
        found = self._session.run(wanted, feed)
        return {name: dense(values, self._trained[name][1]) for name, values in found.items()}

    def _without_dropout(self, switch: Any) -> float:
        """It is a share that is kept, or else one that is dropped."""
        keeps_all = all(number_in(rate, {**self._feed, switch: 1.0}) < 1 for rate in self._rates)
        return float(keeps_all)

    def _fed(self, arrays: Named, training: bool) -> dict[Any, Any]:
        """What is not given is fed as in the first step. In inference, everything is kept and no flag is set."""
        feed = dict(self._feed)
        for tensor in () if training else self._feed:
            if tensor.dtype.is_bool and np.ndim(feed[tensor]) == 0:
                feed[tensor] = False
            elif tensor.op in self._switches:
                feed[tensor] = self._without_dropout(tensor)
        feed.update({self._data[name]: values for name, values in arrays.items()})
        return feed
