"""FlexMatch (Zhang et al. 2021)."""

from torch import Tensor

from .base import Fraction, Run, Step, Targets, gather_class_values, one_hot
from .status import LearningStatus, ThresholdMapping, compute_thresholds
from .targets import PseudoLabelling


class FlexMatch(PseudoLabelling):
    """FixMatch with a lower threshold for classes that are learnt slowly."""

    threshold: Fraction = 0.95
    mapping: ThresholdMapping = "convex"

    def start(self, run: Run) -> None:
        self.learning_status = LearningStatus(run)

    def targets(self, logits: Tensor, step: Step) -> Targets:
        confidence, predicted = logits.softmax(dim=-1).max(dim=-1)
        thresholds = compute_thresholds(
            self.learning_status.compute(), self.threshold, self.mapping
        )
        self.learning_status.update(step.rows, predicted, confidence > self.threshold)
        mask = confidence > gather_class_values(thresholds, predicted)
        return Targets(one_hot(predicted, logits.shape[-1]), mask.float())
