"""Training scripts written from a recipe: in Keras with `fit` or a `GradientTape`, and in torch."""

import textwrap
from dataclasses import dataclass

import numpy as np

STEPS, WORDS, FEATURES, WIDTH, HIDDEN, CLASSES, STATIC = 7, 30, 5, 10, 12, 4, 3


@dataclass(frozen=True)
class Recipe:
    style: str = "fit"  # fit, dataset or tape in Keras; loader, indices or lightning in torch
    # The model.
    front: str = "embedding"  # conv, or none
    norm: str = ""  # batch or layer
    epsilon: float = 1e-3
    momentum: float = 0.01
    cell: str = "LSTM"
    bidirectional: bool = False
    layers: int = 1
    masked: bool = False
    static: bool = False  # a second input, beside the sequence
    task: str = "classes"  # binary, number or tags
    second_weight: float = 0.0  # of the loss of a second output
    dropout: float = 0.0
    dropout_before: bool = False  # the recurrent layer, and not after it
    # The training.
    optimizer: str = "SGD"
    rate: float = 0.05
    beta: float = 0.9
    decay: float = 0.0
    schedule: str = ""  # cosine, by update; or steps, by epoch
    clip: tuple[str, float] | None = None
    batch: int = 16
    shuffle: bool = True
    epochs: int = 3
    smoothing: float = 0.0
    reduction: str = "mean"
    # Ways to write it that change nothing.
    logits: bool = False  # in Keras; in torch, if false, it ends in log_softmax or sigmoid
    time_major: bool = False
    cell_loop: bool = False
    lengths_given: bool = False
    guarded: bool = False
    # Mistakes.
    mistakes: frozenset[str] = frozenset()

    @property
    def is_torch(self):
        return self.style in ("loader", "indices", "lightning")

    @property
    def outputs(self):
        return CLASSES if self.task in ("classes", "tags") else 1

    def has(self, mistake):
        return mistake in self.mistakes


def write_data(path, recipe, seed=0, count=96):
    stream = np.random.default_rng(seed)
    lengths = stream.integers(2, STEPS + 1, count) if recipe.masked else np.full(count, STEPS)
    real = np.arange(STEPS) < lengths[:, None]
    if recipe.front == "embedding":
        x = stream.integers(1, WORDS, (count, STEPS)) * real
        signal = x[:, 1] / WORDS - 0.5
    else:
        x = stream.normal(size=(count, STEPS, FEATURES)).astype("float32")
        signal = x[:, -1, 0] / 4
    labels = {
        "classes": np.digitize(signal, [-0.2, 0, 0.2]),
        "binary": (signal > 0).astype("float32"),
        "number": (4 * signal).astype("float32"),
        "tags": stream.integers(0, CLASSES, (count, STEPS)) * real,
    }
    extra = stream.normal(size=(count, STATIC + 1)).astype("float32")
    np.savez(path, x=x, y=labels[recipe.task], static=extra[:, 1:], y2=extra[:, :1])


def script(recipe):
    return "\n".join(_torch(recipe) if recipe.is_torch else _keras(recipe)) + "\n"


def _indented(lines, depth=1):
    return [textwrap.indent(line, "    " * depth) for line in lines]


def _when(condition, *lines):
    return list(lines) if condition else []


def _data(r):
    return [
        'data = np.load("data.npz")',
        'x, y, static, y2 = data["x"], data["y"], data["static"], data["y2"]',
        *_when(r.has("scaled"), "x = x * 3 + 1"),
        *_when(r.has("labels shuffled"), "y = y[np.random.permutation(len(y))]"),
        *_when(r.has("half the data"), "x, y, static, y2 = (np.concatenate([a[:48]] * 2) for a in (x, y, static, y2))"),
    ]


def _main(r, lines):
    return ["def main():", *_indented(lines), 'if __name__ == "__main__":', "    main()"] if r.guarded else lines


def _keras(r):
    imports = ["import keras", "import numpy as np", "from keras import layers"]
    imports += _when(r.style != "fit", "import tensorflow as tf")
    return imports + _main(r, [*_data(r), *_keras_model(r), *_keras_optimizer(r), *_keras_loop(r)])


