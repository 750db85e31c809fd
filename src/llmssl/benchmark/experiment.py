"""Run one cell of a benchmark: a method on a data set, with a label count and a seed."""

import time
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from statistics import fmean
from typing import Any

import numpy as np

from ..data.rows import Corpus, Rows, build_corpus, encode_labels
from ..data.task import Task
from ..data.teacher_response import TeacherReport, stack_responses
from ..errors import InputError, TeacherError
from ..evaluation.metrics import compute_scores
from ..inference.predictor import TIERS, Predictor
from ..methods.registry import make_method
from ..modeling.student import Student
from ..pipeline.encoder_selection import EmbeddingStore
from ..pipeline.label import TableLabeller
from ..pipeline.preparation import RunOptions
from ..pipeline.train import train_model
from ..settings import Settings
from ..teachers.column import ColumnAnnotator
from ..training.trainer import StepEvent
from .protocol import Protocol
from .pseudo_label_curves import PseudoLabelTracker
from .splits import DataSet, draw_split

Result = dict[str, Any]  # a line of results.jsonl

# The methods that score the teacher alone, and the settings that each changes.
TEACHER_METHODS: dict[str, dict[str, Any]] = {
    "teacher": {},
    "llm-zs": {"prompt": "zero-shot"},
    "llm-fs": {"prompt": "cot"},
}
_SHARED_EXAMPLES_PER_CLASS, _PSEUDO_LABEL_POINTS = 5, 20
_COPIED_REPORT_KEYS = ("student", "assistant", "source_weights", "export", "estimate", "tiers")


@dataclass(frozen=True)
class Cell:
    """Its fields are keys of a `Result`."""

    data: str  # the data set's name
    method: str  # `name`, or `name:setting=value:setting=value`
    labels_per_class: int
    seed: int

    def apply_to(self, settings: Settings) -> Settings:
        """Return `settings` with this cell's method and seed."""
        if self.method in TEACHER_METHODS:
            return replace(settings, seed=self.seed, **TEACHER_METHODS[self.method])
        name, *own_settings = self.method.split(":")
        method_settings = [*(settings.method_settings or ()), *own_settings]
        return replace(settings, seed=self.seed, method=name, method_settings=method_settings)


@lru_cache(maxsize=4)
def get_shared_embeddings(*key: object) -> dict[str, np.ndarray]:
    """Return this process's embeddings for `key`. `run_grid` clears them before its first cell."""
    return {}


def run_cell(cell: Cell, data: DataSet, settings: Settings, protocol: Protocol) -> Result:
    """Return the cell's scores on the test rows, and parts of its training report."""
    multi_label, task_path = data.train.multi_label, data.directory / "task.json"
    settings = replace(cell.apply_to(settings), task=task_path, multi_label=multi_label)
    split = draw_split(data, cell.labels_per_class, protocol.pool_size, cell.seed)
    shares_prompt = protocol.shared_teacher and not protocol.teacher_column
    example_split = draw_split(data, _SHARED_EXAMPLES_PER_CLASS, 0, 0) if shares_prompt else split
    examples = data.train.take(example_split.labelled)
    result = {
        "multi_label": multi_label,
        "labelled": len(split.labelled),
        "short_classes": split.short_classes,
    }
    if cell.method in TEACHER_METHODS:
        task, probabilities, report = (
            _read_test_responses(cell, data, settings)
            if protocol.teacher_column
            else _query_teacher(examples, data.test.texts, settings)
        )
        scores = _score_test_rows(task, data.test, probabilities)
        return result | scores | {"teacher": _check_teacher_report(report)}

    rows, method = data.take_training_rows(split.labelled, split.pool), make_method(settings)
    if shares_prompt and method.uses_teacher:
        task, probabilities, report = _query_teacher(examples, rows.texts, settings)
        _check_teacher_report(report)
        rows.teacher_labels = task.decode(probabilities)
        settings = replace(settings, teacher="auto", teacher_url=None)
    # An embedding's last digits depend on its batch, so only cells that embed the same batches
    # share them: those with the same rows and seed, whose methods run the same stages.
    key = (replace(cell, method=""), method.uses_ensemble, method.uses_teacher)
    corpus, store = build_corpus(rows, settings), partial(get_shared_embeddings, key)
    tracker = PseudoLabelTracker(corpus.task, data.train.take(split.pool))
    return result | train_and_score(corpus, data.test, settings, protocol, store, tracker)


