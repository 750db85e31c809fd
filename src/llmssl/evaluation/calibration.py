"""Temperature scaling, and the other parameters that make confidence match accuracy.

Logits and targets have shape (row_count, class_count).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from ..data.task import Task

_LOG_TEMPERATURE_BOUNDS = (-2.5, 6.0)


@dataclass(frozen=True)
class CalibrationConfig:
    # The weight of the n-gram logits in the encoder stage.
    min_rows_for_ngram_weight: int = 50
    default_ngram_weight: float = 0.3
    # The ensemble shares the n-gram stage's errors, so a weight that is fitted to it is too high.
    ngram_weight_discount: float = 0.4

    out_of_distribution_rate: float = 0.01  # of the validation rows

    # Early exit. The tolerance is the accuracy that it may be expected to cost. More than the
    # minimum is spent only while the encoder's mean cost for a text is above the target.
    min_rows_for_exit: int = 100
    min_exit_tolerance: float = 0.001
    max_exit_tolerance: float = 0.006
    target_encoder_cost: float = 5  # tokens times layers
    min_changed_answer_loss: float = 0.2
    exit_score_quantile: float = 0.03  # a less in-distribution text always reaches the encoder


def _minimise_over_temperature(cost: Callable[[float], float]) -> float:
    result = minimize_scalar(
        lambda x: cost(np.exp(x)), bounds=_LOG_TEMPERATURE_BOUNDS, method="bounded"
    )
    return float(np.exp(result.x))


def fit_temperature(task: Task, logits: np.ndarray, targets: np.ndarray) -> float:
    """Return the temperature that minimises the log loss against `targets`, which may be soft."""
    return _minimise_over_temperature(lambda t: task.compute_log_loss(logits / t, targets).mean())


def fit_temperature_to_accuracy(task: Task, logits: np.ndarray, accuracy: float) -> float:
    """Return the temperature at which the mean confidence equals `accuracy`."""
    return _minimise_over_temperature(
        lambda t: abs(task.compute_confidence(task.activate(logits / t)).mean() - accuracy)
    )


def fit_ngram_weight(
    task: Task, encoder_logits: np.ndarray, ngram_logits: np.ndarray, targets: np.ndarray
) -> float:
    """Return the weight of `ngram_logits` relative to `encoder_logits`."""

    def compute_loss(weights: np.ndarray) -> float:
        logits = weights[0] * encoder_logits + weights[1] * ngram_logits
        return task.compute_log_loss(logits, targets).mean()

    encoder_weight, weight = minimize(compute_loss, [0.5, 0.3], bounds=[(0.05, None), (0, None)]).x
    return float(weight / encoder_weight)


def fit_min_score(scores: np.ndarray | None, config: CalibrationConfig) -> float | None:
    """Return `Stage.min_in_distribution_score` from in-distribution `scores`, if they vary."""
    if scores is None:
        return None
    minimum, median = np.quantile(scores, [config.out_of_distribution_rate, 0.5]).tolist()
    return minimum if median - minimum > 1e-4 else None
