"""Keep the features, the live model and the active learning queue up to date with a session."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from ..data.io.review_ids import compute_review_id
from ..data.project import ESTIMATE_SELECTIONS, ClassIds, LabelRecord
from ..data.task import Task
from ..review.strategy import find_candidates, select_informative_rows
from ..utils.progress import log_warning
from ..utils.threads import limit_threads
from .features import FeatureStore
from .session import Session

if TYPE_CHECKING:
    from .live_model import LivePredictions

MAX_POOL_SIZE = 20_000  # the texts that get features unasked; `train` samples as many at most
MAX_TRAINING_LABELS = 2000  # the linear probes are cubic in this
_CHUNK_SIZE, _QUEUE_SIZE, _MAX_OPENED_ROWS = 48, 8, 50
_LANGUAGE_SAMPLE_SIZE, _MIN_EXPLORABLE_TEXTS = 400, 1000
_REBUILD_GROWTH, _IDLE_SECONDS = 1.25, 0.25


@dataclass(frozen=True)
class Pool:
    """The session's `rows` that have features. Its arrays have an entry for each, in order."""

    rows: np.ndarray = field(default_factory=lambda: np.arange(0))
    indices: dict[int, int] = field(default_factory=dict)  # by row
    blocks: list[np.ndarray] = field(default_factory=list)  # centred, as `predict_live` takes them


@dataclass(frozen=True)
class Snapshot:
    """The model for one `version` of the session. Without two classes, it has no predictions."""

    version: int = 0
    pool: Pool = field(default_factory=Pool)
    task: Task | None = None  # its labels are class ids
    labels: dict[int, LabelRecord] = field(default_factory=dict)  # those that it was fitted to
    predictions: LivePredictions | None = None
    queue: list[int] = field(default_factory=list)

    def get_probabilities(self, row: int) -> np.ndarray | None:
        """Return shape (class_count,), or None if `row` has no features yet."""
        if self.predictions is None or row not in self.pool.indices:
            return None
        return self.predictions.probabilities[self.pool.indices[row]]


def encode_class_ids(task: Task, labels: Iterable[ClassIds]) -> np.ndarray:
    """Return an indicator matrix, shape (label_count, class_count)."""
    columns, labels = {class_id: i for i, class_id in enumerate(task.labels)}, list(labels)
    matrix = np.zeros((len(labels), len(columns)), dtype=np.float32)
    for values, class_ids in zip(matrix, labels, strict=True):
        values[[columns[class_id] for class_id in class_ids]] = 1
    return matrix


