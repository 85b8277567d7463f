"""Small training scripts of many kinds, with right ways to rewrite them, and with faults and the fix of each."""

from dataclasses import dataclass


def edited(text, edits):
    for old, new in edits:
        assert old in text, old
        text = text.replace(old, new)
    return text


CLASSIFIER = """\
import copy
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

stream = np.random.RandomState(3)
signals = torch.tensor(stream.normal(size=(96, 5, 2)), dtype=torch.float32)
kinds = (signals[:, 0, 0] + signals[:, -1, 1] > 0).long()
x, y, x_val, y_val = signals[:64], kinds[:64], signals[64:], kinds[64:]

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(2, 6, batch_first=True, bidirectional=True)
        self.drop = nn.Dropout(0.1)
        self.head = nn.Linear(12, 2)

    def forward(self, x):
        steps, (last, _) = self.rnn(x)
        return self.head(self.drop(torch.cat([last[0], last[1]], 1)))

model = Model()
optimizer = torch.optim.Adam(model.parameters(), 0.02)
loader = torch.utils.data.DataLoader(list(zip(x, y)), 16, shuffle=True)
for epoch in range(4):
    model.train()
    for k, (inputs, labels) in enumerate(loader):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
    model.eval()
    with torch.no_grad():
        score = F.cross_entropy(model(x_val), y_val).item()
"""
STEP = """\
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
"""
LOOP, SCORE = "for epoch in range(4):\n", "y_val).item()\n"
BY_INDEX = [
    ("    for k, (inputs, labels) in enumerate(loader):\n", "    for k in range(4):\n"),
    (
        "        optimizer.zero_grad()\n",
        "        inputs, labels = x[16 * k :][:16], y[16 * k :][:16]\n        optimizer.zero_grad()\n",
    ),
    ("    model.train()\n", "    model.train()\n    order = torch.randperm(64)\n    x, y = x[order], y[order]\n"),
]
IN_PAIRS = """\
        (F.cross_entropy(model(inputs), labels) / 2).backward()
        if k % 2:
            optimizer.step()
            optimizer.zero_grad()
"""
SCALED = """\
        optimizer.zero_grad()
        scaler.scale(F.cross_entropy(model(inputs), labels)).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        scaler.step(optimizer)
        scaler.update()
"""
WITH_SCALER = [(STEP, SCALED), (LOOP, 'scaler = torch.amp.GradScaler("cpu")\n' + LOOP)]
STOPPING = """\
    rises = rises + 1 if score >= best else 0
    if score < best:
        best, kept = score, copy.deepcopy(model.state_dict())
    if rises > 1:
        break
model.load_state_dict(kept)
"""
# Its validation labels are turned round, so its score gets worse from the first epoch on.
WITH_STOPPING = [(LOOP, "best, rises, y_val = 9, 0, 1 - y_val\nfor epoch in range(9):\n"), (SCORE, SCORE + STOPPING)]
AVERAGED = [
    (LOOP, "average = torch.optim.swa_utils.AveragedModel(model).eval()\n" + LOOP),
    ("        optimizer.step()\n", "        optimizer.step()\n        average.update_parameters(model)\n"),
    ("model(x_val)", "average(x_val)"),
]
CLOSURE = """\
        def evaluate():
            optimizer.zero_grad()
            loss = F.cross_entropy(model(inputs), labels)
            loss.backward()
            return loss
        optimizer.step(evaluate)
"""
WITH_LBFGS = [(STEP, CLOSURE), ("Adam(model.parameters(), 0.02)", "LBFGS(model.parameters(), 0.1, max_iter=2)")]
IN_HALF = [
    ("model = Model()", "torch.backends.mkldnn.enabled = False  # its LSTM needs a CPU with bfloat16\nmodel = Model()"),
    ("loss = F.cross", 'with torch.autocast("cpu", torch.bfloat16):\n            loss = F.cross'),
]
WITH_SGD = [("Adam(model.parameters(), 0.02)", "SGD(model.parameters(), 0.3)")]
BY_HAND = [("optimizer.step()", "for weight in model.parameters():\n            weight.data -= 0.3 * weight.grad")]

