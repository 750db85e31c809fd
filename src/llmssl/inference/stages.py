"""The stages of the cascade, as the manifest stores them: calibration and early exit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.task import Task
from ..data.tokenizer import Frame

NGRAM, ENCODER = "words", "encoder"
_MIN_SHRINKAGE_WEIGHT = 0.01  # preserves the order of the classes
# The manifest's key for each field of `Stage`.
_MANIFEST_KEYS = {
    "kind": "kind",
    "graph": "graph",
    "tokenizer": "tokenizer",
    "max_length": "max_length",
    "tail": "tail",
    "window_count": "windows",
    "max_characters": "max_characters",
    "frame": "frame",
    "unknown_id": "transliterated_id",
    "temperature": "temperature",
    "min_in_distribution_score": "in_distribution_score",
    "shrinkage_range": "fading",
    "exit_margin": "exit_margin",
    "exit_threshold": "exit_threshold",
    "exit_min_score": "exit_familiarity",
    "ngram_weight": "words_weight",
    "prototypes": "prototypes",
}


@dataclass(frozen=True)
class StageOutputs:
    logits: np.ndarray  # shape (text_count, class_count)
    scores: np.ndarray | None  # the in-distribution scores, shape (text_count,)

    def add_logits(self, weight: float, logits: np.ndarray) -> StageOutputs:
        return StageOutputs(self.logits + weight * logits, self.scores)

    def take(self, rows: Any) -> StageOutputs:
        return StageOutputs(self.logits[rows], None if self.scores is None else self.scores[rows])


@dataclass(frozen=True)
class CascadeOutputs:
    probabilities: np.ndarray  # shape (text_count, class_count); NaN for a blank text
    # How far the answering stage's in-distribution score is above its minimum, shape (text_count,).
    # It is infinite after an early exit, which requires a higher score.
    in_distribution_margins: np.ndarray

    @property
    def is_out_of_distribution(self) -> np.ndarray:
        return self.in_distribution_margins < 0

    def compute_usable_confidence(self, task: Task) -> np.ndarray:
        """Return what a threshold is compared with: the confidence, or 0 out of distribution."""
        return task.compute_confidence(self.probabilities) * ~self.is_out_of_distribution

    @classmethod
    def concatenate(cls, parts: Sequence[CascadeOutputs]) -> CascadeOutputs:
        return cls(
            np.concatenate([part.probabilities for part in parts]),
            np.concatenate([part.in_distribution_margins for part in parts]),
        )

    def take(self, rows: Any) -> CascadeOutputs:
        return CascadeOutputs(self.probabilities[rows], self.in_distribution_margins[rows])


@dataclass(frozen=True, kw_only=True)
class Stage:
    kind: str = ENCODER
    graph: str  # the file name of the stage's model
    tokenizer: str  # a file name
    # The parameters of `HeadTailTokenizer`. Formats 3 and 4 store only the first two.
    max_length: int
    tail: int = 0
    window_count: int = 1
    max_characters: int = 3000
    frame: Frame | None = None  # since format 6
    unknown_id: int | None = None  # only in format 5

    temperature: float = 1.0
    min_in_distribution_score: float | None = None  # a text below it is out of distribution
    # Only in models without guarantees.json: the in-distribution scores at which probabilities are
    # shrunk to uniform, and are unchanged. The second is also their minimum score.
    shrinkage_range: tuple[float, float] | None = None

    # A text exits at this stage with at least this margin between its two likeliest classes, and
    # this in-distribution score. None disables the early exit.
    exit_margin: float | None = None
    exit_threshold: float | None = None  # formats 3 to 5 compare the confidence instead
    exit_min_score: float | None = None

    # An encoder stage adds the n-gram stage's logits with this weight.
    ngram_weight: float = 0.0
    prototypes: str | None = None  # a file name

    @classmethod
    def from_manifest(cls, stored: dict[str, Any]) -> Stage:
        values = {name: stored[key] for name, key in _MANIFEST_KEYS.items() if key in stored}
        if shrinkage_range := values.get("shrinkage_range"):
            values["min_in_distribution_score"] = shrinkage_range[1]
        return cls(**values)

    def to_manifest(self) -> dict[str, Any]:
        return {key: getattr(self, name) for name, key in _MANIFEST_KEYS.items()}

    @property
    def files(self) -> list[str]:
        return [name for name in (self.graph, self.tokenizer, self.prototypes) if name]

    def compute_probabilities(self, task: Task, outputs: StageOutputs) -> np.ndarray:
        """Apply temperature scaling, and the stored `shrinkage_range`."""
        probabilities = task.activate(np.divide(outputs.logits, self.temperature, dtype=float))
        if self.shrinkage_range is None or outputs.scores is None:
            return probabilities
        low, high = self.shrinkage_range
        weight = ((outputs.scores[:, None] - low) / (high - low)).clip(_MIN_SHRINKAGE_WEIGHT, 1)
        undecided = np.asarray(task.thresholds) if task.multi_label else 1 / len(task.labels)
        return weight * probabilities + (1 - weight) * undecided

    def compute_margins(self, outputs: StageOutputs) -> np.ndarray:
        """Return `CascadeOutputs.in_distribution_margins`, if this is the last stage."""
        if self.min_in_distribution_score is None or outputs.scores is None:
            return np.full(len(outputs.logits), np.inf)
        return outputs.scores.astype(np.float64) - self.min_in_distribution_score

    def should_exit(
        self, task: Task, probabilities: np.ndarray, in_distribution_scores: np.ndarray | None
    ) -> np.ndarray:
        """Return a mask, shape (text_count,), of the texts that skip the later stages."""
        has_exit = self.exit_margin is not None or self.exit_threshold is not None
        if not has_exit or in_distribution_scores is None:
            return np.zeros(len(probabilities), dtype=bool)
        is_confident = (
            task.compute_confidence(probabilities) >= self.exit_threshold
            if self.exit_margin is None
            else 1 - task.compute_margin_uncertainty(probabilities) >= self.exit_margin
        )
        return is_confident & (in_distribution_scores >= self.exit_min_score)


def run_cascade(
    task: Task,
    stages: Sequence[Stage],
    tier: str,
    row_count: int,
    compute_outputs: Callable[[int, np.ndarray], StageOutputs],
) -> CascadeOutputs:
    """Pass each row through the stages of `tier` until it exits.

    `compute_outputs` maps the index of a stage and row indices to that stage's raw outputs.
    """
    stage, rows = stages[0], np.arange(row_count)
    outputs = ngram_outputs = compute_outputs(0, rows)
    probabilities, margins = stage.compute_probabilities(task, outputs), np.full(row_count, np.inf)
    for index in select_encoder_indices(len(stages), tier):
        if tier == "default":
            rows = rows[~stage.should_exit(task, probabilities[rows], outputs.scores)]
        if not len(rows):
            return CascadeOutputs(probabilities, margins)
        stage, outputs = stages[index], compute_outputs(index, rows)
        outputs = outputs.add_logits(stage.ngram_weight, ngram_outputs.logits[rows])
        probabilities[rows] = stage.compute_probabilities(task, outputs)
    margins[rows] = stage.compute_margins(outputs)
    return CascadeOutputs(probabilities, margins)


def select_encoder_indices(stage_count: int, tier: str) -> range:
    """Return the indices of the stages after the first that `tier` may run."""
    first = {"accurate": stage_count - 1, "default": 1, "fastest": stage_count}[tier]
    return range(first, stage_count)


def compute_prototype_similarity(
    features: np.ndarray, prototypes: np.ndarray | None
) -> np.ndarray | None:
    """Return the cosine of each row of `features` to the nearest unit-length row of `prototypes`.

    One product per row makes the rounding independent of the batch.
    """
    if prototypes is None:
        return None
    return np.array([(prototypes @ row).max() / np.linalg.norm(row) for row in features])
