"""FixMatch (Sohn et al. 2020), and its predecessor, pseudo-labelling (Lee 2013)."""

from torch import Tensor

from .base import Fraction, Step, Targets, one_hot
from .targets import PseudoLabelling


class FixMatch(PseudoLabelling):
    """Learn confident predictions for the weak view on the strong view."""

    threshold: Fraction = 0.95

    def targets(self, logits: Tensor, step: Step) -> Targets:
        confidence, predicted = logits.softmax(dim=-1).max(dim=-1)
        return Targets(one_hot(predicted, logits.shape[-1]), (confidence > self.threshold).float())


class PseudoLabel(FixMatch):
    """Learn confident predictions on the weak view itself."""

    view = "weak"

    ramp: Fraction = 0.4
