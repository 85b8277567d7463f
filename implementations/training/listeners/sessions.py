"""Listens to a TensorFlow 1 script. The feed is the data, and the variables are read between two runs."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any, Callable

import numpy as np

from .. import nests, places
from ..chance import SEED
from ..habits import clipping_shown_by
from ..patching import wrap
from ..record import DROPOUT, Batch, Named, Noise, Setup
from ..trace import Met, Pass, sketch
from ..tracer import Listener, Tracer
from ..trainee import Trainee
from .session_graph import Application, Differentiation, StepGraph, ancestors, number_in, operation_of
from .session_trainee import SessionTrainee, dense, name_of

_HUGE = 1e9  # a gradient that any clipping cuts


@dataclass(frozen=True)
class _Step:
    """What one kind of run computes."""

    differentiations: list[Differentiation]
    applications: list[Application]
    operations: set[Any]


class SessionListener(Listener):
    framework = "TensorFlow"

    def __init__(self, tf: Any, tracer: Tracer) -> None:
        from tensorflow.python.client import session
        from tensorflow.python.framework import random_seed
        from tensorflow.python.ops import control_flow_util, gradients_util, nn_ops
        from tensorflow.python.training import optimizer, saver

        self._tf, self._tracer, self._habits = tf, tracer, tracer.habits
        self._differentiations: list[Differentiation] = []
        self._applications: list[Application] = []
        self._dropouts: list[tuple[Any, Any, str]] = []  # each has its output, its rate and its line
        self._steps: dict[frozenset[Any], _Step] = {}
        self._graphs: dict[Differentiation, StepGraph] = {}
        self._variables: dict[str, Any] = {}
        self._session: Any = None
        self._first: tuple[_Step, dict[Any, Any]] | None = None  # with its feed
        self._is_inside = False
        self._seeds_drawn = 0
        wrap(session.BaseSession, "run", self._run)
        wrap(session.BaseSession, "close", self._close)
        wrap(session.Session, "__exit__", self._leave)
        wrap(gradients_util, "_GradientsHelper", self._differentiate)
        wrap(optimizer.Optimizer, "apply_gradients", self._apply_gradients)
        wrap(saver.Saver, "save", self._save)
        wrap(nn_ops, "dropout_v2", self._dropout)
        wrap(random_seed, "get_seed", self._seeds)
        if tracer.whole is None:
            wrap(control_flow_util, "EnableControlFlowV2", _only_in_functions)

    def read(self) -> Named:
        return {name: np.array(values) for name, values in self._quietly(self._variables).items()}

    def write(self, weights: Named) -> None:
        initializers = [self._variables[name].initializer for name in weights]
        self._quietly(initializers, {step.inputs[1]: values for step, values in zip(initializers, weights.values())})

    def statistics(self) -> set[str]:
        return {name for name in self._variables if "moving_" in name}

    def about(self) -> dict[str, str]:
        return {"tensorflow": str(self._tf.__version__)}

    def trainee(self, setup: Setup) -> Trainee | None:
        assert self._first is not None
        step, feed = self._first
        graph = self._graph_of(step.differentiations[0], feed)
        if len(step.differentiations) > 1 or not graph.outputs:
            return None
        rates = [rate for _, rate, _ in self._dropouts if hasattr(rate, "op")]
        return SessionTrainee(self._tf, self, self._session, step.differentiations[0], graph, feed, rates, setup)

    def _quietly(self, fetches: Any, feed: Any = None) -> Any:
        was_inside, self._is_inside = self._is_inside, True
        try:
            return self._session.run(fetches, feed)
        finally:
            self._is_inside = was_inside

    def _is_eager(self) -> bool:
        """Say whether what is being computed, or traced, is not for a session."""
        from tensorflow.python.framework import ops

        return bool(ops.executing_eagerly_outside_functions())

    def _seeds(self, get_seed: Callable[..., Any], op_seed: Any) -> Any:
        """Seed the operations of a graph that has no seed. A training to its end has its own."""
        of_graph, of_operation = get_seed(op_seed)
        if self._is_eager():
            return of_graph, of_operation
        self._seeds_drawn += 1
        offset = self._tracer.whole.seed if self._tracer.whole else 0
        return (of_graph or SEED) + offset, of_operation or self._seeds_drawn

    def _dropout(self, dropout: Callable[..., Any], x: Any, rate: Any, *arguments: Any, **options: Any) -> Any:
        if self._is_eager():
            return dropout(x, rate, *arguments, **options)
        kept = dropout(x, rate, *arguments, **options) if self._tracer.whole else self._tf.identity(x)
        self._dropouts.append((kept, rate, places.here()))
        return kept

    def _differentiate(self, differentiate: Callable[..., Any], ys: Any, xs: Any, *others: Any, **options: Any) -> Any:
        gradients = differentiate(ys, xs, *others, **options)
        graph = self._tf.compat.v1.get_default_graph()
        if not graph.building_function:
            variables = {variable.op: variable for variable in graph.get_collection("variables")}
            sources = [operation_of(source) for source in self._tf.nest.flatten(xs)]
            pairs = [(gradient, variables.get(source)) for gradient, source in zip(gradients, sources)]
            pairs = [pair for pair in pairs if pair[0] is not None and pair[1] is not None]
            if pairs:
                self._differentiations.append(Differentiation(self._tf.nest.flatten(ys)[0], pairs, places.here()))
                self._tracer.chance.before_training()
        return gradients

    def _apply_gradients(self, apply: Any, optimizer: Any, grads_and_vars: Any, *others: Any, **options: Any) -> Any:
        pairs = list(grads_and_vars)
        operation = apply(optimizer, pairs, *others, **options)
        if not self._tf.executing_eagerly():
            given = [pair for pair in pairs if pair[0] is not None]
            self._applications.append(Application(operation_of(operation), optimizer, given, places.here()))
        return operation

    def _close(self, close: Callable[..., None], session: Any) -> None:
        """The session that trained stays open, so that it can be asked afterwards."""
        if session is not self._session:
            close(session)

    def _leave(self, leave: Callable[..., Any], session: Any, *arguments: Any) -> Any:
        if session is self._session and self._tracer.is_on and self._tracer.whole is None:
            self._tracer.poll()
        return leave(session, *arguments)

    def _save(self, save: Callable[..., Any], saver: Any, sess: Any, *arguments: Any, **options: Any) -> Any:
        if sess is self._session and self._tracer.is_on and self._tracer.whole is None:
            self._tracer.saved()
        return save(saver, sess, *arguments, **options)

    def _run(self, run: Any, session: Any, fetches: Any, feed_dict: Any = None, *others: Any, **options: Any) -> Any:
        plain = functools.partial(run, session, fetches, feed_dict, *others, **options)
        if self._is_inside or not self._tracer.hears(self) or not self._differentiations:
            return plain()
        step, feed = self._step_of(session, fetches), self._flat(session, feed_dict or {})
        if self._tracer.whole:
            self._count(session, step, feed)
            return plain()
        if session is self._session:
            self._tracer.poll()
        if not step.differentiations:
            self._note_evaluation(session, step, feed)
            return plain()
        graph = self._graph_of(step.differentiations[0], feed)
        if session is not self._session or any(
            name_of(variable) not in self._variables for variable in graph.variables
        ):
            self._take_on(session, step, feed)
            self._tracer.meet(self, self._met())
        result, heard = run(session, (fetches, self._wanted(step, graph)), feed_dict, *others, **options)
        self._note_pass(step, graph, feed, heard)
        return result

    def _count(self, session: Any, step: _Step, feed: dict[Any, Any]) -> None:
        tracer = self._tracer
        if step.differentiations and tracer.whole:
            if not tracer.updates:
                self._take_on(session, step, feed)
                tracer.listener, tracer.start = self, self.read()
            tracer.updates += 1
            tracer.whole.report(tracer.updates)

    def _step_of(self, session: Any, fetches: Any) -> _Step:
        elements = [fetch for fetch in self._tf.nest.flatten(fetches) if fetch is not None]
        named = [session.graph.as_graph_element(fetch) if isinstance(fetch, str) else fetch for fetch in elements]
        key = frozenset(map(operation_of, named))
        if key not in self._steps:
            operations = ancestors(key)
            writes = any("Apply" in step.type or step.type.startswith(("Assign", "Scatter")) for step in operations)
            used = [known for known in self._differentiations if operation_of(known.gradients[0][0]) in operations]
            applied = [known for known in self._applications if known.operation in operations]
            self._steps[key] = _Step(used if writes or applied else [], applied, operations)
        return self._steps[key]

    def _flat(self, session: Any, feed: Any) -> dict[Any, Any]:
        """A feed may name its tensors, and may give a whole state at once."""
        flat = {}
        for key, value in feed.items():
            if isinstance(key, tuple):
                flat.update(self._flat(session, dict(zip(key, value))))
            elif not hasattr(key, "dense_shape"):
                flat[session.graph.as_graph_element(key)] = value
            else:
                flat.update(zip((key.indices, key.values, key.dense_shape), value))
        return flat

    def _graph_of(self, differentiation: Differentiation, feed: dict[Any, Any]) -> StepGraph:
        if differentiation not in self._graphs:
            operations = ancestors([differentiation.loss.op])
            known = differentiation.loss.graph.get_collection("variables")
            variables = [variable for variable in known if variable.op in operations and variable.dtype.is_floating]
            self._graphs[differentiation] = StepGraph(differentiation.loss, variables, feed)
        return self._graphs[differentiation]

    def _take_on(self, session: Any, step: _Step, feed: dict[Any, Any]) -> None:
        self._session, self._first = session, self._first or (step, feed)
        for differentiation in step.differentiations:
            for variable in self._graph_of(differentiation, feed).variables:
                self._variables[name_of(variable)] = variable
        self._habits.lines.setdefault("loss", step.differentiations[0].line)
        for application in step.applications[:1]:
            self._habits.lines.update(optimizer=application.line, clip=application.line)
        for output, rate, line in self._dropouts:
            if output.op in step.operations and number_in(rate, feed) != 0:
                self._habits.noise[Noise(DROPOUT, round(number_in(rate, feed), 6), None, line)] = None

    def _met(self) -> Met:
        frozen = tuple(name for name, variable in self._variables.items() if not variable.trainable)
        return Met(self.framework, self.read(), frozen, forget_biases=self._forget_biases())

    def _forget_biases(self) -> dict[str, float]:
        """A cell adds a constant to the third of the four parts that it splits its gates into."""
        found = {}
        for name, variable in self._variables.items():
            for operation in variable.graph.get_operations() if name.endswith("bias") else ():
                if operation.type == "Split" and len(operation.outputs) == 4 and _reads(operation, variable):
                    sums = [user for user in operation.outputs[2].consumers() if user.type in ("Add", "AddV2")]
                    found[name] = number_in(sums[0].inputs[1], {}) if sums else 0.0
                    break
        return found

    def _wanted(self, step: _Step, graph: StepGraph) -> dict[str, Any]:
        rates = [application.rate for application in step.applications[:1]]
        return {
            "inputs": {name_of(tensor): tensor for tensor in graph.inputs},
            "labels": {name_of(tensor): tensor for tensor in graph.labels},
            "outputs": graph.outputs[:1],
            "loss": step.differentiations[0].loss,
            "gradients": [[gradient for gradient, _ in known.gradients] for known in step.differentiations],
            "rate": [rate for rate in rates if hasattr(rate, "op") and rate.op.type != "VarHandleOp"],
        }

    def _note_pass(self, step: _Step, graph: StepGraph, feed: dict[Any, Any], heard: dict[str, Any]) -> None:
        tracer = self._tracer
        seen = Pass(
            float(np.sum(heard["loss"])),
            sketch(heard["outputs"][0] if heard["outputs"] else np.zeros(0)),
            carried=any(np.any(feed[tensor]) for tensor in graph.states if tensor in feed),
            line=places.here(),
        )
        batch = Batch(
            *(nests.mapped(lambda _, array: np.array(array), heard[part], "") for part in ("inputs", "labels"))
        )
        tracer.passed(seen, batch)
        for known, values in zip(step.differentiations, heard["gradients"]):
            for (_, variable), gradient in zip(known.gradients, values):
                tracer.add_gradient(name_of(variable), dense(gradient, variable))
        for application in step.applications:
            rate = heard["rate"][0] if heard["rate"] else application.rate
            rate = self._quietly(rate) if hasattr(rate, "op") else rate
            rules = {name_of(variable): application.rule for _, variable in application.gradients}
            tracer.stepped(rules, None if callable(rate) else float(rate))
        if not tracer.updates and step.applications:
            self._probe_clipping(step, heard["gradients"][0])
        tracer.poll()

    def _probe_clipping(self, step: _Step, gradients: list[Any]) -> None:
        """Feed gradients that are far too large, and see what the optimizer would be given."""
        stream, feed, given = np.random.RandomState(0), {}, {}
        for (tensor, variable), values in zip(step.differentiations[0].gradients, gradients):
            if hasattr(values, "indices"):
                feed[tensor.indices] = values.indices
                tensor, values = tensor.values, values.values
            feed[tensor] = given[name_of(variable)] = _HUGE * stream.uniform(1, 2 + len(feed), np.shape(values))
        applied = {name_of(variable): gradient for gradient, variable in step.applications[0].gradients}
        wanted = {name: getattr(applied[name], "values", applied[name]) for name in given if name in applied}
        assert self._first is not None
        clipped = self._quietly(wanted, {**self._first[1], **feed})
        clipping = clipping_shown_by([given[name] for name in clipped], list(clipped.values()))
        self._habits.updating = replace(self._habits.updating, clipping=clipping)

    def _note_evaluation(self, session: Any, step: _Step, feed: dict[Any, Any]) -> None:
        uses_weights = any(variable.op in step.operations for variable in self._variables.values())
        fed = [np.asarray(value) for value in feed.values()]
        if session is self._session and uses_weights and fed:
            rates = [number_in(rate, feed) for output, rate, _ in self._dropouts if output.op in step.operations]
            is_dropping = any(rate > 0 for rate in rates)
            self._tracer.evaluated(max(fed, key=lambda array: (array.ndim, array.size)), is_dropping)


def _only_in_functions(has_new_loops: Callable[[Any], bool], graph: Any) -> bool:
    """Give a session's graph TensorFlow 1's loops. The new ones compute the same, but hide their cell in a function."""
    return bool(graph.building_function) and has_new_loops(graph)


def _reads(split: Any, variable: Any) -> bool:
    """Say whether the gates that are split have just had this bias added."""
    source = split.inputs[1].op
    if source.type != "BiasAdd":
        return False
    source = source.inputs[1].op
    while source.type in ("Enter", "RefEnter", "Identity", "ReadVariableOp"):
        source = source.inputs[0].op
    return source is variable.op
