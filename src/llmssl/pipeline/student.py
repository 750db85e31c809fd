"""Stage: fine-tune the student."""

import copy
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from ..data.splits import CorpusSplit
from ..data.task import Task
from ..ensemble.held_out import predict_held_out
from ..methods import Method
from ..methods.registry import get_method_name
from ..methods.rounds.base import Pool, Rounds
from ..modeling.embedding_cache import EmbeddingCache
from ..modeling.student import Student
from ..settings import Settings
from ..training.augmentation.views import Augmentation, Views
from ..training.checkpoint import CheckpointStore
from ..training.config import TrainingConfig
from ..training.distributed import DistributedContext
from ..training.plan import DataStatistics, TrainingPlan, make_plan
from ..training.regression import fit_head
from ..training.trainer import StepCallback, Trainer
from .encoder_selection import Encoder
from .pseudo_labels import PseudoLabels
from .recipe import Recipe


@dataclass(frozen=True)
class TrainingRows:
    texts: list[str]  # the labelled texts, then the unlabelled ones
    labels: np.ndarray  # shape (labelled_count, class_count)
    # As in `PseudoLabels`, shape (unlabelled_count, class_count).
    probabilities: np.ndarray
    targets: np.ndarray


@dataclass(frozen=True)
class StudentSpec:
    """How to train a student. The final student and the validation student share one."""

    encoder: Encoder
    method: Method  # never started; each student trains with a copy
    augmentation: Augmentation
    plan: TrainingPlan
    config: TrainingConfig


@dataclass(frozen=True)
class TrainingResult:
    student: Student
    rows: TrainingRows
    curves: list[dict[str, float]]
    embed: EmbeddingCache | None = None  # the student's own features, if it was not fine-tuned


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Seed torch and enable gradients, and restore the caller's state afterwards."""
    with torch.enable_grad(), torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def select_training_rows(
    split: CorpusSplit, pseudo_labels: PseudoLabels, method: Method, excluded: Collection[int] = ()
) -> TrainingRows:
    """Return what `method` learns from, less the corpus rows `excluded`."""
    corpus, pool = split.corpus, split.training_pool if method.uses_pool else []
    is_labelled_kept = ~np.isin(corpus.labelled, list(excluded))
    pool_indices = np.flatnonzero(~np.isin(pool, list(excluded)))
    rows = [*compress(corpus.labelled, is_labelled_kept), *(pool[i] for i in pool_indices)]
    return TrainingRows(
        texts=corpus.get_texts(rows),
        labels=corpus.labels[is_labelled_kept],
        probabilities=pseudo_labels.probabilities[pool_indices],
        targets=pseudo_labels.targets[pool_indices],
    )


def plan_training(
    split: CorpusSplit,
    rows: TrainingRows,
    encoder: Encoder,
    method: Method,
    settings: Settings,
    recipe: Recipe,
) -> TrainingPlan:
    """The pool counts even for a method that does not use it, so that methods get equal steps."""
    texts = split.corpus.get_texts(split.ensemble_labelled[:100] + split.pool[:500])
    std = float(encoder.embed(texts).var(axis=0).sum() ** 0.5) if method.uses_ensemble else 0.0
    # With identical texts, the short fine-tune's learning rate would be 0.
    is_short_finetune = method.uses_ensemble and settings.optimiser == "short" and std > 0
    pretrained, disagreement = encoder.embed.get_student(), 0.0
    if is_short_finetune and settings.effort != "quick":
        disagreement = _measure_disagreement(split.corpus.task, rows, encoder, recipe)
    mean_tokens = fmean(map(len, pretrained.tokenize(texts)))
    pool_size = len(split.training_pool if is_short_finetune else split.pool)
    statistics = DataStatistics(len(rows.labels), pool_size, mean_tokens, std, disagreement)
    return make_plan(settings, statistics, pretrained, recipe.training, is_short_finetune)


def _measure_disagreement(
    task: Task, rows: TrainingRows, encoder: Encoder, recipe: Recipe
) -> float:
    """Return how often a probe on the frozen `encoder` misses a held-out label or pseudo-label."""
    targets = np.concatenate([rows.labels, rows.targets])
    indices = np.flatnonzero(~np.isnan(targets[:, 0]))[: recipe.training.agreement_rows]
    texts, targets = [rows.texts[index] for index in indices], targets[indices]
    logits = predict_held_out(task, encoder.embed, texts, targets, recipe.ensemble)
    return 1 - float(task.is_correct(task.predict_classes(targets), task.activate(logits)).mean())


def train_student(
    task: Task,
    rows: TrainingRows,
    spec: StudentSpec,
    initial_weights: bytes | None = None,
    checkpoint_directory: Path | None = None,
    on_step: StepCallback | None = None,
    distributed: DistributedContext | None = None,
) -> TrainingResult:
    """Initialise the head and run the method. Writes checkpoints, if given a directory.

    Args:
        initial_weights: An earlier model's weights file. Only the student starts from it: the
            ensemble is cross-validated, and these weights know the labels.
    """
    embed, method = spec.encoder.embed, copy.deepcopy(spec.method)
    student = copy.deepcopy(embed.get_student())
    if initial_weights:
        student.load_encoder(initial_weights)
        embed = EmbeddingCache(lambda: student)
    _initialise_head(task, student, embed, rows, spec)
    if not spec.plan.steps:
        return TrainingResult(student, rows, [], embed)
    labels, targets = (
        torch.as_tensor(task.to_distributions(values)).nan_to_num()
        for values in (rows.labels, rows.targets)
    )
    views = Views(student, rows.texts, len(labels), spec.augmentation, spec.config)
    pool = Pool(np.arange(len(labels), len(rows.texts)), targets)
    trainer = Trainer(
        student, views, labels, pool, spec.plan, on_step, spec.config, distributed=distributed
    )
    if checkpoint_directory:
        name, names = get_method_name(method), spec.augmentation.names
        metadata = (spec.plan, spec.config, name, method.settings, names, views.tokens)
        tensors = [labels, targets, *student.parameters()]
        trainer.checkpoints = CheckpointStore(checkpoint_directory, tensors, metadata)
    student = (
        method.run(trainer)
        if isinstance(method, Rounds) and len(pool.ids)
        else trainer.train(method)
    )
    student.resize_head(len(task.labels))
    return TrainingResult(student, rows, trainer.summarise_curves())


def _initialise_head(
    task: Task, student: Student, embed: EmbeddingCache, rows: TrainingRows, spec: StudentSpec
) -> None:
    if spec.plan.optimiser == "usb" and spec.plan.steps:
        weight = spec.config.usb_head_std * torch.randn(len(task.labels), student.hidden_size)
        student.set_head(weight, torch.zeros(len(task.labels)))
        return
    label_count, uses_ensemble = len(rows.labels), spec.method.uses_ensemble
    # Methods without the ensemble start from the labels alone, as their papers do.
    pool = np.flatnonzero(~np.isnan(rows.targets[:, 0]) & (uses_ensemble or not label_count))
    used_count = min(label_count, spec.config.max_head_labels)
    indices = [*range(used_count), *(label_count + pool)]
    blocks = embed.embed_blocks([rows.texts[index] for index in indices])[: 1 + uses_ensemble]
    targets = np.concatenate([rows.labels, rows.targets])[indices]
    student.set_head(
        *map(torch.tensor, fit_head(task, blocks, targets, used_count, spec.config.head_regression))
    )
