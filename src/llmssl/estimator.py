"""The scikit-learn interface."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from .data.frames import extract_cells, extract_texts, get_matrix_classes, get_table_labels
from .data.labels import get_label_key, to_scalar
from .data.rows import (
    Corpus,
    Rows,
    build_corpus,
    make_label_context,
    make_model_context,
    parse_labels,
)
from .data.summary import describe_classes, find_label_warnings
from .data.task import get_sort_key
from .errors import InputError
from .evaluation.monitoring import MonitorReport
from .evaluation.scoring import check_predictions
from .evaluation.summary import list_warnings
from .inference.artifact import write_model_directory
from .model import Model, translate_option_names
from .pipeline.warm_start import WarmStartModel
from .settings import Settings, validate_settings
from .utils.progress import log_info, log_warning, suppress_progress


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, Settings, BaseEstimator):
    """Learn from a few labels, a teacher's answers and unlabelled texts.

    Takes the options of `llmssl train` as keywords: `--teacher-url` is `teacher_url`. After `fit`,
    `classes_` holds the labels and `report_` what `report.json` holds.
    """

    def __new__(cls, **keywords: Any) -> Self:
        estimator = super().__new__(cls)
        # With `start_from`, a keyword that was passed wins even at its default value.
        estimator._given_names = frozenset(keywords)
        return estimator

    def set_params(self, **params: Any) -> Self:
        super().set_params(**params)
        self._given_names |= params.keys()
        return self

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        clone._given_names = self._given_names
        return clone

    @translate_option_names()
    def fit(
        self,
        X: Iterable[Any],
        y: Iterable[Any] | None = None,
        teacher_labels: Iterable[Any] | dict[str, Iterable[Any]] | None = None,
    ) -> Self:
        """`X` holds texts and `y` their labels, with None or -1 for an unlabelled text.

        `X` may be a table with a column of texts, and without `y` one of labels. `y` may be a 0/1
        matrix of shape (text_count, class_count). `teacher_labels` are answers that you already
        have, or a dictionary of those by teacher name.
        """
        from .pipeline.preparation import RunOptions
        from .pipeline.train import train_model
        from .training.checkpoint import remove_checkpoints

        settings = validate_settings(Settings, self)
        warm_start = WarmStartModel(settings.start_from) if settings.start_from else None
        matrix_classes = get_matrix_classes(y)
        with suppress_progress(settings.quiet):
            if warm_start:
                changed = {
                    f.name for f in fields(Settings) if getattr(settings, f.name) != f.default
                }
                given_names = self._given_names | changed
                settings = warm_start.inherit_options(
                    settings, given_names, teacher_labels is not None
                )
            corpus, settings = _build_corpus(X, y, teacher_labels, settings, warm_start)
            log_info(describe_classes(corpus))
            log_warning(*find_label_warnings(corpus))
            labels = corpus.task.labels
            class_order = sorted(range(len(labels)), key=lambda i: get_sort_key(labels[i]))
            options = RunOptions(
                warm_start=warm_start, class_order=None if matrix_classes else class_order
            )
            model = train_model(corpus, settings, options)
        self._files, self.report_ = model.files, model.report
        remove_checkpoints(settings.checkpoint)
        log_warning(*list_warnings(self.report_))
        self._predictor = Model.from_files(self._files)
        self._predicts_matrix = bool(matrix_classes)
        self.classes_ = self._predictor.classes_
        return self

    def predict(self, X: Iterable[Any], min_confidence: float = 0.0, **options: Any) -> np.ndarray:
        """Return a label or list of labels per text; a 0/1 matrix if `fit` was given one.

        `options` are those of `llmssl predict`, such as `target_accuracy`.
        """
        check_is_fitted(self)
        if not self._predicts_matrix:
            return self._predictor.predict(X, min_confidence, **options)
        rule, result = self._predictor.apply_options(X, min_confidence=min_confidence, **options)
        is_answered = rule.select_answered(result)[:, None]
        return (rule.task.predict_classes(result.probabilities) & is_answered).astype(int)

    def predict_details(self, X: Iterable[Any], **options: Any) -> list[dict[str, Any]]:
        """Return a dictionary per text, with `prediction_set` if `coverage` is among `options`."""
        check_is_fitted(self)
        return self._predictor.predict_details(X, **options)

    def monitor(self, X: Iterable[Any]) -> MonitorReport:
        """Return what `llmssl monitor --json` prints for the texts `X`."""
        check_is_fitted(self)
        return self._predictor.monitor(X)

    def predict_proba(self, X: Iterable[Any]) -> np.ndarray:
        """Return the probabilities, shape (text_count, class_count), in the order of `classes_`."""
        check_is_fitted(self)
        return self._predictor.predict_proba(X)

    @translate_option_names()
    def score(self, X: Iterable[Any], y: Iterable[Any], sample_weight: Any = None) -> float:
        """Return the accuracy on the texts that have a label. An unknown label counts as wrong."""
        check_is_fitted(self)
        predictor, texts = self._predictor, extract_texts(X)
        context = replace(make_model_context(predictor.task, predictor.manifest), is_file=False)
        rows = parse_labels(Rows(texts, extract_cells(y, len(texts), "labels")), context)
        scored_rows, is_correct = check_predictions(predictor, rows)
        if not scored_rows:
            raise InputError("No text has a label in y, so none can be scored.")
        check_consistent_length(texts, sample_weight)
        weights = None if sample_weight is None else np.asarray(sample_weight)[scored_rows]
        return float(np.average(is_correct, weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array = True, True
        return tags

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model directory, which `llmssl.load` opens."""
        check_is_fitted(self)
        write_model_directory(self._files, Path(folder).expanduser())

    def export(self, directory: str | os.PathLike[str]) -> None:
        """Write what `llmssl export` does: one ONNX graph, its tokenizer and its class names."""
        check_is_fitted(self)
        self._predictor.export(directory)


