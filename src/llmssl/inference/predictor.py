"""Predict with a model directory's cascade: the n-gram stage, then encoders, with early exits."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..data.frames import extract_texts
from ..data.task import Task
from ..errors import InputError, format_list, make_unknown_error
from .artifact import (
    FINGERPRINTS,
    GUARANTEES,
    MANIFEST,
    Files,
    make_retraining_error,
    read_files,
    read_manifest,
)
from .encoder_stage import EncoderStage
from .explanations import Explanation, explain_text
from .fingerprints import TrainingFingerprints
from .guarantees import Guarantees
from .hub import locate_model
from .ngram_classifier import NgramClassifier
from .stages import CascadeOutputs, Stage, StageOutputs, run_cascade, select_encoder_indices

TIERS = ("accurate", "default", "fastest")
_CHUNK_SIZE = 1024


class Predictor:
    """A trained model. `tier` is one of TIERS, and defaults to the one in `manifest`."""

    def __init__(self, manifest: dict[str, Any], files: Files, tier: str | None = None) -> None:
        self.manifest, self.files = manifest, files
        self.tier = tier or manifest["tier"]
        if self.tier not in TIERS:
            raise make_unknown_error("tier", self.tier, TIERS)
        stored_task = manifest["task"]
        self.task = Task(
            tuple(stored_task["labels"]),
            tuple(stored_task["descriptions"]),
            stored_task["instruction"],
            stored_task["multi_label"],
            aliases=stored_task.get("aliases", {}),
            **manifest.get("decision", {}),
        )
        # A model from `Classifier` lists its classes sorted, as scikit-learn requires.
        self.class_order = manifest.get("class_order", slice(None))
        self.classes_ = make_label_array(self.task.labels)[self.class_order]
        self.stages = [*map(Stage.from_manifest, manifest["stages"])]
        self.ngrams = NgramClassifier.from_bytes(files[self.stages[0].graph])
        self._encoders = [EncoderStage(stage, files) for stage in self.stages[1:]]
        self.head_tail_tokenizer = self._encoders[0].tokenizer  # also the n-gram stage's

    @classmethod
    def from_files(cls, files: Files, tier: str | None = None) -> Self:
        """Open a model directory that is in memory. Its checksums are not verified."""
        return cls(json.loads(files[MANIFEST]), files, tier)

    @classmethod
    def from_directory(cls, location: str | os.PathLike[str], tier: str | None = None) -> Self:
        """`location` is a model directory, or hf://owner/name."""
        directory = locate_model(location)
        manifest = read_manifest(directory)
        try:
            names = [n for stage in manifest["stages"] for n in Stage.from_manifest(stage).files]
            files = read_files(directory, manifest, [*names, FINGERPRINTS, GUARANTEES])
            return cls(manifest, files, tier)
        except (KeyError, TypeError, IndexError) as error:
            raise InputError(f"{directory / MANIFEST} is damaged: {error}.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.manifest, self.files, self.tier)

    def __repr__(self) -> str:
        return f"<llmssl model, tier {self.tier}: {format_list(self.task.names, 10)}>"

    @cached_property
    def fingerprints(self) -> TrainingFingerprints:
        if FINGERPRINTS in self.files:  # `push --public` omits it
            return TrainingFingerprints.from_bytes(self.files[FINGERPRINTS])
        return TrainingFingerprints.from_texts([], [], np.zeros((0, len(self.classes_))))

    @cached_property
    def _guarantees(self) -> Guarantees:
        return json.loads(self.files[GUARANTEES])[self.tier]

    def get_guarantees(self, feature: str) -> Guarantees:
        """Return those of this tier. Raises InputError, which names `feature`, for none."""
        if GUARANTEES not in self.files:
            raise make_retraining_error(f"lacks the data for {feature}")
        return self._guarantees

    def warm_up(self) -> None:
        """Load and run the encoders now, so that the first prediction does not wait for them."""
        for index in select_encoder_indices(len(self.stages), self.tier):
            encoder = self._encoders[index - 1]
            encoder.compute_outputs(encoder.tokenizer.encode_unclipped(["one", "two"]))

    def predict_proba(self, texts: Iterable[Any]) -> np.ndarray:
        """Return shape (text_count, class_count), in the order of `classes_`.

        A blank text gets a row of NaN.
        """
        return self.compute_probabilities(texts)[:, self.class_order]

    def compute_probabilities(
        self, texts: Iterable[Any], advance: Callable[[int], None] | None = None
    ) -> np.ndarray:
        """Like `predict_proba`, with the columns in the order of `task.labels`."""
        return self.compute_outputs(self.extract_texts(texts), advance).probabilities

    def extract_texts(self, texts: Iterable[Any]) -> list[str]:
        """Return `texts` as strings. Of a table, use the columns that training used."""
        return extract_texts(texts, self.manifest["columns"]["text"])

    def compute_outputs(
        self, cleaned: list[str], advance: Callable[[int], None] | None = None
    ) -> CascadeOutputs:
        """`advance` is called with the number of `cleaned` texts in each completed chunk."""
        row_by_text: dict[str, int] = {}
        first_rows = [row_by_text.setdefault(text, row) for row, text in enumerate(cleaned)]
        probabilities = np.full((len(cleaned), len(self.classes_)), np.nan)
        margins = np.full(len(cleaned), np.inf)
        for start in range(0, len(cleaned), _CHUNK_SIZE):
            chunk = range(start, min(start + _CHUNK_SIZE, len(cleaned)))
            if rows := [row for row in chunk if cleaned[row] and first_rows[row] == row]:
                outputs = self._run_cascade([cleaned[row] for row in rows])
                probabilities[rows] = outputs.probabilities
                margins[rows] = outputs.in_distribution_margins
            if advance:
                advance(len(chunk))
        has_repeats = len(row_by_text) < len(cleaned)
        return CascadeOutputs(probabilities, margins).take(first_rows if has_repeats else ...)

    def compute_features(self, texts: list[str]) -> np.ndarray:
        """Return the student's features for `texts`, none of which may be blank."""
        return self._encoders[0].compute_features(texts)

    def explain_text(self, text: str) -> Explanation:
        """Return the runner-up and the evidence for `text`, which must not be blank."""
        return explain_text(
            self.task, lambda texts: self.compute_outputs(texts).probabilities, text
        )

    def _run_cascade(self, texts: list[str]) -> CascadeOutputs:
        tokens = self.head_tail_tokenizer.encode_unclipped(texts)

        def compute_outputs(index: int, rows: np.ndarray) -> StageOutputs:
            if not index:
                return StageOutputs(*self.ngrams.compute_outputs(tokens))
            encoder = self._encoders[index - 1]
            return encoder.compute_outputs(
                tokens.iterate_rows(rows.tolist())
                if encoder.tokenizer is self.head_tail_tokenizer
                else encoder.tokenizer.encode_unclipped([texts[row] for row in rows])
            )

        return run_cascade(self.task, self.stages, self.tier, len(texts), compute_outputs)


def make_label_array(labels: Sequence[Any]) -> np.ndarray:
    """Return shape (len(labels),). np.array would convert mixed types to strings, lists to rows."""
    if {type(label) for label in labels} in ({int}, {float}, {bool}):
        return np.array(labels)
    return np.fromiter(labels, dtype=object, count=len(labels))