def _keras_model(r):
    dropout = _when(r.dropout, f"h = layers.Dropout({r.dropout})(h)")
    shape = f'({STEPS},), dtype="int32"' if r.front == "embedding" else f"({STEPS}, {FEATURES})"
    frozen = ", trainable=False" * r.has("front frozen")
    start = ", embeddings_initializer=keras.initializers.RandomNormal(stddev=1)" * r.has("default start")
    lines = [f"h = sequence = keras.Input({shape})"]
    lines += _when(
        r.front == "embedding", f"h = layers.Embedding({WORDS}, {WIDTH}, mask_zero={r.masked}{frozen}{start})(h)"
    )
    lines += _when(r.front == "conv", f'h = layers.Conv1D({WIDTH}, 3, padding="same"{frozen})(h)')
    lines += _when(
        r.norm == "batch", f"h = layers.BatchNormalization(epsilon={r.epsilon}, momentum={1 - r.momentum})(h)"
    )
    lines += _when(r.norm == "layer", f"h = layers.LayerNormalization(epsilon={r.epsilon})(h)")
    lines += _when(r.front == "conv", "h = layers.ReLU()(h)")
    lines += _when(r.has("detached"), "h = keras.ops.stop_gradient(h)") + dropout * r.dropout_before
    start = ', recurrent_initializer="glorot_uniform"' * r.has("default start")
    for k in range(r.layers):
        layer = f"layers.{r.cell}({HIDDEN}, return_sequences={r.task == 'tags' or k < r.layers - 1}{start})"
        # Keras 3's recurrent layers do not hand a mask on.
        given = "h, mask=keras.ops.not_equal(sequence, 0)" if r.masked and k else "h"
        lines.append(f"h = layers.Bidirectional({layer})({given})" if r.bidirectional else f"h = {layer}({given})")
    lines += dropout * (not r.dropout_before)
    lines += _when(r.static, f"other = keras.Input(({STATIC},))", "h = layers.Concatenate()([h, other])")
    activation = {"binary": "sigmoid", "number": None}.get(r.task, "softmax")
    lines.append(f"out = layers.Dense({r.outputs}, activation={None if r.logits else activation!r})(h)")
    lines += _when(r.second_weight, "out = [out, layers.Dense(1)(h)]")
    lines.append(f"model = keras.Model({'[sequence, other]' if r.static else 'sequence'}, out)")
    options = 'reduction="sum"' if r.reduction == "sum" else 'reduction="sum_over_batch_size"'
    losses = {
        "binary": "BinaryCrossentropy",
        "number": "MeanAbsoluteError" if r.has("other loss") else "MeanSquaredError",
    }
    name = losses.get(r.task, "CategoricalCrossentropy" if r.smoothing else "SparseCategoricalCrossentropy")
    options += f", from_logits={r.logits}" * (r.task != "number") + f", label_smoothing={r.smoothing}" * bool(
        r.smoothing
    )
    lines += _when(r.smoothing, f"y = keras.utils.to_categorical(y, {CLASSES})")
    if r.task == "tags" and r.masked:
        lines.append("y = np.where(x == 0, -1, y)")
        options += ", ignore_class=-1"
    lines += _when(r.outputs == 1, "y = y[:, None]")
    return [*lines, f"loss = keras.losses.{name}({options})"]


def _keras_optimizer(r):
    rate = f"keras.optimizers.schedules.CosineDecay({r.rate}, 40)" if r.schedule == "cosine" else r.rate
    options = {
        "SGD": f"momentum={r.beta}",
        "Adam": f"beta_1={r.beta}",
        "AdamW": f"beta_1={r.beta}, weight_decay={r.decay}",
        "RMSprop": f"rho={r.beta}, epsilon=1e-16",
        "Adagrad": f"initial_accumulator_value={r.beta / 9}",
    }[r.optimizer]
    if r.clip:
        options += ", {}={}".format(
            {"global": "global_clipnorm", "each": "clipnorm", "value": "clipvalue"}[r.clip[0]], r.clip[1]
        )
    return [f"optimizer = keras.optimizers.{r.optimizer}({rate}, {options})"]