def _score_test_rows(task: Task, test: Rows, probabilities: np.ndarray) -> dict[str, float]:
    scores = compute_scores(task, encode_labels(test, task), probabilities)
    return {
        name: scores[name] for name in ("accuracy", "macro_f1", "micro_f1", "calibration_error")
    }


def _check_teacher_report(report: TeacherReport) -> dict[str, Any]:
    """Return `report` without its list of rows. Raises TeacherError if it is incomplete."""
    if report.get("capped"):
        raise TeacherError("The spending cap was reached, so the score would be misleading.")
    return {key: value for key, value in report.items() if key != "failed_rows"}


def _query_teacher(
    examples: Rows, texts: list[str], settings: Settings
) -> tuple[Task, np.ndarray, TeacherReport]:
    """The probabilities have shape (len(texts), class_count). Prompts may show `examples`."""
    unlabelled = Rows(texts, [None] * len(texts))
    rows = Rows(examples.texts + texts, examples.labels + unlabelled.labels)
    corpus = build_corpus(rows, settings)
    labeller = TableLabeller(corpus, replace(settings, teacher_rows=None), reuse_prompt=False)
    labeller.annotator.log_cost_estimate(texts)
    probabilities = stack_responses(labeller.label_rows(unlabelled), len(corpus.task.labels))
    return corpus.task, probabilities, labeller.build_report()


def _read_test_responses(
    cell: Cell, data: DataSet, settings: Settings
) -> tuple[Task, np.ndarray, TeacherReport]:
    """Like `_query_teacher`, from the teacher column of the test rows."""
    if cell.method != "teacher" or not any(data.test.teacher_labels or ()):
        reason = "the test file has none" if cell.method == "teacher" else "it needs a model"
        raise InputError(
            f"{cell.method} cannot score the answers in --teacher-column: {reason}. "
            "Remove it from --methods."
        )
    annotator = ColumnAnnotator(corpus := build_corpus(data.test, settings))
    responses = annotator.annotate_rows(data.test, range(len(data.test.texts)))
    probabilities = stack_responses(responses, len(corpus.task.labels))
    return corpus.task, probabilities, annotator.build_report()


def train_and_score(
    corpus: Corpus,
    test: Rows,
    settings: Settings,
    protocol: Protocol,
    store: EmbeddingStore,
    tracker: PseudoLabelTracker | None = None,
) -> Result:
    task, curve, curve_seconds = corpus.task, [], []

    def score_student(student: Student) -> dict[str, float]:
        logits = student.compute_in_batches(
            student.tokenize(test.texts), "Scoring", student.eval()
        ).numpy()
        return _score_test_rows(task, test, task.activate(logits[:, : len(task.labels)]))

    def score_tier(tier: str) -> dict[str, float]:
        predictor = Predictor.from_files(model.files, tier)
        return _score_test_rows(predictor.task, test, predictor.compute_probabilities(test.texts))

    def record_step(event: StepEvent) -> None:
        """These scores are only plotted: the final model gives the result."""
        step, step_count = event.step, event.step_count
        if tracker:
            tracker.record_step(event)
        if step < step_count and step % -(-step_count // protocol.curve_points) == 0:
            started = time.monotonic()
            curve.append({"step": step, **score_student(event.student)})
            curve_seconds.append(time.monotonic() - started)

    options = RunOptions(
        protocol.build_recipe(len(corpus.pool)),
        export=not protocol.float_scoring,
        on_step=record_step if protocol.curve_points else None,
        embedding_store=store,
    )
    model = train_model(corpus, settings, options)
    report, teacher = model.report, _check_teacher_report(model.report.get("teacher", {}))
    scores = score_tier(settings.tier) if options.export else score_student(model.student)
    step_count = report["curves"][-1]["step"] if report["curves"] else 0
    if protocol.all_tiers:
        scores |= {f"{tier}_accuracy": score_tier(tier)["accuracy"] for tier in TIERS}
        scores["exit_fraction"] = report["tiers"]["answered_by_words"]
    if curve:
        curve.append({"step": step_count, **scores})
    return {
        **scores,
        **({"curve_accuracy": fmean(point["accuracy"] for point in curve)} if curve else {}),
        "pool": report["rows"]["unlabelled_used"],
        "steps": step_count,
        "seconds": round(report["seconds"] - sum(curve_seconds) - teacher.get("seconds", 0), 1),
        "teacher": teacher,
        **{key: value for key, value in report.items() if key in _COPIED_REPORT_KEYS},
        "training": report["curves"][::4],
        "curve": curve,
        "pseudo_labels": tracker.summarise_steps(_PSEUDO_LABEL_POINTS) if tracker else [],
    }
