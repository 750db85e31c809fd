"""Knowledge distillation: training on precomputed targets."""

from torch import Tensor

from .base import Method, Step, Targets, View
from .targets import compute_weighted_loss


class Distill(Method):
    """The labelled texts plus the teacher's labels, taken as true; the paper's LLM-DS."""

    uses_teacher = True

    view: View = "weak"

    def unlabelled_loss(self, step: Step) -> Tensor:
        has_target = step.given.any(dim=-1)
        weights = (has_target.movedim(0, -1) * step.given_weights).movedim(-1, 0)
        return compute_weighted_loss(step, Targets(step.given, weights), self.view)
