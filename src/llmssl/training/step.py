"""One batch, with the forward passes that a method can request."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from ..data.tokenizer import Tokens
from ..methods.base import Targets, View
from ..modeling.student import Student
from .augmentation.views import Views
from .distributed import DistributedContext


def to_binary_logits(logits: Tensor) -> Tensor:
    """Turn each label's logit z into the two-class logits (0, z), along a new last axis."""
    return torch.stack([torch.zeros_like(logits), logits], dim=-1)


@dataclass
class BatchStep:
    """Implements `methods.Step`. An id is the index of a text in `views`."""

    student: Student
    views: Views
    rng: np.random.Generator
    progress: float
    ends_pass: bool
    labelled_ids: np.ndarray
    labels: Tensor
    unlabelled_ids: np.ndarray
    rows: Tensor
    given: Tensor
    given_weights: Tensor
    label_margins: Tensor | float
    distributed: DistributedContext | None
    metrics: dict[str, float] = field(default_factory=dict)
    targets: Targets | None = None  # as logged
    _labelled_logits: Tensor | None = None

    def labelled_logits(self) -> Tensor:
        if self._labelled_logits is None:
            self._labelled_logits = self._forward(self._augment(self.labelled_ids, "weak"), True)
        return self._labelled_logits - self.label_margins

    def logits(
        self,
        view: View,
        *,
        grad: bool = True,
        dropout: bool = True,
        only: Tensor | None = None,
        model: nn.Module | None = None,
    ) -> Tensor:
        ids = self.unlabelled_ids if only is None else self.unlabelled_ids[only.cpu().numpy()]
        tokens = self._augment(ids, view)
        if grad and model is None and self._labelled_logits is None:
            # One forward pass for the unlabelled and the labelled texts is faster than two.
            logits = self._forward(tokens + self._augment(self.labelled_ids, "weak"), dropout)
            self._labelled_logits = logits[len(tokens) :]
            return logits[: len(tokens)]
        with torch.set_grad_enabled(grad):
            return self._forward(tokens, dropout, model)

    def token_embeddings(self) -> Tensor:
        return self.student.embed_tokens(self.views.get_tokens(self.unlabelled_ids))

    def shifted_logits(self, shift: Tensor | None) -> Tensor:
        return self._forward(self.views.get_tokens(self.unlabelled_ids), False, shift=shift)

    def log(self, **values: float) -> None:
        self.metrics.update(values)

    def log_targets(self, targets: Targets) -> None:
        self.targets = targets
        self.log(kept=targets.weights.float().mean().item())

    def _augment(self, ids: np.ndarray, view: View) -> list[list[int]]:
        return [self.views.sample_view(text_id, view, self.rng) for text_id in ids]

    def _forward(
        self,
        tokens: Tokens,
        dropout: bool,
        model: nn.Module | None = None,
        shift: Tensor | None = None,
    ) -> Tensor:
        model = (model or self.student).train(dropout)
        if tokens and self.distributed and shift is None:
            logits = self.distributed.compute_logits(model, tokens)
        elif tokens:
            logits = model(tokens, shift)
        else:
            logits = torch.zeros(0, self.student.head.out_features, device=self.student.device)
        return to_binary_logits(logits) if self.labels.ndim == 3 else logits
