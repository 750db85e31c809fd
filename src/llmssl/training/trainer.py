"""The training loop, which all methods share."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import batched, count, islice
from statistics import fmean
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from ..errors import LlmsslError
from ..methods import Method, Run, Targets
from ..methods.rounds.base import Pool
from ..modeling.student import Student
from ..utils.progress import log_info, track_progress
from .augmentation.views import Views
from .checkpoint import CheckpointStore
from .config import TrainingConfig
from .distributed import DistributedContext
from .optimiser import Optimiser
from .plan import TrainingPlan
from .rare_classes import compute_rare_class_margins
from .step import BatchStep

# The ids of a round's independent random streams.
_LABELLED_STREAM, _POOL_STREAM, _STEP_STREAM, _FINAL_STREAM = 1, 2, 3, 4


@dataclass(frozen=True)
class StepEvent:
    step: int  # from 1
    step_count: int  # as planned
    student: Student
    unlabelled_texts: list[str]
    targets: Targets | None  # of those texts, if the method has any


StepCallback = Callable[[StepEvent], None]


@dataclass
class RoundState:
    """The state of one call of `Trainer.train`."""

    student: Student
    method: Method
    optimiser: Optimiser
    pool: Pool
    is_timed: bool
    limit: float  # in seconds if `is_timed`, else in steps
    steps_done: int = 0
    seconds_done: float = 0.0

    @property
    def elapsed(self) -> float:
        """In the unit of `limit`."""
        return self.seconds_done if self.is_timed else self.steps_done

    def state_dict(self) -> dict[str, Any]:
        return {
            "student": {name: p for name, p in self.student.named_parameters() if p.requires_grad},
            "method": self.method.state_dict(),
            "optimiser": self.optimiser.adamw.state_dict(),
            "done": (self.steps_done, self.seconds_done),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.student.load_state_dict(state["student"], strict=False)
        self.method.load_state_dict(state["method"])
        self.optimiser.adamw.load_state_dict(state["optimiser"])
        self.steps_done, self.seconds_done = state["done"]


@dataclass
class Trainer:
    """Runs a method once, or in rounds that divide the plan's steps between them.

    Implements, and is documented by, the protocol `methods.rounds.base.Trainer`.
    """

    initial_student: Student
    views: Views  # of the labelled texts, followed by the pool's
    labels: Tensor  # shape (labelled_count, class_count), or (labelled_count, label_count, 2)
    pool: Pool
    plan: TrainingPlan
    on_step: StepCallback | None = None
    config: TrainingConfig = TrainingConfig()
    checkpoints: CheckpointStore | None = None
    distributed: DistributedContext | None = None
    curves: list[dict[str, float]] = field(default_factory=list)  # the metrics of each step
    round_number: int = 0

    def train(
        self,
        method: Method,
        pool: Pool | None = None,
        fraction: float = 1.0,
        student: Student | None = None,
    ) -> Student:
        pool = (pool or self.pool) if method.uses_pool else self.pool[np.arange(0)]
        student = student or copy.deepcopy(self.initial_student)
        self.round_number += 1
        unstarted_method = copy.deepcopy(method) if self.distributed else None
        state = self.start_round(student, method, pool, fraction)

        if self.checkpoints and (checkpoint := self.checkpoints.load_state(self.round_number)):
            state.load_state_dict(checkpoint)
            self.curves = checkpoint["curves"]
            log_info(f"Resuming after step {len(self.curves):,}.")
        if self.distributed:
            self.distributed.send_job(
                {
                    "student": (student.init_arguments, student.state_dict()),
                    "trainer": (self.views, self.labels, self.pool, self.plan, None, self.config),
                    "round_number": self.round_number,
                    "round": (unstarted_method, pool, fraction),
                    "state": state.state_dict(),
                }
            )
        self.run_round(state)
        # Reseed, so that later draws do not depend on whether this round was resumed.
        _seed_torch_from(self.make_rng(_FINAL_STREAM))
        return cast(Student, method.result(student)).eval()

    def start_round(
        self, student: Student, method: Method, pool: Pool, fraction: float
    ) -> RoundState:
        plan, steps = self.plan, max(1, round(self.plan.steps * fraction))
        _seed_torch_from(self.make_rng())
        student.resize_head(self.labels.shape[1] + method.extra_classes)
        optimiser = Optimiser(student, plan, self.config)
        method.start(Run(len(pool.ids), tuple(self.labels.shape[1:]), steps, student))
        method.to(student.device)
        limit = plan.seconds * fraction if plan.seconds else steps
        return RoundState(student, method, optimiser, pool, bool(plan.seconds), limit)

    def run_round(self, state: RoundState) -> None:
        plan, pool, student, method = self.plan, state.pool, state.student, state.method
        device, given = student.device, pool.given.to(student.device)
        weights = (torch.ones(len(given)) if pool.weights is None else pool.weights).to(device)
        labelled = self._iterate_batches(len(self.labels), plan.batch_size, _LABELLED_STREAM)
        unlabelled = self._iterate_batches(len(pool.ids), plan.unlabelled_batch_size, _POOL_STREAM)
        batches = islice(zip(labelled, unlabelled, strict=True), state.steps_done, None)
        margins: Tensor | float = 0.0
        if method.uses_ensemble and self.labels.ndim == 2:
            class_margins = compute_rare_class_margins(self.labels.numpy(), len(pool.ids))
            padded = np.pad(class_margins, (0, method.extra_classes))
            margins = self.config.rare_class_margin * torch.as_tensor(padded, device=device)

        for progress in self._iterate_steps(state):
            _seed_torch_from(rng := self.make_rng(_STEP_STREAM, state.steps_done))
            (labelled_ids, _), (rows, ends_pass) = next(batches)
            step = BatchStep(
                student=student,
                views=self.views,
                rng=rng,
                progress=progress,
                ends_pass=ends_pass,
                labelled_ids=labelled_ids,
                labels=self.labels[labelled_ids].to(device),
                unlabelled_ids=pool.ids[rows],
                rows=torch.as_tensor(rows, device=device),
                given=given[rows],
                given_weights=weights[rows],
                label_margins=margins,
                distributed=self.distributed,
            )
            loss = method.loss(step)
            if not loss.isfinite():
                raise LlmsslError("Training diverged. Try a lower --learning-rate.")
            state.optimiser.step(loss, progress, self.distributed)
            method.after_step(student)
            self.curves.append({"loss": loss.item(), **step.metrics})
            if self.on_step:
                texts = [self.views.texts[text_id] for text_id in step.unlabelled_ids]
                result = cast(Student, method.result(student))
                self.on_step(StepEvent(len(self.curves), plan.steps, result, texts, step.targets))

    def _iterate_steps(self, state: RoundState) -> Iterator[float]:
        """Yield each step's progress, from 0 to 1. Then advance `state`, and save it if due."""
        title = "Training, seconds" if state.is_timed else "Training"
        with track_progress(title, math.ceil(state.limit) - int(state.elapsed)) as advance:
            start_time = time.monotonic() - state.seconds_done
            while (elapsed := state.elapsed) < state.limit:
                yield (elapsed if state.is_timed else elapsed + 0.5) / state.limit
                state.steps_done += 1
                state.seconds_done = time.monotonic() - start_time
                if self.distributed and state.is_timed:
                    state.seconds_done = self.distributed.broadcast_value(state.seconds_done)
                advance(int(state.elapsed) - int(elapsed))
                if (store := self.checkpoints) and (
                    store.is_save_due or state.elapsed >= state.limit
                ):
                    store.save_state(
                        self.round_number, state.state_dict() | {"curves": self.curves}
                    )

    def _iterate_batches(
        self, row_count: int, batch_size: int, stream: int
    ) -> Iterator[tuple[np.ndarray, bool]]:
        """Yield shuffled row indices endlessly, with whether each batch ends an epoch."""
        for epoch in count():
            order = self.make_rng(stream, epoch).permutation(row_count)
            batches = np.array_split(order, max(1, math.ceil(row_count / batch_size)))
            yield from ((batch, batch is batches[-1]) for batch in batches)

    def summarise_curves(self, point_count: int = 25) -> list[dict[str, float]]:
        """Return the metrics averaged over at most `point_count` windows of steps."""
        size = math.ceil(len(self.curves) / point_count)
        return [
            {"step": index * size + len(window)}
            | {
                name: round(fmean(step[name] for step in window if name in step), 4)
                for name in window[-1]
            }
            for index, window in enumerate(batched(self.curves, size, strict=False))
        ]

    def predict_logits(self, student: Student, ids: np.ndarray, dropout: bool = False) -> Tensor:
        return student.compute_in_batches(
            self.views.get_tokens(ids), "Labelling the pool", student.train(dropout)
        )

    def count_visited_rows(self, fraction: float) -> int:
        return round(self.plan.steps * fraction) * self.plan.unlabelled_batch_size

    def make_rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed, self.round_number, *stream])


def _seed_torch_from(rng: np.random.Generator) -> None:
    torch.manual_seed(int(rng.integers(2**62)))


def run_worker(distributed: DistributedContext) -> None:
    """Run each round that the main process sends. The other processes do only this."""
    while job := distributed.receive_job():
        init_arguments, weights = job["student"]
        student = Student(*init_arguments)
        student.set_head(weights["head.weight"], weights["head.bias"])
        student.load_state_dict(weights)
        trainer = Trainer(student, *job["trainer"])
        trainer.distributed, trainer.round_number = distributed, job["round_number"]
        state = trainer.start_round(student, *job["round"])
        state.load_state_dict(job["state"])
        trainer.run_round(state)