class Learner:
    """`snapshot` is replaced whole, so that readers need no lock."""

    def __init__(self, session: Session, features: FeatureStore) -> None:
        self.session, self.features, self.snapshot, self.error = session, features, Snapshot(), ""
        self.pool_size = min(len(session.texts), MAX_POOL_SIZE)
        self._opened_rows: dict[int, None] = {}
        self._is_complete = self._is_stopped = False
        self._fitted_inputs: tuple[int, ...] = ()

    @property
    def is_explorable(self) -> bool:
        """Whether enough texts have features to be clustered or mapped."""
        return len(self.snapshot.pool.rows) >= min(_MIN_EXPLORABLE_TEXTS, self.pool_size)

    def start(self) -> None:
        for loop in (self._run_embedding_loop, self._run_fitting_loop):
            threading.Thread(target=self._report_errors, args=(loop,), daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True
        self.session.has_changed.set()
        self.features.close()

    def request_row(self, row: int) -> None:
        """Give priority to the features of a text that is on the screen."""
        if row not in self.snapshot.pool.indices and row not in self._opened_rows:
            self._opened_rows = dict.fromkeys([row, *self._opened_rows][:_MAX_OPENED_ROWS])
            self.session.has_changed.set()

    def _report_errors(self, loop: Callable[[], None]) -> None:
        try:
            loop()
        except Exception as error:  # labelling goes on without suggestions
            if not self._is_stopped:
                self.error = f"There are no new suggestions: {error}"
                log_warning(self.error)

    def _run_embedding_loop(self) -> None:
        session, features, state = self.session, self.features, None
        features.load_cache(session.texts[:_LANGUAGE_SAMPLE_SIZE])
        session.has_changed.set()
        while not self._is_stopped:
            if self._is_complete and state == (session.version, self._opened_rows):
                time.sleep(_IDLE_SECONDS)
                continue
            state = (session.version, self._opened_rows)
            _, labels, phrases = self._read_session()
            rows = chain(self._opened_rows, labels, range(self.pool_size))
            pairs = chain(
                ((compute_review_id(phrase), phrase) for phrase in phrases),
                ((session.text_ids[row], session.texts[row]) for row in rows),
            )
            missing = (text for text_id, text in pairs if text_id not in features.vectors)
            texts, was_complete = [*islice(missing, _CHUNK_SIZE)], self._is_complete
            self._is_complete = not texts
            if texts:
                features.add_vectors(texts, features.embed_texts(texts))
            if texts or not was_complete:
                session.has_changed.set()

    def _run_fitting_loop(self) -> None:
        while self.session.has_changed.wait() and not self._is_stopped:
            self.session.has_changed.clear()
            if self.features.vectors:
                with limit_threads():
                    self.refit()

    def _read_session(self) -> tuple[Task, dict[int, LabelRecord], list[str]]:
        """Return the task, the labels to fit to, and each class's name and description."""
        with self.session.lock:
            project, labels = self.session.project, dict(self.session.labels)
            classes, multi_label = project.list_classes(), project.multi_label
        if len(labels) > MAX_TRAINING_LABELS:  # prefer new labels that were given one by one
            priorities = {"file": 1, "bulk": 0}
            ranked = sorted(labels, key=lambda row: priorities.get(labels[row].selection, 2))
            kept = set(ranked[-MAX_TRAINING_LABELS:])
            labels = {row: label for row, label in labels.items() if row in kept}
        descriptions = tuple(record.description for record in classes)
        phrases = Task(tuple(record.name for record in classes), descriptions, "").class_phrases
        task = Task(tuple(record.class_id for record in classes), descriptions, "", multi_label)
        return task, labels, phrases

    def _update_pool(self, required_rows: list[int]) -> Pool:
        """Stacking the features is slow, so the pool is reused until enough of them are new."""
        from ..utils.vectors import centre_rows

        pool, vectors, text_ids = self.snapshot.pool, self.features.vectors, self.session.text_ids
        required = {row for row in required_rows if text_ids[row] in vectors}
        leading = [row for row in range(self.pool_size) if text_ids[row] in vectors]
        is_final = len(leading) == self.pool_size and not pool.indices.keys() >= set(leading)
        rows = sorted(required.union(leading))
        is_small = len(rows) > _REBUILD_GROWTH * len(pool.rows)
        if pool.indices.keys() >= required and not (is_final or is_small):
            return pool
        matrix = np.array([vectors[text_ids[row]] for row in rows], dtype=np.float32)
        blocks = [*map(centre_rows, np.hsplit(matrix, 2))]
        return Pool(np.array(rows), {row: index for index, row in enumerate(rows)}, blocks)

    def refit(self) -> None:
        """Replace `snapshot` by one for the session's current labels."""
        from .live_model import TrainingLabels, predict_live

        with self.session.lock:
            version, (task, labels, phrases) = self.session.version, self._read_session()
            closed_rows = [*self.session.labels, *self.session.skipped]
        previous, pool = self.snapshot, self._update_pool([*self._opened_rows, *labels])
        if len(task.labels) < 2 or not pool.blocks:
            self.snapshot = Snapshot(version, pool)
            return
        embeddings = pool.blocks[0]
        width = embeddings.shape[1]
        vectors = [self.features.vectors.get(compute_review_id(phrase)) for phrase in phrases]
        inputs = (version, len(pool.rows), sum(vector is None for vector in vectors))
        if pool is previous.pool and inputs == self._fitted_inputs:
            return
        class_embeddings = np.array(
            [np.zeros(width) if vector is None else vector[:width] for vector in vectors],
            np.float32,
        )
        labels = {row: label for row, label in labels.items() if row in pool.indices}
        training = TrainingLabels(
            np.array([pool.indices[row] for row in labels], dtype=int),
            encode_class_ids(task, (label.class_ids for label in labels.values())),
            np.array([label.selection in ESTIMATE_SELECTIONS for label in labels.values()], bool),
        )
        predictions = predict_live(task, pool.blocks, class_embeddings, training)

        is_open = ~np.isin(pool.rows, closed_rows)
        uncertainty = task.compute_margin_uncertainty(predictions.probabilities)
        candidates = np.flatnonzero(is_open)[find_candidates(uncertainty[is_open], _QUEUE_SIZE)]
        selected = select_informative_rows(
            uncertainty[candidates], embeddings[candidates], embeddings[training.rows], _QUEUE_SIZE
        )
        queue = pool.rows[candidates[selected]].tolist()
        self.snapshot = Snapshot(version, pool, task, labels, predictions, queue)
        self._fitted_inputs = inputs