def _keras_loop(r):
    arrays = f"{'(x, static)' if r.static else 'x'}, {'(y, y2)' if r.second_weight else 'y'}"
    dataset = f"dataset = tf.data.Dataset.from_tensor_slices(({arrays})){'.shuffle(100)' * r.shuffle}.batch({r.batch})"
    if r.style == "tape":
        total = f"loss(labels[0], out[0]) + {r.second_weight} * tf.reduce_mean((labels[1] - out[1]) ** 2)"
        return [
            dataset,
            "@tf.function",
            "def step(inputs, labels):",
            "    with tf.GradientTape() as tape:",
            f"        out = model(inputs, training={not r.has('inference mode')})",
            f"        value = {total if r.second_weight else 'loss(labels, out)'}",
            "    gradients = tape.gradient(value, model.trainable_weights)",
            "    optimizer.apply_gradients(zip(gradients, model.trainable_weights))",
            f"for epoch in range({r.epochs}):",
            *_when(r.schedule == "steps", f"    optimizer.learning_rate.assign({r.rate} * 0.5**epoch)"),
            "    for inputs, labels in dataset:",
            "        step(inputs, labels)",
        ]
    callbacks = f"keras.callbacks.LearningRateScheduler(lambda epoch: {r.rate} * 0.5**epoch)" * (r.schedule == "steps")
    given = "dataset" if r.style == "dataset" else f"{arrays}, batch_size={r.batch}, shuffle={r.shuffle}"
    losses = f'[loss, "mse"], loss_weights=[1.0, {r.second_weight}]' if r.second_weight else "loss"
    return [
        *_when(r.style == "dataset", dataset),
        f"model.compile(optimizer, {losses})",
        f"model.fit({given}, epochs={r.epochs}, callbacks=[{callbacks}])",
        'model.save("model.keras")',
    ]


def _torch(r):
    imports = ["import numpy as np", "import torch", "import torch.nn.functional as F", "from torch import nn"]
    imports.append("from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence")
    imports += _when(r.style == "lightning", "import lightning")
    model = ["class Net(nn.Module):", "    def __init__(self):", *_indented(_torch_layers(r), 2)]
    model += ["    def forward(self, x, static=None, lengths=None):", *_indented(_torch_forward(r), 2)]
    return imports + model + _main(r, [*_data(r), *_torch_loop(r)])


def _torch_layers(r):
    inputs = FEATURES if r.front == "none" else WIDTH
    width = HIDDEN * (1 + r.bidirectional) + STATIC * r.static
    name = {"SimpleRNN": "RNN"}.get(r.cell, r.cell)
    batch_first = r.time_major == r.has("axes swapped")
    options = f"{r.layers}, batch_first={batch_first}, bidirectional={r.bidirectional}"
    lines = ["super().__init__()", f"self.head = nn.Linear({width}, {r.outputs})"]
    lines += _when(r.second_weight, f"self.second = nn.Linear({width}, 1)")
    lines += [
        f"self.rnn = nn.{name}Cell({inputs}, {HIDDEN})"
        if r.cell_loop
        else f"self.rnn = nn.{name}({inputs}, {HIDDEN}, {options})"
    ]
    lines += _when(r.front == "embedding", f"self.front = nn.Embedding({WORDS}, {WIDTH})")
    lines += _when(r.front == "conv", f"self.front = nn.Conv1d({FEATURES}, {WIDTH}, 3, padding=1)")
    lines += _when(r.norm == "batch", f"self.norm = nn.BatchNorm1d({WIDTH}, eps={r.epsilon}, momentum={r.momentum})")
    lines += _when(r.norm == "layer", f"self.norm = nn.LayerNorm({inputs}, eps={r.epsilon})")
    lines += [f"self.drop = nn.Dropout({r.dropout})", "for name, p in self.named_parameters():"]
    lines += _when(
        r.cell != "GRU" and not r.has("both biases"),
        '    if "bias_hh" in name:',
        "        p.requires_grad_(False).zero_()",
    )
    lines += _when(r.has("front frozen"), '    if "front" in name:', "        p.requires_grad_(False)")
    lines += _when(r.has("default start"), "    continue")
    return [
        *lines,
        '    if "bias" in name:',
        "        nn.init.zeros_(p)",
        *_when(
            r.cell == "LSTM" and not r.has("no forget bias"),
            f'        p.data[{HIDDEN}:{2 * HIDDEN}] = float("bias_ih" in name)',
        ),
        '    elif "weight_hh" in name:',
        "        nn.init.orthogonal_(p)",
        *_when(r.front == "embedding", '    elif "front" in name:', "        nn.init.uniform_(p, -0.05, 0.05)"),
        "    elif p.ndim > 1:",
        "        nn.init.xavier_uniform_(p)",
    ]


