"""Fit the threshold at which a stage answers without the more expensive stages after it."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.task import Task
from ..inference.stages import Stage, StageOutputs
from .calibration import CalibrationConfig, fit_temperature


@dataclass(frozen=True)
class ExitBudget:
    """What one stage's exits may cost in accuracy, and how many rows they should answer."""

    min_tolerance: float
    max_tolerance: float
    target_fraction: float


def plan_exits(encoder_cost: float, stage_count: int, config: CalibrationConfig) -> ExitBudget:
    """Divide the tolerance among `stage_count` stages that may exit.

    `encoder_cost` is the last stage's mean number of tokens times its number of layers.
    """
    return ExitBudget(
        config.min_exit_tolerance / stage_count,
        config.max_exit_tolerance / stage_count,
        max(1 - config.target_encoder_cost / encoder_cost, 0),
    )


def fit_early_exit(
    task: Task,
    stage: Stage,
    outputs: StageOutputs,
    accurate: np.ndarray,
    is_remaining: np.ndarray,
    budget: ExitBudget,
    config: CalibrationConfig,
) -> Stage:
    """Return `stage` with the exit threshold that `budget` asks for, if there is one.

    Args:
        accurate: The last stage's probabilities, shape (row_count, class_count).
        is_remaining: A mask of the rows that no earlier stage answers.
    """
    if outputs.scores is None:
        return stage
    probabilities = stage.compute_probabilities(task, outputs)
    min_score = float(np.quantile(outputs.scores, config.exit_score_quantile))
    margins = (1 - task.compute_margin_uncertainty(probabilities)) * (outputs.scores >= min_score)
    is_changed = ~task.is_correct(task.predict_classes(accurate), probabilities)
    losses = task.compute_accuracy_gains(accurate, accurate, probabilities)
    losses = is_changed * losses.clip(min=config.min_changed_answer_loss)
    if is_changed.any():
        # Few confident answers change, so their count is noisy; average it with its expectation.
        temperature = fit_temperature(task, outputs.logits, task.predict_classes(accurate))
        change_probability = 1 - task.compute_expected_accuracy(
            task.activate(outputs.logits / temperature), task.predict_classes(probabilities)
        )
        losses = (losses + change_probability * losses[is_changed].mean()) / 2
    order = np.argsort(-margins)[: np.count_nonzero(margins)]
    total_losses = np.cumsum((losses * is_remaining)[order]) / len(accurate)
    min_count, max_count = total_losses.searchsorted(
        [budget.min_tolerance, budget.max_tolerance], side="right"
    )
    if not (count := np.clip(round(budget.target_fraction * len(accurate)), min_count, max_count)):
        return stage
    return replace(stage, exit_margin=float(margins[order[count - 1]]), exit_min_score=min_score)