WRITER = """\
import torch
import torch.nn.functional as F
from torch import nn

letters = (torch.arange(4 * 41) * 7 // 3 % 11).view(4, 41).t()

class Writer(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.rnn, self.head = nn.Embedding(11, 5), nn.GRU(5, 5), nn.Linear(5, 11)
        self.head.weight = self.table.weight

    def forward(self, ids, state):
        steps, state = self.rnn(self.table(ids), state)
        return self.head(steps), state.detach()

writer = Writer()
optimizer = torch.optim.SGD(writer.parameters(), 0.5)
for epoch in range(2):
    state = None
    for start in range(0, 40, 8):
        scores, state = writer(letters[start : start + 8], state)
        optimizer.zero_grad()
        F.cross_entropy(scores.view(-1, 11), letters[start + 1 : start + 9].flatten()).backward()
        optimizer.step()
"""

COPIER = """\
import random
import torch
import torch.nn.functional as F
from torch import nn

words = torch.randint(1, 7, (24, 4), generator=torch.Generator().manual_seed(1))
table, encoder, decoder, head = nn.Embedding(7, 3), nn.GRU(3, 5, batch_first=True), nn.GRUCell(3, 5), nn.Linear(5, 7)
optimizers = [torch.optim.Adam(part.parameters(), 0.01) for part in (table, encoder, decoder, head)]
for batch in words.split(8) * 2:
    state, token, loss = encoder(table(batch))[1][0], 0 * batch[:, 0], 0
    for wanted in batch.t():
        state = decoder(table(token), state)
        scores = head(state)
        loss += F.cross_entropy(scores, wanted)
        token = wanted if random.random() < 0.8 else scores.argmax(1)
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
"""

BARE = """\
import torch

torch.manual_seed(5)
x = torch.randn(8, 4, 3)
w, u = torch.randn(3, 3, requires_grad=True), torch.randn(3, 3, requires_grad=True)
for _ in range(6):
    h = torch.zeros(8, 3)
    for step in x.unbind(1):
        h = torch.tanh(step @ w + 0.3 * h @ u)
    gradients = torch.autograd.grad((h - x[:, 0]).square().mean(), [w, u])
    for weight, gradient in zip((w, u), gradients):
        weight.data -= 0.1 * gradient
"""


def classifier(*edits):
    return edited(CLASSIFIER, [edit for some in edits for edit in some])


STAGED = [
    (
        "loss = F.cross_entropy(model(inputs), labels)",
        "leaf = (scores := model(inputs)).detach().requires_grad_()\n        loss = F.cross_entropy(leaf, labels)",
    ),
    ("loss.backward()\n", "loss.backward()\n        scores.backward(leaf.grad)\n"),
]
OVERFLOWING = [
    ('GradScaler("cpu")', 'GradScaler("cpu", 2.0**127, growth_factor=1.5, growth_interval=1)'),
    ("0.02)", "0.02, fused=True)"),
    ("scaler.scale(F", "scaler.scale(9 * F"),
]
# Each has an original and a port that trains alike.
RIGHT_LOOPS = {
    "indices for a loader": (CLASSIFIER, classifier(BY_INDEX)),
    "a further shuffle at the start": (
        CLASSIFIER,
        classifier(
            [
                (
                    "\nclass Model",
                    "\norder = np.random.permutation(64)\nx, y = x[order], y[order]\nclass Model",
                )
            ]
        ),
    ),
    "updates by hand": (classifier(WITH_SGD), classifier(WITH_SGD, BY_HAND)),
    "a backward pass in stages": (CLASSIFIER, classifier(STAGED)),
    "accumulation": (classifier([("16, shuffle", "32, shuffle")]), classifier([(STEP, IN_PAIRS)])),
    "a scaler": (
        classifier(
            [
                (
                    "        optimizer.step()",
                    "        nn.utils.clip_grad_norm_(model.parameters(), 0.1)\n        optimizer.step()",
                )
            ]
        ),
        classifier(WITH_SCALER),
    ),
    "steps that a scaler skips": (classifier(WITH_SCALER, OVERFLOWING),) * 2,
    "LBFGS": (classifier(WITH_LBFGS),) * 2,
    "autocast": (classifier(IN_HALF),) * 2,
    "early stopping": (classifier(WITH_STOPPING), classifier(BY_INDEX, WITH_STOPPING)),
    "an average": (classifier(AVERAGED),) * 2,
    "no validation": (CLASSIFIER, CLASSIFIER.partition("    model.eval()")[0]),
    "initial values after a look": (
        CLASSIFIER,
        classifier([("optimizer = ", "model(x[:3])\nmodel.head.reset_parameters()\noptimizer = ")]),
    ),
    "a carried state": (WRITER, WRITER),
    "a call for each token": (
        COPIER,
        edited(
            COPIER,
            [
                (
                    "for part in (table, encoder, decoder, head)",
                    "for part in [nn.ModuleList([head, decoder, encoder, table])]",
                )
            ],
        ),
    ),
    "no modules": (BARE, BARE),
}


