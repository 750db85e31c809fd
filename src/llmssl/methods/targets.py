"""The base class of the methods that give each unlabelled text a target and a weight."""

from typing import ClassVar

from torch import Tensor

from .base import Method, Step, Targets, View, cross_entropy


def compute_weighted_loss(step: Step, targets: Targets, view: View) -> Tensor:
    """Return the mean weighted cross-entropy. Masked texts count, but need no forward pass."""
    mask = targets.weights.reshape(len(step.rows), -1).any(dim=1)
    step.log_targets(targets)
    losses = cross_entropy(targets.probabilities[mask], step.logits(view, only=mask))
    return (targets.weights[mask] * losses).sum() / targets.weights.numel()


class PseudoLabelling(Method):
    """Subclass this and implement `targets`: they come from the weak view, and train `view`."""

    view: ClassVar[View] = "strong"

    def targets(self, logits: Tensor, step: Step) -> Targets:
        raise NotImplementedError

    def unlabelled_loss(self, step: Step) -> Tensor:
        logits = step.logits("weak", grad=False, dropout=False)
        return compute_weighted_loss(step, self.targets(logits, step), self.view)
