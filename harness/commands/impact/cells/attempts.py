"""The ways in which the model is trained and served: with A, with B, and with B after each fix."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

from .....reports.impact.cells import Fix, Scenario
from ....examining.examination import Progress
from .jobs import layer_of, together
from .plan import Plan
from .repairs import repaired
from .roles import Roles, trains
from .training import Trained, serve, train


@dataclass(frozen=True)
class Attempt:
    scenario: Scenario
    trained_on: str
    served_with: str
    fixes: list[str]
    model: Trained

    @property
    def name(self) -> str:
        alone = self.scenario != "served" and self.trained_on == self.served_with
        name = self.served_with if alone else f"trained on {self.trained_on}, served with {self.served_with}"
        return f"{name}, {' and '.join(self.fixes)} fixed" if self.fixes else name


def attempt_all(plan: Plan, roles: Roles, fixes: list[Fix], progress: Progress) -> list[Attempt]:
    """A cause that each side has in its own way, such as two gate orders, is fixed in one step."""
    a, b, trainer = roles.a, roles.b, roles.trainer
    cell, causes = plan.classifier.shape.cell, [fix.cause for fix in fixes if fix.applied]
    order = list(dict.fromkeys(cause.id for cause in causes))
    ids = [order[:count] for count in range(len(order) + 1)]
    versions = [layer_of(b)]
    versions += [repaired(a, b, [c for c in causes if c.id in some], roles.shared, cell) for some in ids[1:]]
    trainable = [layer_of(trainer), *(versions if trains(b, cell) else ())]
    tick = _ticker(progress, len(trainable) * len(plan.batches))
    baseline, *retrained = together([train(plan, layer, tick) for layer in trainable])
    progress("serving", 0, 0)
    served = together([serve(plan, layer, baseline.parameters) for layer in versions])
    if trainer is not a:
        baseline = replace(baseline, logits=together([serve(plan, layer_of(a), baseline.parameters)])[0].logits)
    attempts = [Attempt("retrained", b.label, b.label, *pair) for pair in zip(ids, retrained)]
    attempts += [Attempt("served", trainer.label, b.label, *pair) for pair in zip(ids, served)]
    return [Attempt("baseline", trainer.label, a.label, [], baseline), *sorted(attempts, key=lambda t: len(t.fixes))]


def _ticker(progress: Progress, total: int) -> Callable[[], None]:
    done = itertools.count(1)
    return lambda: progress("training", next(done), total)