def _torch_forward(r):
    lines = _when(r.time_major, "x = x.transpose(0, 1)")
    lines += _when(r.masked and not r.lengths_given, "lengths = (x != 0).sum(1)")
    lines += _when(r.front == "embedding", "x = self.front(x)")
    lines += _when(
        r.front == "conv", f"x = {'self.norm' * (r.norm == 'batch')}(self.front(x.transpose(1, 2))).transpose(1, 2)"
    )
    lines += _when(r.norm == "layer", "x = self.norm(x)") + _when(r.front == "conv", "x = x.relu()")
    lines += _when(r.has("detached"), "x = x.detach()") + _when(r.dropout_before, "x = self.drop(x)")
    if r.cell_loop:
        lines += ["state = None", "for step in x.unbind(1):", "    state = self.rnn(step, state)"]
        lines.append("h = state[0]" if r.cell == "LSTM" else "h = state")
    elif r.masked and not r.has("not packed"):
        lines.append("steps, h = self.rnn(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))")
        lines += _when(r.task == "tags", f"h = pad_packed_sequence(steps, batch_first=True, total_length={STEPS})[0]")
        lines += _when(r.task != "tags" and r.cell == "LSTM", "h = h[0]")
        lines += _when(r.task != "tags", f"h = torch.cat(list(h[-{1 + r.bidirectional}:]), -1)")
    else:
        lines.append("h = self.rnn(x.transpose(0, 1))[0].transpose(0, 1)" if r.time_major else "h = self.rnn(x)[0]")
        lines += _when(r.task != "tags", f"h = torch.cat([h[:, -1, :{HIDDEN}], h[:, 0, {HIDDEN}:]], -1)")
    lines += _when(not r.dropout_before, "h = self.drop(h)") + _when(r.static, "h = torch.cat([h, static], -1)")
    ending = {"binary": ".sigmoid()", "number": ""}.get(r.task, ".log_softmax(-1)") * (not r.logits)
    if r.has("activated twice"):
        ending = ".sigmoid()" if r.task == "binary" else ".softmax(-1)"
    return [*lines, f"return self.head(h){ending}{', self.second(h)' * bool(r.second_weight)}"]


def _torch_loss(r):
    expects_logits = r.logits or r.has("activated twice") or r.smoothing
    options = f'reduction="{r.reduction}"' + f", label_smoothing={r.smoothing}" * bool(r.smoothing)
    given = "xb.transpose(0, 1)" if r.time_major else "xb"
    given += ", sb" * r.static + ", lengths=nb" * (r.masked and r.lengths_given)
    lines = [f"out{', second' * bool(r.second_weight)} = net({given})"]
    if r.outputs > 1:
        function = "F.cross_entropy" if expects_logits else "F.nll_loss"
        lines.append(f"loss = {function}(out.reshape(-1, {CLASSES}), yb.reshape(-1), {options})")
    elif r.task == "binary":
        lines.append(
            f"loss = F.binary_cross_entropy{'_with_logits' * bool(expects_logits)}(out, yb[:, None], {options})"
        )
    else:
        output = "out" if r.has("broadcast") else "out.squeeze(1)"
        lines.append(f"loss = F.{'l1' if r.has('other loss') else 'mse'}_loss({output}, yb, {options})")
    return lines + _when(r.second_weight, f"loss += {r.second_weight} * ((second - y2b) ** 2).mean()")


