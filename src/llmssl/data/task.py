"""The classification task: its ordered classes, and whether it is multi-label."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, format_list
from .labels import get_cell_labels, get_label_key, is_structured, to_scalar

MAX_CLASSES = 2000
DISCOVERY_HINT = "If you have no classes yet, `llmssl discover FILE -o task.json` proposes some."


@dataclass(frozen=True)
class Task:
    """The classes, and the operations that differ between single-label and multi-label tasks.

    Array arguments have shape (row_count, class_count).
    """

    labels: tuple[Any, ...]  # in their original types
    descriptions: tuple[str, ...]
    instruction: str
    multi_label: bool = False
    # The decision rule of a multi-label task: the probability that each label must exceed, and
    # whether a text below all of them gets its likeliest label.
    thresholds: tuple[float, ...] | float = 0.5
    requires_label: bool = False
    # From --rename: the label that each further name stands for, and the task before it.
    aliases: dict[str, Any] = field(default_factory=dict, hash=False)
    source: Task | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(str(label) for label in self.labels)

    @property
    def class_phrases(self) -> list[str]:
        """Each class's name and description, as one text to embed."""
        pairs = zip(self.names, self.descriptions, strict=True)
        return [name.replace("_", " ") + (f": {text}" if text else "") for name, text in pairs]

    @cached_property
    def _class_indices(self) -> dict[str, int]:
        indices = {get_label_key(label): index for index, label in enumerate(self.labels)}
        aliases = self.aliases.items()
        return {get_label_key(name): indices[get_label_key(x)] for name, x in aliases} | indices

    def get_class_index(self, label: Any) -> int | None:
        return self._class_indices.get(get_label_key(label))

    def activate(self, logits: np.ndarray) -> np.ndarray:
        """Return probabilities: the sigmoid if multi-label, else the softmax."""
        if self.multi_label:
            return np.exp(-np.logaddexp(0, -logits))
        values = np.exp(logits - logits.max(axis=-1, keepdims=True))
        values /= values.sum(axis=-1, keepdims=True)
        return values

    def compute_logits(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the inverse of `activate`, in float64."""
        clipped = probabilities.astype(np.float64).clip(1e-9, 1 - 1e-9)
        return np.log(clipped / (1 - clipped) if self.multi_label else clipped)

    def compute_log_loss(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the cross-entropy, shape (row_count,). `targets` may be probabilities."""
        if self.multi_label:
            return (np.logaddexp(0, logits) - targets * logits).sum(axis=1)
        shifted = logits - logits.max(axis=1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=1)) - (targets * shifted).sum(axis=1)

    def predict_classes(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the predicted classes as a boolean matrix. A row of NaN has none."""
        is_highest = np.arange(len(self.labels)) == probabilities.argmax(axis=1)[:, None]
        if not self.multi_label:
            return is_highest & ~np.isnan(probabilities)
        is_above = probabilities > self.thresholds
        needs_label = self.requires_label & ~is_above.any(axis=1, keepdims=True)
        return is_above | (needs_label & is_highest & (probabilities > 0))

    def is_correct(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return exact matches, shape (row_count,). A row of NaN never matches."""
        return (
            (self.predict_classes(probabilities) == (labels > 0)) & ~np.isnan(probabilities)
        ).all(axis=1)

    def compute_confidence(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the probability that the prediction is an exact match, shape (row_count,)."""
        if self.multi_label:
            decided = self.predict_classes(probabilities)
            return self.compute_expected_accuracy(probabilities, decided)
        return probabilities.max(axis=1)

    def compute_expected_accuracy(
        self, probabilities: np.ndarray, decided: np.ndarray
    ) -> np.ndarray:
        """Return the probability of each row of the boolean `decided`, shape (row_count,)."""
        if self.multi_label:
            return np.where(decided, probabilities, 1 - probabilities).prod(axis=1)
        return (probabilities * decided).sum(axis=1)

    def compute_accuracy_gains(
        self, reference: np.ndarray, candidate: np.ndarray, baseline: np.ndarray
    ) -> np.ndarray:
        """Return per row how much likelier `candidate` is to be correct than `baseline`.

        `reference` holds the probabilities of the true labels.
        """
        new, old = (
            self.compute_expected_accuracy(reference, self.predict_classes(p))
            for p in (candidate, baseline)
        )
        return new - old

    def compute_margin_uncertainty(self, probabilities: np.ndarray) -> np.ndarray:
        """Return 1 minus the margin between the two likeliest classes, shape (row_count,)."""
        if self.multi_label:
            return 1 - self.compute_confidence(probabilities)
        second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
        return 1 - (best - second)

    def to_distributions(self, probabilities: np.ndarray) -> np.ndarray:
        """Make the last axis sum to 1: in a multi-label task, each label becomes (no, yes)."""
        values = probabilities.astype(np.float32)
        return np.stack([1 - values, values], axis=-1) if self.multi_label else values

    def decode(self, probabilities: np.ndarray) -> list[Any]:
        """Return each row's label or list of labels; None for a row of NaN."""
        if self.multi_label:
            decoded: list[Any] = [
                list(compress(self.labels, row)) for row in self.predict_classes(probabilities)
            ]
        else:
            decoded = [self.labels[index] for index in probabilities.argmax(axis=1).tolist()]
        for row in np.flatnonzero(np.isnan(probabilities[:, 0])):
            decoded[row] = None
        return decoded

    def list_confidences(self, probabilities: np.ndarray, is_known: np.ndarray) -> list[Any]:
        """Return each row's confidence; None for a row of NaN, and outside the mask `is_known`."""
        values = np.where(is_known, self.compute_confidence(probabilities).astype(float), np.nan)
        return [value if value >= 0 else None for value in values.tolist()]


def define_task(
    cells: Sequence[Any],
    file: Path | dict[str, Any] | None = None,
    labels: str | list[Any] | None = None,
    instruction: str | None = None,
    multi_label: bool = False,
) -> Task:
    """Return the declared task, or else infer its classes from the parsed label `cells`.

    Args:
        file: The value of --task: a JSON file, or its content.
        labels: The value of --labels: the classes, as a list or joined by commas.
        instruction: Takes precedence over the instruction in `file`.
    """
    if file is not None and labels is not None:
        raise InputError("Give the classes once: either --task or --labels.")
    found = {get_label_key(label): label for label in find_classes(cells, multi_label)}
    if file is not None:
        declared, file_instruction = _read_task(file)
        instruction = instruction or file_instruction
    else:
        names = labels.split(",") if isinstance(labels, str) else labels
        declared = [(name, "") for name in (found.values() if names is None else names)]
    if any(is_structured(name) for name, _ in declared):
        raise InputError("Each of --labels must be a name or a number, not a list or dict.")
    declared = [(to_scalar(name), text) for name, text in declared if str(name).strip()]
    check_classes([name for name, _ in declared])

    def restore_type(name: Any) -> Any:
        # JSON keys and options are always strings, so the data determines whether "1" is a number.
        data_label = found.get(get_label_key(name), name)
        return name if isinstance(data_label, str) else data_label

    default = "Decide which labels fit" if multi_label else "Decide which label best fits"
    return Task(
        labels=tuple(restore_type(name) for name, _ in declared),
        descriptions=tuple(text for _, text in declared),
        instruction=instruction or f"{default} the text.",
        multi_label=multi_label,
    )


def find_classes(cells: Sequence[Any], multi_label: bool) -> list[Any]:
    """Return the sorted classes of the parsed `cells`, each in its most frequent spelling."""
    spelling_counts = Counter(
        label for cell in cells for label in get_cell_labels(cell, multi_label) or ()
    )
    found: dict[str, Any] = {}
    for label in sorted(spelling_counts, key=lambda label: (-spelling_counts[label], str(label))):
        found.setdefault(get_label_key(label), label)
    return sorted(found.values(), key=get_sort_key)


def get_sort_key(label: Any) -> tuple[bool, Any]:
    """Return a key that sorts numbers before strings."""
    return isinstance(label, str), label


def _read_task(file: Path | dict[str, Any]) -> tuple[list[tuple[Any, str]], str]:
    """Return the name and description of each class, and the instruction."""
    example = '{"instruction": "...", "labels": {"name": "description"}}'
    try:
        content = file if isinstance(file, dict) else json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the task file {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON ({error}). Write it as {example}.") from None
    labels = content.get("labels") if isinstance(content, dict) else None
    if isinstance(labels, list) and not any(isinstance(name, dict | list) for name in labels):
        labels = dict.fromkeys(labels)
    if not isinstance(labels, dict):
        raise InputError(f"The task has no labels. Write it as {example}.")
    if any(map(is_structured, [content.get("instruction"), *labels.values()])):
        raise InputError(
            f"The task's instruction and descriptions must be strings, as in {example}."
        )
    declared = [(name, str(text or "")) for name, text in labels.items()]
    return declared, str(content.get("instruction") or "")


def check_classes(labels: list[Any]) -> None:
    if not labels:
        raise InputError(
            "No row has a label. Label a few rows of each class, "
            f"or name the classes with --labels a,b,c or --task. {DISCOVERY_HINT}"
        )
    if len(labels) == 1:
        raise InputError(
            f"There is only one class, '{labels[0]}'; a classifier needs at least two. "
            "Label rows of another class, or name all classes with --labels."
        )
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"There are {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that --label-column names the right column."
        )
    if repeated := [key for key, count in Counter(map(get_label_key, labels)).items() if count > 1]:
        raise InputError(
            f"The task names a class twice: {format_list(repeated)}. Keep one spelling."
        )
