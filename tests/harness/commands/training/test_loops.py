"""Scripts of many kinds, which really train."""

import ast
import json
import os
from pathlib import Path

import pytest
import tomli
from training_loops import CLASSIFIER, FIT, JITTED, LOOP_FAULTS, RIGHT_LOOPS, SESSION, WITH_STOPPING, classifier, edited

from rnnparity import compare_training

ROOT = Path(__file__).parents[4]
LONG = [("size=(96,", "size=(3232,"), (":64]", ":3200]"), ("[64:", "[3200:")]


def causes(result):
    assert not any(stage.unexplained for stage in result.stages), str(result)
    return [cause.id for cause in result.causes]


@pytest.mark.parametrize("name", RIGHT_LOOPS)
def test_a_right_port_passes(trained, name):
    result = trained(*RIGHT_LOOPS[name])
    assert result.verdict == "equivalent", str(result)
    assert result.ran_to_the_end and result.updates >= 6 and result.smallest_seen


@pytest.mark.parametrize("name", LOOP_FAULTS)
def test_a_fault_is_named_and_its_fix_makes_the_pair_agree(trained, name):
    fault = LOOP_FAULTS[name]
    result = trained(fault.original, fault.port)
    assert (result.verdict, causes(result), result.parts_at) == ("different", [fault.cause], fault.parts_at), str(
        result
    )
    assert fault.advice in result.causes[0].fix
    assert not result.causes[0].origin  # which would speak of Keras
    assert trained(fault.original, fault.fixed_port)


def test_an_allowed_cause_does_not_hide_a_late_fault(trained):
    port = edited(LOOP_FAULTS["a loss that changes late"].port, [("shuffle=True", "shuffle=False")])
    result = trained(CLASSIFIER, port, allow=["batching"])
    assert (causes(result), [cause.id for cause in result.allowed]) == (["loss-formula"], ["batching"])


def test_long_epochs_are_cut_so_that_the_last_is_reached(trained):
    late = LOOP_FAULTS["a loss that changes late"].mistake
    result = trained(classifier(LONG), classifier(LONG, [late]))
    assert (causes(result), result.updates, result.parts_at, result.short_epochs) == (["loss-formula"], 38, 37, 4)


def test_steps_says_how_much_runs(trained):
    late = classifier([LOOP_FAULTS["a loss that changes late"].mistake])
    few = trained(CLASSIFIER, late, steps=7)
    assert few and (few.updates, few.ran_to_the_end) == (7, False) and "--steps all" in str(few)
    assert trained(CLASSIFIER, late, steps="all").parts_at == 13


def test_a_script_that_counts_on_whole_epochs_gets_them(trained):
    counting = classifier(
        LONG, [("    model.eval()\n", "    assert k == 199\n    model.eval()\n"), ("range(4)", "range(1)")]
    )
    result = trained(counting, counting)
    assert result and (result.updates, result.short_epochs) == (200, 0)


def test_a_schedule_beyond_the_run_is_a_question(trained):
    scheduled = [("for epoch", "schedule = torch.optim.lr_scheduler.StepLR(optimizer, 10)\nfor epoch")]
    scheduled.append(("optimizer.step()", "optimizer.step(); schedule.step()"))
    result = trained(classifier(scheduled), CLASSIFIER, steps=5)
    assert result.verdict == "inconclusive" and "--steps 12" in str(result)
    assert causes(trained(classifier(scheduled), CLASSIFIER, steps=12)) == ["optimizer-settings"]


def test_a_script_that_disagrees_with_itself_blames_nobody(trained):
    noisy = classifier([("model(inputs)", "model(inputs + 0.3 * __import__('random').SystemRandom().random())")])
    assert trained(noisy, noisy).verdict == "inconclusive"
    noisy = classifier([("self.drop(torch", "__import__('random').SystemRandom().random() * (torch")])
    result = trained(noisy, noisy)
    assert result.verdict == "inconclusive" and "second run of itself" in str(result), str(result)
    assert "gives other outputs each time" in str(result)


def test_a_run_that_could_not_see_a_fault_does_not_pass(trained):
    blind = classifier([("torch.cat([last", "0 * torch.cat([last")])
    result = trained(blind, blind)
    assert result.verdict == "inconclusive" and "would not have been seen" in str(result)


def test_batches_that_are_drawn_otherwise_are_a_question(trained):
    def drawn(rows):
        return classifier([("optimizer.zero_grad()", f"r = {rows}; inputs, labels = x[r], y[r]; model.zero_grad()")])

    sides = drawn("np.random.randint(0, 64, 16)"), drawn("torch.randint(64, (16,))")
    result = trained(*sides)
    assert result.verdict == "inconclusive" and "--allow batching" in str(result)
    assert trained(*sides, allow=["batching"])


@pytest.mark.parametrize(
    ("change", "said"),
    [("x[::3].flip(1)", "at other places in 34% of the examples"), ("x[::3] * 2", "other values in 34% of")],
)
def test_a_change_to_some_of_the_examples_is_named(trained, change, said):
    result = trained(CLASSIFIER, classifier([("\nclass ", f"x[::3] = {change}\nclass ")]), steps=4)
    assert causes(result) == ["different-data"] and said in result.causes[0].summary


def test_an_absolute_error_is_not_taken_for_a_broadcast(trained):
    far = "(model(inputs)[:, 0], 9.0 + labels)"
    squared, absolute = (
        classifier([("cross_entropy(model(inputs), labels)", name + far)]) for name in ("mse_loss", "l1_loss")
    )
    assert causes(trained(squared, absolute, steps=2)) == ["loss-formula"]


