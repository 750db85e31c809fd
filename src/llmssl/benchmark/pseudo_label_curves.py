"""The quantity and quality of pseudo-labels over training, as Chen et al. 2023 define them."""

from itertools import batched

import numpy as np

from ..data.rows import Rows, encode_labels
from ..data.task import Task
from ..training.trainer import StepEvent


class PseudoLabelTracker:
    """Compares each step's targets with the labels of `pool`, which the training never sees."""

    def __init__(self, task: Task, pool: Rows) -> None:
        self._task = task
        self._labels = dict(zip(pool.texts, encode_labels(pool, task), strict=True))
        # For each step with targets: its number, their count, their weight, and the correct weight.
        self._steps: list[tuple[int, int, float, float]] = []

    def record_step(self, event: StepEvent) -> None:
        if event.targets is None:
            return
        probabilities, weights = (values.detach().float().cpu().numpy() for values in event.targets)
        labels = np.array([self._labels[text] for text in event.unlabelled_texts])
        is_correct = probabilities.argmax(-1) == self._task.to_distributions(labels).argmax(-1)
        totals = (weights.size, float(weights.sum()), float((weights * is_correct).sum()))
        self._steps.append((event.step, *totals))

    def summarise_steps(self, point_count: int) -> list[dict[str, float]]:
        """Return the mean weight of a target, and the weighted accuracy, for windows of steps."""
        points = []
        for window in batched(self._steps, -(-len(self._steps) // point_count) or 1, strict=False):
            _, count, weight, correct_weight = np.sum(window, axis=0).tolist()
            quality = {"quality": correct_weight / weight} if weight else {}
            points.append({"step": window[-1][0], "quantity": weight / count, **quality})
        return points
