"""SoftMatch (Chen et al. 2023)."""

import torch
from torch import Tensor, nn

from ..settings import Positive
from .base import Fraction, Run, Step, Targets, one_hot
from .targets import PseudoLabelling


def compute_gaussian_weights(
    confidence: Tensor, mean: Tensor, variance: Tensor, divisor: float
) -> Tensor:
    denominator = (2 * variance / divisor).clamp(min=1e-12)
    return torch.exp(-(confidence - mean).clamp(max=0).square() / denominator)


class SoftMatch(PseudoLabelling):
    """No threshold: a text's weight falls smoothly as its confidence falls below the mean."""

    divisor: Positive = 4.0
    momentum: Fraction | None = None  # of the moving average; None derives it from the step count

    def start(self, run: Run) -> None:
        self.ema_rate = run.averaging_rate(self.momentum)
        self.class_mean = nn.Buffer(torch.zeros(run.shape))
        self.mean = nn.Buffer(torch.full(run.shape[:-1], 1 / run.shape[-1]))
        self.variance = nn.Buffer(torch.ones(run.shape[:-1]))

    def targets(self, logits: Tensor, step: Step) -> Targets:
        probabilities = logits.softmax(dim=-1)
        self.class_mean.lerp_(
            probabilities.mean(dim=0), self.ema_rate if self.class_mean.any() else 1
        )
        aligned = probabilities / self.class_mean.clamp(min=1e-12)
        confidence = aligned.amax(dim=-1) / aligned.sum(dim=-1)
        self.mean.lerp_(confidence.mean(dim=0), self.ema_rate)
        if len(confidence) > 1:
            self.variance.lerp_(confidence.var(dim=0), self.ema_rate)
        weights = compute_gaussian_weights(confidence, self.mean, self.variance, self.divisor)
        return Targets(one_hot(logits.argmax(dim=-1), logits.shape[-1]), weights)