def test_a_vocabulary_from_a_set_is_the_same_in_both_processes():
    lookup = "order = [int(word) for word in set(map(str, range(64)))]\nx, y = x[order], y[order]\nclass "
    Path("a.py").write_text(classifier([("class ", lookup)]))
    assert compare_training("a.py", "a.py", steps=2)


def test_two_checkouts_keep_their_own_modules(folder):
    for name, rate in (("old", 0.02), ("new", 0.04)):
        (folder / name).mkdir()
        (folder / name / "settings.py").write_text(f"RATE = {rate}")
        (folder / name / "train.py").write_text("from settings import RATE\n" + classifier([("0.02", "RATE")]))
    assert "set lr=0.02" in str(compare_training("old/train.py", "new/train.py"))


def test_a_notebook_and_a_script_in_a_package(folder):
    (folder / "project").mkdir()
    (folder / "project/__init__.py").write_text("RATE = 0.02")
    (folder / "project/train.py").write_text("from . import RATE\n" + classifier([("0.02", "RATE")]))
    first, rest = classifier([("0.02", "float(open('rate').read())")]).split("\nclass ")
    texts = [
        "%load_ext autoreload\n!pip install nothing\n!echo 0.02 > rate",
        first,
        "%%time\nclass " + rest,
        "%%html\n<b>",
    ]
    cells = [{"cell_type": "code", "source": text.splitlines(keepends=True)} for text in texts]
    (folder / "Training run.ipynb").write_text(
        json.dumps({"cells": [{"cell_type": "markdown", "source": "# A"}, *cells]})
    )
    assert compare_training("python -m project.train", "Training run.ipynb")
    assert not (folder / "rate").exists()


def test_keras_with_its_callbacks_a_loss_of_a_layer_and_an_average(trained):
    result = trained(FIT, FIT)
    assert result and result.updates < 27, str(result)
    port = edited(FIT, [("use_ema=True", "use_ema=False"), ("0.1 * keras", "0.2 * keras")])
    assert set(causes(trained(FIT, port))) == {"loss-formula", "kept-weights"}


def test_jitted_jax(trained):
    assert trained(JITTED, JITTED)
    port = edited(JITTED, [(".mean()", ".sum()"), ("adam(0.01)", "adam(0.01, b1=0.8)")])
    assert causes(trained(JITTED, port)) == ["loss-reduction", "optimizer-settings"]


def sessions(tmp_path, **options):
    (tmp_path / "a.py").write_text(SESSION)
    faults = [("embedded, lengths,", "embedded,"), ("50.0", "40.0"), ("0.75", "0.5")]
    (tmp_path / "b.py").write_text(edited(SESSION, faults))
    right = compare_training("a.py", "a.py", **options)
    assert right, str(right)
    wrong = compare_training("a.py", "b.py", **options)
    assert causes(wrong) == ["lengths-ignored", "dropout", "gradient-clipping"], str(wrong)
    return right


def test_sessions(tmp_path):
    assert sessions(tmp_path).updates == 8


@pytest.mark.tf1
def test_one_script_before_and_after_an_upgrade_from_tensorflow_1(tmp_path):
    old, new = sessions(tmp_path, python={"a": os.environ["RNNPARITY_TF1"]}).sides
    assert (old.versions["python"][:3], old.versions["tensorflow"][:4]) == ("3.7", "1.15")
    assert new.versions["tensorflow"].startswith("2.")


def test_what_runs_in_a_script_s_interpreter_is_python_3_7():
    patterns = tomli.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    paths = []
    for pattern in patterns:
        before, _, rest = pattern.partition("{")
        names, _, after = rest.partition("}")
        paths += [path for name in names.split(",") for path in ROOT.glob(before + name + after)]
    assert len(paths) > 20
    for path in paths:
        ast.parse(path.read_text(), feature_version=(3, 7))


def test_another_best_epoch_is_no_cause_where_the_model_is_faulty(trained):
    original = classifier(WITH_STOPPING)
    port = edited(
        original, [("torch.cat([last[0], last[1]], 1)", "steps[:, -1]"), ("model.load_state_dict(kept)", "pass")]
    )
    result = trained(original, port)
    assert "reverse-last-step" in causes(result) and "kept-weights" not in causes(result), str(result)
    assert "which update's weights are kept" in str(result)
    assert "kept-weights" in causes(trained(original, port, allow=["reverse-last-step"]))


@pytest.mark.parametrize(
    ("loss", "kind"),
    [
        ("cross_entropy({}, labels)", "softmax(-1)"),
        ("binary_cross_entropy_with_logits({}, F.one_hot(labels, 2).float())", "sigmoid()"),
    ],
)
def test_an_activation_between_the_model_and_its_loss_is_laid_to_the_script_that_has_it(trained, loss, kind):
    right, twice = (
        classifier([("cross_entropy(model(inputs), labels)", loss.format(outputs))])
        for outputs in ("model(inputs)", f"model(inputs).{kind}")
    )
    (in_b,), (in_a,) = trained(right, twice, steps=2).causes, trained(twice, right, steps=2).causes
    assert (in_b.id, in_a.id) == ("activation-twice", "activation-twice")
    assert in_b.fix.startswith("give the loss the logits") and "b.py, line" in in_b.fix
    assert in_a.fix.startswith("A is the one to change (a.py")
