"""A training step with fixed logits, for checking a method's arithmetic without a model."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from llmssl.methods import Run


@dataclass
class FakeStep:
    weak: Tensor
    strong: Tensor
    rows: Tensor
    given: Tensor
    labels: Tensor = torch.zeros(0)
    labelled: Tensor = torch.zeros(0)
    progress: float = 1.0
    ends_pass: bool = False
    given_weights: Tensor | None = None
    next_strong_logits: list = field(default_factory=list)  # for methods that make a second pass

    def labelled_logits(self):
        return self.labelled

    def logits(self, view, *, grad=True, dropout=True, only=None, model=None):
        logits = self.weak if view == "weak" else self.strong
        if view == "strong" and self.next_strong_logits:
            self.strong = self.next_strong_logits.pop()
        return logits if only is None else logits[only]

    def log(self, **values):
        pass

    def log_targets(self, targets):
        pass


def start_method(method, rows, shape, steps=1000):
    method.start(Run(rows, shape, steps, torch.nn.Linear(1, 1)))
    return method
