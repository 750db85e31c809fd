"""LLM-SSL: the target moves from the teacher's label to the student's as each class is learnt."""

from typing import Literal

import torch
from torch import Tensor, nn

from .base import (
    Fraction,
    Percentile,
    Run,
    Step,
    Targets,
    cross_entropy,
    gather_class_values,
    one_hot,
)
from .margins import AverageMargins
from .status import LearningStatus, ThresholdMapping, compute_thresholds
from .targets import PseudoLabelling


class LlmSslPaper(PseudoLabelling):
    """LLM-SSL as published, with the teacher's one-hot label.

    With k the student's class on the weak view and S its learning status:

        target = S[k] * onehot(k) + (1 - S[k]) * teacher
        weight = [average margin of k > gamma] * [confidence > threshold * S[k]]
    """

    uses_teacher = True

    threshold: Fraction = 0.95
    delta: Fraction = 0.997
    gamma: float = 0.0
    status: Literal["warm-up", "literal"] = "warm-up"  # the two forms of Eq. 7
    mapping: ThresholdMapping = "linear"
    # If set, gamma is this percentile of the margins of texts assigned to a virtual class.
    gamma_percentile: Percentile | None = None
    virtual_share: Fraction = 0.01  # the fraction of the pool that is assigned to it

    @property
    def extra_classes(self) -> int:
        return int(self.gamma_percentile is not None)

    def start(self, run: Run) -> None:
        *label_axes, self.class_count = run.shape
        self.learning_status = LearningStatus(run)
        shape = (*label_axes, self.class_count + self.extra_classes)
        self.margins = AverageMargins(run.rows, shape, self.delta)
        virtual_count = max(1, round(self.virtual_share * run.rows)) if self.extra_classes else 0
        self.is_virtual = nn.Buffer(torch.randperm(run.rows) < virtual_count)
        self.margin_threshold = nn.Buffer(torch.tensor(-torch.inf if virtual_count else self.gamma))

    def targets(self, logits: Tensor, step: Step) -> Targets:
        confidence, predicted = logits[..., : self.class_count].softmax(dim=-1).max(dim=-1)
        status_class = predicted
        if logits.ndim == 3 and self.uses_teacher:
            # The easy negative class would otherwise erase the teacher's rare positive labels.
            status_class = predicted.where(step.given[..., 1] <= 0.5, 1)
        status = gather_class_values(
            self.learning_status.compute(warm_up=self.status == "warm-up"), status_class
        )
        margins = self.margins.update(step.rows, logits)
        has_margin = gather_class_values(margins, predicted) > self.margin_threshold
        is_confident = confidence > compute_thresholds(status, self.threshold, self.mapping)
        self.learning_status.update(step.rows, predicted, confidence > self.threshold)

        has_target = step.given.any(dim=-1)
        student_weight = self.compute_student_weight(status).where(has_target, 1)[..., None]
        weights = self.compute_mask(
            has_margin, is_confident, agrees=gather_class_values(step.given, predicted) > 0.5
        )
        disagrees = has_target & (step.given.argmax(dim=-1) != predicted)
        step.log(
            teacher_share=1 - student_weight.mean().item(),
            masked_against_teacher=(disagrees & ~weights).float().mean().item(),
        )
        student_label = one_hot(predicted, self.class_count)
        mixture = student_weight * student_label + (1 - student_weight) * step.given
        targets = Targets(mixture, weights.float())
        return self._add_virtual_class(targets, step) if self.extra_classes else targets

    def compute_student_weight(self, status: Tensor) -> Tensor:
        return status

    def compute_mask(self, has_margin: Tensor, is_confident: Tensor, agrees: Tensor) -> Tensor:
        return has_margin & is_confident

    def _add_virtual_class(self, targets: Targets, step: Step) -> Targets:
        is_virtual = self.is_virtual[step.rows]
        probabilities = torch.cat(
            [targets.probabilities * ~is_virtual[:, None], is_virtual[:, None]], 1
        )
        if step.ends_pass and self.gamma_percentile is not None:
            virtual_margins = self.margins.values[self.is_virtual, -1]
            self.margin_threshold.copy_(virtual_margins.quantile(self.gamma_percentile / 100))
        return Targets(probabilities, targets.weights.where(~is_virtual, 1))


class LlmSsl(LlmSslPaper):
    """The default: LLM-SSL with an ensemble of the teacher and base learners as its teacher.

    One forward pass gives both the student's class and the loss, and each row counts equally.
    """

    uses_ensemble = True

    mask: bool = False  # the paper's masks drop the hard texts, whose answers teach the most
    anneal: bool = True  # if not, the ensemble's targets are distilled as they are

    def compute_student_weight(self, status: Tensor) -> Tensor:
        return status * self.anneal

    def compute_mask(self, has_margin: Tensor, is_confident: Tensor, agrees: Tensor) -> Tensor:
        return (has_margin & is_confident) | (not self.mask)

    def unlabelled_loss(self, step: Step) -> Tensor:
        logits = step.logits("strong", dropout=False)
        targets = self.targets(logits.detach(), step)
        step.log_targets(targets)
        losses = targets.weights * cross_entropy(targets.probabilities, logits)
        return losses.mean() * len(step.rows) / (len(step.rows) + len(step.labels))

    def labelled_loss(self, step: Step) -> Tensor:
        return super().labelled_loss(step) * len(step.labels) / (len(step.rows) + len(step.labels))
