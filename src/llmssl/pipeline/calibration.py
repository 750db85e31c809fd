"""Stage: calibrate the cascade on the validation rows."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.task import Task
from ..evaluation.calibration import (
    CalibrationConfig,
    fit_min_score,
    fit_ngram_weight,
    fit_temperature,
    fit_temperature_to_accuracy,
)
from ..evaluation.early_exit import fit_early_exit, plan_exits
from ..evaluation.estimate import build_neutral_reference
from ..evaluation.thresholds import fit_thresholds
from ..inference.stages import NGRAM, CascadeOutputs, Stage, StageOutputs
from .preparation import PreparedRun
from .quality import QualityResult, assess_quality, build_evidence
from .validation import ValidationSet

_DECISIVE_Z_SCORE = 2.5


@dataclass(frozen=True)
class CalibrationResult:
    task: Task  # with its decision rule
    stages: list[Stage]  # the n-gram stage, the student, and the assistant if it is kept
    exit_fractions: tuple[float, ...] = (0.0,)  # of the texts, for each stage but the last
    quality: QualityResult = QualityResult()


def select_stage_count(
    task: Task, validation: ValidationSet, outputs: list[StageOutputs], config: CalibrationConfig
) -> int:
    """Drop an assistant whose student agrees with the held-out pseudo-labels almost as well."""
    if len(outputs) == 2 or validation.is_labelled:  # labels must not tune the model they score
        return len(outputs)
    student, assistant = (task.activate(s.logits[validation.tuning_rows]) for s in outputs[1:])
    gain = task.compute_accuracy_gains(validation.targets, assistant, student).mean()
    return 2 + bool(gain > config.min_exit_tolerance)


def calibrate_cascade(
    run: PreparedRun,
    initial: CalibrationResult,
    validation: ValidationSet,
    outputs: list[StageOutputs],
    encoder_cost: float,
) -> CalibrationResult:
    """Fit the temperatures, thresholds and early exits of the `initial` stages, and assess them.

    Args:
        outputs: Per stage, for `validation.texts`, from a cascade that was not trained on them.
        encoder_cost: Their mean number of tokens times the last encoder's number of layers.
    """
    task, config, raw_outputs = initial.task, run.options.recipe.calibration, outputs
    outputs, weight = [stage.take(validation.tuning_rows) for stage in outputs], 0.0
    ngram_logits = outputs[0].logits
    if run.method.uses_ensemble:
        weight = _select_ngram_weight(task, validation, outputs[-1].logits, ngram_logits, config)
    outputs = [outputs[0], *(stage.add_logits(weight, ngram_logits) for stage in outputs[1:])]
    all_logits = raw_outputs[-1].add_logits(weight, raw_outputs[0].logits).logits.astype(np.float64)
    logits = all_logits[validation.tuning_rows]
    temperature, truth = fit_temperature(task, logits, validation.targets), validation.targets
    if task.multi_label:
        task = replace(task, thresholds=fit_thresholds(task.activate(logits / temperature)))
    if validation.proxy and not validation.is_labelled:
        student = task.activate(logits / temperature)
        truth = build_neutral_reference(task, truth, validation.proxy.on_tuning_rows, student)
    if not task.multi_label and (validation.proxy or not validation.is_labelled):
        temperature = _match_accuracy(task, validation, all_logits, truth) or temperature
    last = replace(initial.stages[-1], ngram_weight=weight, temperature=temperature)
    last = replace(last, min_in_distribution_score=fit_min_score(outputs[-1].scores, config))

    accurate = last.compute_probabilities(task, outputs[-1])
    is_remaining = np.ones(len(accurate), dtype=bool)
    budget = plan_exits(encoder_cost, len(outputs) - 1, config)
    stages, exit_fractions = [], []
    for stage, output in zip(initial.stages[:-1], outputs, strict=False):
        stage = replace(
            stage,
            ngram_weight=weight * (stage.kind != NGRAM),
            temperature=fit_temperature(task, output.logits, accurate),
            min_in_distribution_score=fit_min_score(output.scores, config),
        )
        if len(accurate) >= config.min_rows_for_exit:
            stage = fit_early_exit(task, stage, output, accurate, is_remaining, budget, config)
        probabilities = stage.compute_probabilities(task, output)
        exits = is_remaining & stage.should_exit(task, probabilities, output.scores)
        is_remaining = is_remaining & ~exits
        stages.append(stage)
        exit_fractions.append(float(exits.mean()))
    stages.append(last)
    quality = assess_quality(task, stages, validation, raw_outputs, truth, run.settings.tier)
    return CalibrationResult(task, stages, tuple(exit_fractions), quality)


def _select_ngram_weight(
    task: Task,
    validation: ValidationSet,
    logits: np.ndarray,
    ngram_logits: np.ndarray,
    config: CalibrationConfig,
) -> float:
    targets = validation.targets
    weight = fit_ngram_weight(task, logits, ngram_logits, targets)
    gains = task.compute_accuracy_gains(targets, *map(task.activate, (ngram_logits, logits)))
    # The n-gram stage is clearly better if the evidence lies where the encoder does not read.
    if gains.sum() > _DECISIVE_Z_SCORE * np.sqrt(np.square(gains).sum()):
        return weight
    if len(targets) < config.min_rows_for_ngram_weight:
        return 0.0
    if validation.is_labelled:  # labels must not tune the model that they score
        return config.default_ngram_weight
    return config.ngram_weight_discount * weight


def _match_accuracy(
    task: Task, validation: ValidationSet, logits: np.ndarray, truth: np.ndarray
) -> float | None:
    """Return the temperature at which the mean confidence is the estimated accuracy, if any."""
    outputs = CascadeOutputs(task.activate(logits), np.zeros(len(logits)))
    if not (evidence := build_evidence(task, validation, outputs, truth)):
        return None
    estimate = evidence.estimate_accuracy()
    accuracy, count = estimate["accuracy"], estimate["labels"]
    # Labels that are all predicted correctly do not justify a confidence of 1 (Laplace's rule).
    smoothed = (accuracy * count + 1) / (count + 2)
    return fit_temperature_to_accuracy(
        task, logits[validation.tuning_rows], min(accuracy, smoothed)
    )
