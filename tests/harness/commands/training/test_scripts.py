"""Pairs of training scripts, against the real frameworks."""

from dataclasses import replace

import pytest
from training_loops import LOOP_FAULTS
from training_pairs import FAULTS, random_pair
from training_scripts import Recipe

from rnnparity import UsageError, assert_trains_alike, compare_training
from rnnparity.implementations.conventions.catalogue import GROUPS

KERAS, TORCH = Recipe("fit"), Recipe("loader", logits=True)
WIDER = [("nn.Linear(12,", "nn.Linear(24,"), ("nn.LSTM(10, 12,", "nn.LSTM(10, 24,")]
STEP = "        loss.backward()\n        optimizer.step()\n"


def named(result):
    assert not any(stage.unexplained for stage in result.stages), str(result)
    return [cause.id for cause in result.causes]


def test_every_cause_of_training_has_a_planted_fault():
    planted = {cause for cause, _, _ in FAULTS} | {fault.cause for fault in LOOP_FAULTS.values()}
    assert planted >= {convention.id for convention in GROUPS["training"]}


@pytest.mark.parametrize("fault", range(len(FAULTS)))
def test_a_planted_fault_is_named_alone(pair, fault):
    cause, fits, change = FAULTS[fault]
    pairs = (random_pair(seed, 0) for seed in range(1000 + fault, 2000))
    original, port, _ = next(one for one in pairs if fits(one[1]))
    result = compare_training(*pair(original, change(port)))
    assert (result.verdict, named(result)) == ("different", [cause]), str(result)


@pytest.mark.parametrize("seed", range(2000, 2012))
def test_a_right_port_passes_every_stage(pair, seed):
    result = assert_trains_alike(*pair(*random_pair(seed, 0)[:2]))
    assert [stage.verdict for stage in result.stages] == ["equivalent"] * 9


def test_faults_come_before_defaults_and_name_the_port_s_tensors_and_lines(pair, folder):
    port = replace(TORCH, mistakes=frozenset({"both biases", "no forget bias", "never zeroed", "axes swapped"}))
    result = compare_training(*pair(KERAS, port))
    assert named(result) == ["axes-swapped", "gradients-accumulate", "two-biases", "initial-values"]
    assert result.faults == ["axes-swapped", "gradients-accumulate"]
    lines = (folder / "port.py").read_text().splitlines()
    number = next(k for k, line in enumerate(lines, 1) if "nn.LSTM" in line)
    assert "batch_first=True" in result.causes[0].fix and f"port.py, line {number}" in result.causes[0].fix
    assert "rnn.bias_hh_l0" in result.causes[2].fix
    # The fault of the forward stage does not keep the later ones from being compared.
    assert not any(stage.not_compared for stage in result.stages)
    assert not (folder / "model.pt").exists() and not (folder / "model.keras").exists()


def test_an_allowed_cause_excuses_only_itself(pair):
    sides = pair(TORCH, replace(TORCH, shuffle=False, reduction="sum"))
    result = compare_training(*sides, allow=["batching"])
    assert (named(result), [cause.id for cause in result.allowed]) == (["loss-reduction"], ["batching"])
    assert result.causes[0].value == pytest.approx(TORCH.batch)
    assert compare_training(*sides, allow=["batching", "loss-reduction"])


def test_models_that_cannot_be_paired_are_listed_and_never_pass(pair):
    result = compare_training(*pair(TORCH, TORCH, WIDER))
    assert result.verdict == "inconclusive"
    assert any("lstm 10→12" in line and "lstm 10→24" in line for line in result.layers)
    compared = [stage.name for stage in result.stages if stage.verdict == "equivalent"]
    assert compared == ["data", "noise", "loss", "validation"]


def test_faults_are_still_named_in_models_that_cannot_be_paired(pair):
    faulty = replace(TORCH, reduction="sum", mistakes=frozenset({"axes swapped"}))
    assert named(compare_training(*pair(TORCH, faulty, WIDER))) == ["axes-swapped", "loss-reduction"]


