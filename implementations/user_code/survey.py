"""Finding out by trial calls how code is called, and what its parameters are."""

import contextlib
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...cases.errors import quietly
from ..reference import evaluate
from .bench import BEFORE, Bench, Unclear
from .calls import Call
from .candidates import Candidates
from .code import Code
from .gates import candidate_biases, find_storage
from .hints import hint
from .matrices import cell_of
from .returned import with_returns
from .signature import declared_form
from .storage import canonical
from .trouble import not_a_cell, not_called
from .usage import Survey, Surveyed, Usage

_MAX_CALLS = 30_000
_MAX_SECONDS = 20  # without any fit; a worker that took 30 would be taken to hang
_CALLS_AFTER_A_FIT = 1_500  # where names tell nothing, the first way that runs may not be the one that was meant


class _Fit(NamedTuple):
    recurs: bool
    any_size: bool
    exact: bool
    bench: Bench


class _Search:
    def __init__(self, code: Code, asked: Survey) -> None:
        self.code, self.asked, self.candidates = code, asked, Candidates(code, asked)
        self.calls = 0
        self.unclear = ""  # why code that ran and recurred is no cell
        self.furthest = 0, ""  # the last instruction that a failing call came to, and what it raised there

    def trouble(self) -> str:
        if self.unclear:
            return not_a_cell(self.unclear)
        return not_called(self.code, self.asked, self.calls, self.furthest[1])

    def best(self) -> _Fit | None:
        best, limit, deadline = None, _MAX_CALLS, time.monotonic() + _MAX_SECONDS
        for bench, by_names in self.candidates:
            if best and best.recurs and bench.usage.library != best.bench.usage.library:
                break
            if (fit := self._fit(bench, by_names and not best)) and (best is None or fit[:3] > best[:3]):
                best = fit
                square = bench.problem.steps == bench.problem.batch  # then it runs with its axes either way
                if fit.exact or (by_names and fit.recurs and fit.any_size and not square):
                    break
                limit = min(limit, self.calls + _CALLS_AFTER_A_FIT) if fit.recurs else limit
            if self.calls > limit or (self.unclear and self.code.kind) or (not best and time.monotonic() > deadline):
                break
        return best

    def _fit(self, bench: Bench, need_not_recur: bool) -> _Fit | None:
        """Code that never feeds its state back is faulty, but only its names can tell that from a wrong guess."""
        self.calls += 1
        try:
            bench = self._built(bench)
            if (called := self._called(bench)) is None:
                return None
            recurs = called.recurs()
            if not (recurs or need_not_recur) or not all(map(called.heeds, _guessed(called.usage, self.asked.kinds))):
                return None
            return self._understood(called, recurs)
        except (Exception, SystemExit) as error:
            self._note(error, bench)
        return None

    def _built(self, bench: Bench) -> Bench:
        if not self.code.kind:
            return bench
        call = bench.call({}, BEFORE)

        def build_it(given: dict[str, object]) -> dict[str, object]:
            leading, keywords = call.arguments(call.first_step(given))
            call.holder.build(*leading, **keywords)
            return {}

        if not call.holder.parameters():
            self.code.forget()
            call.through(build_it)  # type: ignore[arg-type]
        return replace(bench, shapes={name: array.shape for name, array in call.holder.parameters().items()})

    def _called(self, bench: Bench) -> Bench | None:
        """With what it returns, and with h and c told apart."""
        try:
            lstm = cell_of(bench) == "lstm"
        except Unclear:
            lstm = len(bench.usage.states) == 2
        usage = with_returns(bench.call(bench.mild(bias=0.1), (1.0,) * bench.problem.steps), lstm)
        if usage is None or len(usage.states) > 1 + lstm:
            return None
        bench = replace(bench, usage=usage)
        if len(usage.states) < 2 or usage.roles.get("c0") == "c0" or not bench.has_states_crossed():
            return bench
        other = {"h0": "c0", "c0": "h0"}
        roles = {name: other.get(role, role) for name, role in usage.roles.items()}
        return replace(bench, usage=replace(usage, roles=roles, state=usage.state[::-1]))

    def _understood(self, bench: Bench, recurs: bool) -> _Fit | None:
        try:
            cell = cell_of(bench)
            if self.asked.cell[:3] not in ("", cell[:3]):
                raise Unclear(f"has the weights of a {cell}, not of a {self.asked.cell}. Drop --cell.")
            stored = find_storage(bench, cell, self.asked.form or declared_form(bench.usage.roles))
        except Unclear as reason:
            self.unclear = self.unclear or (str(reason) if recurs else "")
            # An instance can still run with its own weights.
            return _Fit(True, True, False, bench) if recurs and self.code.kind and not self.code.is_class else None
        if cell == "rnn-tanh":
            cell = self.asked.cell or ("rnn-relu" if bench.output(bench.mild(), (8.0,)).max() > 1.5 else cell)
        usage = replace(bench.usage, cell=cell, stored=stored, candidate_biases=candidate_biases(stored))
        bench = replace(bench, usage=usage)
        sizes = {"input": bench.inputs, "hidden": bench.hidden}
        if not self.code.kind and "input" not in self.asked.pins:
            sizes["input"] += 1
        state = len(usage.states) == 1 + (cell == "lstm")
        problem = self.candidates.problem(sizes, cell=cell, bias=usage.has_bias, state=state)
        # A JAX function runs on NumPy arrays too, but has gradients only on its own.
        for library in dict.fromkeys((*self._upgrades(bench), usage.library)):
            with contextlib.suppress(Exception):
                one = replace(usage, library=library)
                outputs = Call(self.code, one, problem, one.arrays(problem)).run()[0]
                expected = evaluate(problem)
                exact = all(np.allclose(array, expected[name], 0, 1e-3) for name, array in outputs.items())
                return _Fit(recurs, True, recurs and exact, replace(bench, usage=one))
        return _Fit(recurs, False, False, bench)

    def _upgrades(self, bench: Bench) -> list[str]:
        if bench.usage.library != "numpy" or "jax" not in sys.modules:
            return []
        call, returned = bench.call(bench.mild(), BEFORE), []
        call.through(lambda given: returned.append(call.once(call.first_step(given))) or {})  # type: ignore[func-returns-value]
        jax = sys.modules["jax"]
        return ["jax"] if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(returned)) else []

    def _note(self, error: BaseException, bench: Bench) -> None:
        self.candidates.learn_from(error, bench.usage)
        frame = error.__traceback__
        while frame and frame.tb_frame.f_code is not self.code.body:
            frame = frame.tb_next
        if frame and frame.tb_lasti > self.furthest[0]:
            text = " ".join(str(error).split())[:200]
            self.furthest = frame.tb_lasti, f"{type(error).__name__} in line {frame.tb_lineno}: {text}"


