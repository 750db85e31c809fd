"""Stage: build the cascade: an n-gram classifier, the student, and perhaps the assistant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from ..data.splits import CorpusSplit
from ..data.task import Task
from ..data.tokenizer import Tokens, take_within_budget
from ..evaluation.monitoring import build_feature_mean
from ..inference.encoder_stage import Encode, encode_windows
from ..inference.guarantees import FeatureMean
from ..inference.ngram_classifier import NgramClassifier
from ..inference.stages import StageOutputs, compute_prototype_similarity
from ..modeling.student import FEATURE_NORM, Student
from ..training.config import NgramConfig, PrototypeConfig
from ..training.ngram_classifier import fit_ngram_classifier
from ..training.privacy import TokenClusters
from ..training.prototypes import fit_prototypes
from ..utils.devices import release_memory
from .recipe import Recipe
from .student import TrainingResult


@dataclass(frozen=True)
class FittedEncoder:
    model: Student
    encode: Encode
    prototypes: np.ndarray | None  # shape (prototype_count, feature_count)
    feature_mean: FeatureMean | None
    # If it was exported: the graph, and how it compares with the float model.
    graph: bytes = b""
    export_check: dict[str, Any] = field(default_factory=dict)

    def compute_outputs(self, texts: list[str]) -> StageOutputs:
        tokenizer = self.model.head_tail_tokenizer
        logits, features = encode_windows(self.encode, tokenizer, tokenizer.encode_unclipped(texts))
        prototypes = None if self.prototypes is None else self.prototypes.astype(np.float32)
        return StageOutputs(logits, compute_prototype_similarity(features, prototypes))

    def compute_cost(self, texts: list[str]) -> float:
        """Return the mean number of tokens times the number of layers."""
        token_count = fmean(map(len, self.model.tokenize(texts)))
        return token_count * self.model.encoder.config.num_hidden_layers


@dataclass(frozen=True)
class Cascade:
    """The stages before calibration."""

    ngrams: NgramClassifier  # reads the student's tokens
    encoders: list[FittedEncoder]  # the student, then the assistant if there is one

    def compute_outputs(self, texts: list[str]) -> list[StageOutputs]:
        """Return the outputs of each stage, in order."""
        tokens = self.encoders[0].model.head_tail_tokenizer.encode_unclipped(texts)
        outputs = [encoder.compute_outputs(texts) for encoder in self.encoders]
        return [StageOutputs(*self.ngrams.compute_outputs(tokens)), *outputs]


def export_cascade(
    split: CorpusSplit,
    trainings: Sequence[TrainingResult],
    clusters: TokenClusters,
    cache_directory: Path,
    recipe: Recipe,
) -> Cascade:
    """Export the encoders to ONNX, and fit the other parts, with the precision that is saved."""
    # Imported only now, because onnx and onnxruntime would add to the teacher's peak memory.
    from ..export.onnx_export import export_student
    from ..inference.onnx_encoder import OnnxEncoder

    task, encoders = split.corpus.task, []
    texts = split.corpus.get_texts(split.pool + split.ensemble_labelled)
    ngrams = _fit_ngrams(task, trainings[0], clusters, recipe.ngram)
    for training in trainings:
        release_memory()
        graph, check = export_student(training.student, task, texts, cache_directory, recipe.export)
        release_memory()
        encode = OnnxEncoder(graph).compute_outputs
        encoder = _fit_encoder(encode, training, recipe.prototypes)
        encoders.append(replace(encoder, graph=graph, export_check=check))
    return Cascade(NgramClassifier.from_bytes(ngrams.to_bytes()), encoders)


def _compute_features(model: Student, tokens: Tokens) -> torch.Tensor:
    return model.compute_in_batches(tokens, "Validating", model.compute_features)


def build_float_cascade(
    task: Task,
    trainings: Sequence[TrainingResult],
    clusters: TokenClusters,
    recipe: Recipe,
    compute_features: Callable[[Student, Tokens], torch.Tensor] = _compute_features,
) -> Cascade:
    """Fit the stages around encoders that are not exported."""

    def fit_encoder(training: TrainingResult) -> FittedEncoder:
        model = training.student

        @torch.no_grad()
        def encode(tokens: Tokens) -> list[np.ndarray]:
            features = compute_features(model, tokens)
            return [model.classify(features.to(model.device)).cpu().numpy(), features.numpy()]

        return _fit_encoder(encode, training, recipe.prototypes)

    ngrams = _fit_ngrams(task, trainings[0], clusters, recipe.ngram)
    return Cascade(ngrams, [*map(fit_encoder, trainings)])


def _fit_ngrams(
    task: Task, training: TrainingResult, clusters: TokenClusters, config: NgramConfig
) -> NgramClassifier:
    """Fit on the labels, and on the pseudo-labels that the method has."""
    rows = training.rows
    labels, has_target = rows.labels[: config.max_labels], ~np.isnan(rows.probabilities[:, 0])
    texts = [*rows.texts[: len(labels)], *compress(rows.texts[len(rows.labels) :], has_target)]
    targets = np.concatenate([labels, rows.probabilities[has_target]])
    return fit_ngram_classifier(
        task, training.student, clusters, texts, targets, len(labels), config
    )


def _fit_encoder(
    encode: Encode, training: TrainingResult, config: PrototypeConfig
) -> FittedEncoder:
    """Summarise the features of a sample of the training texts, preferably unlabelled ones."""
    rows, model = training.rows, training.student
    pool = rows.texts[len(rows.labels) :]
    texts = (pool + rows.texts[: len(rows.labels)])[: config.max_texts]
    budget = 0 if training.embed else config.token_budget
    tokens = take_within_budget(model.tokenize(texts), budget, config.min_texts)
    features = encode_windows(encode, model.head_tail_tokenizer, tokens)[1]
    if training.embed:  # the other texts are not encoded again, but shifted by the mean int8 error
        known = FEATURE_NORM * np.hstack(training.embed.embed_blocks(texts))
        shift = (features - known[: len(tokens)]).mean(axis=0)
        features = np.concatenate([features, known[len(tokens) :] + shift])
    # The labelled texts may have been drawn per class.
    mean = build_feature_mean(features[: len(pool)]) or build_feature_mean(features)
    return FittedEncoder(model, encode, fit_prototypes(features, config), mean)