IN_HALVES = [
    ("TensorDataset(*arrays), 16,", "TensorDataset(*arrays), 8,"),
    ("for xb, yb, sb, y2b, nb in loader:", "for k, (xb, yb, sb, y2b, nb) in enumerate(loader):"),
    ("        optimizer.zero_grad()\n", ""),
    (
        STEP,
        "        (loss / 2).backward()\n        if k % 2:\n            optimizer.step(); optimizer.zero_grad()\n",
    ),
]
HALF_RATES = [
    (
        "net.parameters(), lr",
        '[{"params": [p], "lr": 0.025 if "rnn.bias" in n else 0.05} for n, p in net.named_parameters()], lr',
    )
]
OWN_STEP = """class Own(keras.Model):
    def train_step(self, data):
        with tf.GradientTape() as tape:
            value = self.compute_loss(y=data[1], y_pred=self(data[0], training=True))
        self.optimizer.apply_gradients(zip(tape.gradient(value, self.trainable_weights), self.trainable_weights))
        return {"loss": value}
model = Own("""
ON_BATCH = """for epoch in range(3):
    for rows in np.split(np.random.permutation(96), 6):
        model.train_on_batch(x[rows], y[rows])
print("""
L2_IN_KERAS = [("activation='softmax')", "activation='softmax', kernel_regularizer=keras.regularizers.L2(0.01))")]
L2_IN_TORCH = [("        loss.backward()", "        (loss + 0.01 * net.head.weight.square().sum()).backward()")]
PADDED_BY_BATCH = [
    ("        optimizer.zero_grad()", "        xb = xb[:, : nb.max()]\n        optimizer.zero_grad()"),
    ("16, True)", "3, True)"),
]
WRITTEN_CELL = [
    ("nn.RNNCell(10, 12)", "nn.ModuleDict({'ih': nn.Linear(10, 12), 'weight_hh': nn.Linear(12, 12, bias=False)})"),
    ("state = None", "state = x.new_zeros(len(x), 12)"),
    ("self.rnn(step, state)", "(self.rnn['ih'](step) + self.rnn['weight_hh'](state)).tanh()"),
]
MASKED = {"masked": True, "lengths_given": True}
# Each has two recipes, the edits of the port and of the original, and the causes.
WRITTEN = {
    "forward called directly": (KERAS, TORCH, [("out = net(xb)", "out = net.forward(xb)")], [], []),
    "last step taken in the loop": (
        KERAS,
        TORCH,
        [("        h = torch.cat([h[:, -1, :12], h[:, 0, 12:]], -1)\n", ""), ("out = net(xb)", "out = net(xb)[:, -1]")],
        [],
        [],
    ),
    "a cell written out": (
        replace(KERAS, cell="SimpleRNN"),
        replace(TORCH, cell="SimpleRNN", cell_loop=True),
        WRITTEN_CELL,
        [],
        [],
    ),
    "two half batches": (KERAS, TORCH, IN_HALVES, [], []),
    "two half batches, not averaged": (KERAS, TORCH, [*IN_HALVES, ("(loss / 2)", "loss")], [], ["loss-reduction"]),
    "two biases at half the rate": (KERAS, replace(TORCH, mistakes=frozenset({"both biases"})), HALF_RATES, [], []),
    "a train_step of its own": (replace(KERAS, style="dataset"), TORCH, [], [("model = keras.Model(", OWN_STEP)], []),
    "train_on_batch": (
        KERAS,
        TORCH,
        [],
        [("model.fit(x, y, batch_size=16, shuffle=True, epochs=3, callbacks=[]", ON_BATCH)],
        [],
    ),
    "the same penalty": (KERAS, TORCH, L2_IN_TORCH, L2_IN_KERAS, []),
    "no penalty": (KERAS, TORCH, [], L2_IN_KERAS, ["loss-formula"]),
    "a penalty under a tape": (
        replace(KERAS, style="tape"),
        TORCH,
        L2_IN_TORCH,
        [*L2_IN_KERAS, ("value = loss(labels, out)", "value = loss(labels, out) + sum(model.losses)")],
        [],
    ),
    "class weights": (KERAS, TORCH, [], [("callbacks=[]", "class_weight={0: 3.0}")], ["loss-formula"]),
    "a validation split": (KERAS, TORCH, [], [("callbacks=[]", "validation_split=0.25")], ["different-data"]),
    "padded by batch": (replace(KERAS, batch=3, **MASKED), replace(TORCH, **MASKED), PADDED_BY_BATCH, [], []),
    "a new optimizer each epoch": (
        TORCH,
        TORCH,
        [("    net.train()\n", "    net.train()\n    optimizer = torch.optim.SGD(net.parameters(), 0.05, 0.9)\n")],
        [],
        ["optimizer-settings"],
    ),
    "weights clamped": (
        TORCH,
        TORCH,
        [(STEP, f"{STEP}        net.head.weight.data.clamp_(-3, 3)\n")],
        [],
        ["optimizer-settings"],
    ),
    "cleared too late": (
        TORCH,
        TORCH,
        [("loss.backward()", "loss.backward(); net.head.zero_grad()")],
        [],
        ["not-trained"],
    ),
    "a large epsilon": (
        replace(KERAS, optimizer="Adam"),
        replace(TORCH, optimizer="Adam"),
        [("betas=", "eps=1e-3, betas=")],
        [],
        ["optimizer-settings"],
    ),
    "dropout in inference": (
        replace(TORCH, dropout=0.2),
        replace(TORCH, dropout=0.2),
        [("self.drop(h)", "F.dropout(h, 0.2)")],
        [],
        ["training-mode"],
    ),
    "recurrent dropout": (KERAS, TORCH, [], [("LSTM(12,", "LSTM(12, recurrent_dropout=0.2,")], ["dropout"]),
    "no bias": (KERAS, TORCH, [("nn.Linear(12, 4)", "nn.Linear(12, 4, bias=False)")], [], ["not-trained"]),
    "not packed": (
        replace(KERAS, **MASKED),
        replace(TORCH, mistakes=frozenset({"not packed"}), **MASKED),
        [],
        [],
        ["lengths-ignored"],
    ),
    "reset before": (
        replace(KERAS, cell="GRU"),
        replace(TORCH, cell="GRU"),
        [],
        [("GRU(12,", "GRU(12, reset_after=False,")],
        ["gru-reset-placement", "two-biases"],
    ),
}