@dataclass(frozen=True)
class Fault:
    cause: str
    original: str
    mistake: tuple[str, str]  # the edit that makes the port
    advice: str  # words of the fix that is printed
    fix: tuple[str, str] | None = None  # the edit that follows that advice, if it is not the reverse of the mistake
    parts_at: int | None = None

    @property
    def port(self):
        return edited(self.original, [self.mistake])

    @property
    def fixed_port(self):
        return edited(self.port, [self.fix or self.mistake[::-1]])


LOOP_FAULTS = {
    "unshifted labels": Fault(
        "different-data", WRITER, ("[start + 1 : start + 9]", "[start : start + 8][:]"), "one step later", parts_at=1
    ),
    "labels shuffled apart": Fault(
        "different-data", classifier(BY_INDEX), ("y[order]", "y[torch.randperm(64)]"), "in step", parts_at=1
    ),
    "validation scaled otherwise": Fault(
        "different-data", CLASSIFIER, ("model(x_val)", "model(x_val / 8)"), "validation examples"
    ),
    "validation with dropout": Fault("training-mode", CLASSIFIER, ("    model.eval()\n", "    pass\n"), "model.eval()"),
    "a lost tie": Fault(
        "weights-untied", WRITER, ("self.head.weight = self.table.weight", "pass"), "head.weight = table.weight"
    ),
    "no teacher forcing": Fault("teacher-forcing", COPIER, ("< 0.8", "< 0.0"), "feed the label", parts_at=1),
    "a state that is not carried": Fault(
        "initial-state-ignored", WRITER, ("8], state)", "8], None)"), "hand the detached state on", parts_at=2
    ),
    "a state that is not reset": Fault(
        "state-leaks-between-calls",
        WRITER,
        ("for epoch in range(2):\n    state = None\n", "state = None\nfor epoch in range(2):\n"),
        "at each epoch",
        ("(2):\n", "(2):\n    state = torch.zeros(1, 4, 5)\n"),
        6,
    ),
    "gradients cleared within an update": Fault(
        "gradients-accumulate",
        classifier([(STEP, IN_PAIRS)]),
        ("        (F.cross", "        model.zero_grad()\n        (F.cross"),
        "only after each step",
        parts_at=1,
    ),
    "gradients cleared once an epoch": Fault(
        "gradients-accumulate",
        CLASSIFIER,
        ("        optimizer.zero_grad()\n", "        k or optimizer.zero_grad()\n"),
        "after each step",
        ("optimizer.step()", "optimizer.step(); optimizer.zero_grad()"),
        2,
    ),
    "clipping before unscale_": Fault(
        "gradient-clipping",
        classifier(WITH_SGD, WITH_SCALER),
        ("scaler.unscale_(optimizer)", "pass"),
        "scaler.unscale_(optimizer)",
        parts_at=1,
    ),
    "the last step of both directions": Fault(
        "reverse-last-step",
        CLASSIFIER,
        ("torch.cat([last[0], last[1]], 1)", "steps[:, -1]"),
        "out[:, 0, H:]",
        ("steps[:, -1]", "torch.cat([steps[:, -1, :6], steps[:, 0, 6:]], 1)"),
        1,
    ),
    "a loss that changes late": Fault(
        "loss-formula",
        CLASSIFIER,
        ("(inputs), labels)", "(inputs), labels, label_smoothing=0.1 * (epoch > 2))"),
        "A's loss",
        parts_at=13,
    ),
    "a layer that is frozen late": Fault(
        "not-trained",
        CLASSIFIER,
        ("model.train()", "model.train().head.requires_grad_(epoch < 2)"),
        "requires_grad",
        parts_at=9,
    ),
    "a longer step by hand": Fault(
        "optimizer-settings",
        classifier(WITH_SGD, BY_HAND),
        ("0.3 * weight", "0.33 * weight"),
        "compare the rate",
        parts_at=1,
    ),
    "more patience": Fault("early-stopping", classifier(WITH_STOPPING), ("rises > 1", "rises > 2"), "patience"),
    "the best weights not restored": Fault(
        "kept-weights", classifier(WITH_STOPPING), ("model.load_state_dict(kept)", "pass"), "restore"
    ),
    "the average not validated": Fault(
        "kept-weights", classifier(AVERAGED), ("average(x_val)", "model(x_val)"), "average"
    ),
}

