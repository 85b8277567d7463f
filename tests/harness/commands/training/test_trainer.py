"""Scripts that leave their loop to Hugging Face's `Trainer`."""

import pytest
from training_loops import edited

pytestmark = pytest.mark.recurrences

SCRIPT = """
import torch
from torch import nn
from transformers import Trainer, TrainingArguments

words = torch.randint(1, 30, (700, 8), generator=torch.Generator().manual_seed(0))
rows = [{"input_ids": row, "labels": int(row[-3:].sum() > 45)} for row in words]


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(30, 8)
        self.rnn = nn.LSTM(8, 12, batch_first=True)
        self.head = nn.Linear(12, 2)

    def forward(self, input_ids, labels):
        logits = self.head(self.rnn(self.embed(input_ids))[0][:, -1])
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


arguments = TrainingArguments(
    "out",
    num_train_epochs=3,
    per_device_train_batch_size=8,
    gradient_accumulation_steps=2,
    learning_rate=0.01,
    max_grad_norm=50.0,
    eval_strategy="epoch",
    save_strategy="epoch",
    load_best_model_at_end=True,
)
Trainer(Classifier(), arguments, train_dataset=rows[:640], eval_dataset=rows[640:]).train()
"""


@pytest.mark.parametrize(
    ("edits", "causes"),
    [
        ([], []),
        ([(", batch_first=True", "")], ["axes-swapped"]),
        ([("max_grad_norm=50.0", "max_grad_norm=0.1")], ["gradient-clipping"]),
        ([("max_grad_norm=50.0", "max_grad_norm=90.0")], ["gradient-clipping"]),
        ([("learning_rate=0.01", "learning_rate=0.01, lr_scheduler_type='constant'")], ["optimizer-settings"]),
    ],
)
def test_the_trainer_is_followed(trained, folder, edits, causes):
    result = trained(SCRIPT, edited(SCRIPT, edits))
    assert result.verdict == ("different" if causes else "equivalent"), str(result)
    assert [cause.id for cause in result.causes] == causes
    assert not (folder / "out").exists()