def _build_corpus(
    X: Any, y: Any, teacher_labels: Any, settings: Settings, warm_start: WarmStartModel | None
) -> tuple[Corpus, Settings]:
    """Return the corpus, and `settings` with the task that the inputs imply."""
    texts, has_task = extract_texts(X), bool(warm_start or settings.task or settings.labels)
    if y is None:
        y, names = get_table_labels(X)
        if names and not has_task:
            settings = replace(settings, task={"labels": dict(enumerate(names))})
    labels = [None] * len(texts) if y is None else extract_cells(y, len(texts), "labels")
    if (matrix_classes := get_matrix_classes(y)) and not has_task:
        settings = replace(settings, labels=matrix_classes)
    if not isinstance(teacher_labels, dict):
        teacher_labels = {} if teacher_labels is None else {Rows.teacher_name: teacher_labels}
    columns = {
        str(name): extract_cells(cells, len(texts), "teacher labels")
        for name, cells in teacher_labels.items()
    }
    context = (
        warm_start.make_label_context(settings) if warm_start else make_label_context(settings)
    )
    if _are_class_indices(labels, context.classes) and not context.allows_new_classes:
        settings = replace(settings, task=None, labels=list(range(len(context.classes))))
        context, columns = make_label_context(settings), {}
    name = next(iter(columns), "")
    rows = Rows(
        texts, labels, columns.pop(name, None), teacher_name=name, other_teacher_labels=columns
    )
    rows = parse_labels(rows, replace(context, is_file=False))
    settings = warm_start.inherit_task(settings, rows) if warm_start else settings
    return build_corpus(rows, settings), settings


def _are_class_indices(labels: list[Any], classes: tuple[Any, ...]) -> bool:
    """Return whether every row has an integer that indexes `classes` and not all name one.

    `cross_val_predict` encodes y so. The integers then become the classes: which name each stands
    for is unknown, and is not needed, since no teacher is asked when every row has a label.
    """
    if not classes or not all(isinstance(label, int | np.integer) for label in labels):
        return False
    distinct = {to_scalar(label) for label in labels}
    are_names = {*map(get_label_key, distinct)} <= {*map(get_label_key, classes)}
    return not are_names and distinct <= set(range(len(classes)))