def _torch_loop(r):
    options = {
        "SGD": f"momentum={r.beta}",
        "Adam": f"betas=({r.beta}, 0.999)",
        "AdamW": f"betas=({r.beta}, 0.999)",
        "RMSprop": f"alpha={r.beta}",
        "Adagrad": f"initial_accumulator_value={r.beta / 9}",
    }[r.optimizer]
    schedulers = {"cosine": "CosineAnnealingLR(optimizer, 40)", "steps": "StepLR(optimizer, 1, 0.5)"}
    chosen = (
        '[p for name, p in net.named_parameters() if "head" not in name]'
        if r.has("head left out")
        else "net.parameters()"
    )
    setup = [
        *_when(r.task == "tags" and r.masked and not r.has("padding counted"), "y = np.where(x == 0, -100, y)"),
        "arrays = [torch.as_tensor(a) for a in (x, y, static, y2, (x != 0).sum(1))]",
        "net = Net()",
        f"optimizer = torch.optim.{r.optimizer}({chosen}, lr={r.rate}, weight_decay={r.decay}, {options})",
        *_when(r.schedule, f"scheduler = torch.optim.lr_scheduler.{schedulers.get(r.schedule)}"),
    ]
    loader = f"loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*arrays), {r.batch}, {r.shuffle})"
    if r.style == "lightning":
        return [*setup, loader, *_lightning(r)]
    batches = ["for xb, yb, sb, y2b, nb in loader:"]
    if r.style == "indices":
        batches = [f"for rows in torch.{'randperm' if r.shuffle else 'arange'}(len(x)).split({r.batch}):"]
        batches.append("    xb, yb, sb, y2b, nb = (a[rows] for a in arrays)")
    clips = {
        "global": "nn.utils.clip_grad_norm_(net.parameters(), {})",
        # Keras holds the two biases of a GRU in one array, and so it clips them together.
        "each": "[nn.utils.clip_grad_norm_(group, {}) for group in as_in_keras.values()]",
        "value": "nn.utils.clip_grad_value_(net.parameters(), {})",
    }
    if r.clip and r.clip[0] == "each":
        setup += [
            "as_in_keras = {}",
            "for name, p in net.named_parameters():",
            '    as_in_keras.setdefault(name.replace("bias_hh", "bias_ih"), []).append(p)',
        ]
    step = [*_when(not r.has("never zeroed"), "optimizer.zero_grad()"), *_torch_loss(r), "loss.backward()"]
    step += [clips[r.clip[0]].format(r.clip[1])] if r.clip else []
    step += ["optimizer.step()", *_when(r.schedule == "cosine", "scheduler.step()")]
    epoch = [*_when(not r.has("inference mode"), "net.train()"), *batches, *_indented(step), "net.eval()"]
    epoch += _when(r.schedule == "steps", "scheduler.step()")
    loop = [f"for epoch in range({r.epochs}):", *_indented(epoch), 'torch.save(net.state_dict(), "model.pt")']
    return setup + _when(r.style == "loader", loader) + loop


def _lightning(r):
    interval = "step" if r.schedule == "cosine" else "epoch"
    returned = f'[optimizer], [{{"scheduler": scheduler, "interval": "{interval}"}}]' if r.schedule else "optimizer"
    clip = f", gradient_clip_val={r.clip[1]}" if r.clip else ""
    return [
        "class Task(lightning.LightningModule):",
        "    def training_step(self, batch):",
        "        xb, yb, sb, y2b, nb = batch",
        *_indented([*_torch_loss(r), "return loss"], 2),
        "    def configure_optimizers(self):",
        f"        return {returned}",
        "task = Task()",
        "task.net = net",
        f"lightning.Trainer(max_epochs={r.epochs}{clip}).fit(task, loader)",
    ]