SESSION = """\
import os
os.environ["TF_USE_LEGACY_KERAS"] = "1"
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
stream = np.random.RandomState(0)
ids, counts = stream.randint(1, 9, (48, 6)), stream.randint(2, 7, 48)
wanted = ids[:, 0] % 3
x, lengths, y = (tf.placeholder(tf.int32, shape) for shape in ([None, 6], [None], [None]))
keep = tf.placeholder(tf.float32, [])
embedded = tf.nn.dropout(tf.nn.embedding_lookup(tf.get_variable("table", [9, 4]), x), keep_prob=keep)
_, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(5), embedded, lengths, dtype=tf.float32)
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=tf.layers.dense(state, 3)))
optimizer = tf.train.MomentumOptimizer(0.1, 0.9)
gradients, variables = zip(*optimizer.compute_gradients(loss))
step = optimizer.apply_gradients(zip(tf.clip_by_global_norm(gradients, 50.0)[0], variables))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for rows in np.split(np.arange(48), 4) * 2:
        session.run(step, {x: ids[rows], lengths: counts[rows], y: wanted[rows], keep: 0.75})
"""

JITTED = """\
import jax
import numpy as np
import optax
from flax import linen

x = np.random.default_rng(0).normal(size=(32, 5, 2)).astype("float32")
y = x[:, 0, :1]

class Model(linen.Module):
    @linen.compact
    def __call__(self, x):
        return linen.Dense(1)(linen.RNN(linen.LSTMCell(4))(x)[:, -1])

weights = Model().init(jax.random.key(1), x)
optimizer = optax.adam(0.01)
state = optimizer.init(weights)

@jax.jit
def step(weights, state, x, y):
    loss, gradients = jax.value_and_grad(lambda weights: ((Model().apply(weights, x) - y) ** 2).mean())(weights)
    changes, state = optimizer.update(gradients, state)
    return optax.apply_updates(weights, changes), state

for rows in np.split(np.arange(32), 4) * 2:
    weights, state = step(weights, state, x[rows], y[rows])
"""

FIT = """\
import keras
import numpy as np

x = np.random.RandomState(0).normal(size=(48, 4, 2)).astype("float32")
y = x[:, 0, :1]

class Penalised(keras.layers.Layer):
    def call(self, steps):
        self.add_loss(0.1 * keras.ops.mean(steps**2))
        return steps

model = keras.Sequential([keras.Input((4, 2)), keras.layers.GRU(3), Penalised(), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.05, use_ema=True), "mse")
stop = keras.callbacks.EarlyStopping(patience=1)
model.fit(x, y, 16, epochs=9, validation_data=(x, -9 * y), callbacks=[stop], verbose=0)
"""