@pytest.mark.parametrize("case", WRITTEN)
def test_scripts_as_people_write_them(pair, case):
    *written, causes = WRITTEN[case]
    result = compare_training(*pair(*written))
    assert (result.verdict, named(result)) == ("different" if causes else "equivalent", causes), str(result)


def test_lightning(pair):
    original = replace(KERAS, schedule="steps", clip=("global", 1.0), dropout=0.2)
    port = replace(original, style="lightning")
    assert_trains_alike(*pair(original, port))
    result = compare_training(
        *pair(original, replace(port, clip=("global", 2.0), mistakes=frozenset({"axes swapped"})))
    )
    assert named(result) == ["axes-swapped", "gradient-clipping"]


def test_a_script_is_given_its_arguments(pair):
    edits = [("lr=0.05", "lr=float(__import__('sys').argv[2])")]
    original, port = pair(TORCH, TORCH, edits)
    result = compare_training(original, f"{port} --lr 0.1")
    assert named(result) == ["optimizer-settings"] and "lr=0.05" in result.causes[0].fix


def test_a_loop_without_a_step_is_refused(pair):
    with pytest.raises(UsageError, match=r"port\.py .*never"):
        compare_training(*pair(TORCH, TORCH, [("        optimizer.step()\n", "")]))


def test_a_script_that_raises_after_its_first_updates_is_an_error(pair):
    edits = [("    net.train()\n", "    net.train()\n    assert epoch < 1, 'no validation data'\n")]
    result = compare_training(*pair(TORCH, TORCH, edits))
    assert result.verdict == "error"
    assert "port.py raised AssertionError: no validation data (port.py, line" in result.error
    assert "after update 6" in result.error


@pytest.mark.parametrize("style", ["fit", "tape"])
def test_keras_squares_each_occurrence_of_an_id_and_the_report_says_so(pair, style):
    recipe = Recipe(style, front="embedding", optimizer="Adam", rate=0.002, task="number")
    result = assert_trains_alike(*pair(recipe, replace(recipe, style="loader")), steps=3)
    assert "squares the gradient of each occurrence" in " ".join(str(result).split())


def test_that_is_a_cause_where_it_moves_the_embedding_much_further_and_the_fix_works(pair):
    recipe = Recipe("tape", front="embedding", optimizer="Adam", rate=0.002, task="number")
    few_ids = [('data["x"], data["y"],', 'data["x"] % 2, data["y"] * 0 + 9,')]
    result = compare_training(*pair(recipe, replace(recipe, style="loader"), few_ids, few_ids), steps=3)
    assert named(result) == ["optimizer-settings"] and "tf.convert_to_tensor" in result.causes[0].fix
    dense = [("zip(gradients,", "zip(map(tf.convert_to_tensor, gradients),")]
    assert_trains_alike(*pair(recipe, replace(recipe, style="loader"), few_ids, few_ids + dense), steps=3)


def test_the_lag_of_keras_s_momentum_is_no_cause_and_hides_no_other_momentum(pair):
    original = replace(KERAS, schedule="steps")
    port = replace(original, style="loader")
    assert "keeps the old rate" in " ".join(str(assert_trains_alike(*pair(original, port))).split())
    late = [("    scheduler.step()", "    scheduler.step(); optimizer.param_groups[0]['dampening'] = 0.9")]
    assert named(compare_training(*pair(original, port, late))) == ["optimizer-settings"]