def _guessed(usage: Usage, told: Mapping[str, str]) -> list[str]:
    """The roles that only their effect can prove."""
    unnamed = [role for name, role in usage.roles.items() if name not in told and hint(name) not in (role, "state")]
    roles = [one for role in unnamed for one in (usage.state if role == "state" else (role,))]
    return [role for role in roles if role in ("h0", "c0", "lengths", "mask")]


def survey(code: Code, asked: Survey) -> Surveyed:
    search = _Search(code, asked)
    with quietly(), np.errstate(all="ignore"):
        fit = search.best()
    if fit is None:
        return Surveyed(None, search.trouble())
    bench, usage = fit.bench, fit.bench.usage
    untested = tuple(p.name for p in code.arguments if p.name not in (*usage.roles, *usage.constants))
    found = Surveyed(usage, "" if usage.stored else search.trouble(), untested=untested)
    if code.kind is None:
        return found
    found = replace(found, dtypes=code.kind.dtypes)
    if code.is_class:
        return found
    if code.kind(code.value).unbuilt_copy() is not None:
        return replace(found, sizes={"hidden": bench.hidden})
    weights = canonical(usage.stored, code.kind(code.value).parameters(), usage.cell) if usage.stored else None
    return replace(found, sizes={"input": bench.inputs, "hidden": bench.hidden}, weights=weights, is_built=True)
