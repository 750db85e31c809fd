"""First-level learners: linear probes, label spreading and class-name similarity.

Rows are the labelled texts followed by the pool. A learner's scores may have any scale.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn.utils import gen_batches

from ..utils.vectors import centre_rows
from .config import CLASS_NAMES, EMBEDDINGS, INNER_LAYERS, NEIGHBOURS, TFIDF, EnsembleConfig

BLOCK_ROWS = 256  # pairwise products are computed in blocks of this many rows, to bound memory


@dataclass(frozen=True)
class VisibleLabels:
    """The labels that a learner may train on."""

    rows: np.ndarray  # sorted row indices, shape (label_count,)
    labels: np.ndarray  # shape (label_count, class_count)
    multi_label: bool


# Maps the visible labels and row indices to scores of shape (len(indices), class_count).
BaseLearner = Callable[[VisibleLabels, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Features:
    """Each array has a row per text. They do not depend on the task."""

    embeddings: np.ndarray  # of the encoder's last layer, which captures the topic
    inner_embeddings: np.ndarray  # of its middle layers, which keep more of the form and tone
    tfidf: scipy.sparse.csr_array

    @cached_property
    def centred_embeddings(self) -> tuple[np.ndarray, np.ndarray]:
        return centre_rows(self.embeddings), centre_rows(self.inner_embeddings)


def build_base_learners(
    features: Features, name_similarity: np.ndarray, config: EnsembleConfig
) -> dict[str, BaseLearner]:
    """Return the learners by name. `name_similarity` has shape (row_count, class_count)."""
    embeddings, inner_embeddings = features.centred_embeddings
    name_similarity = name_similarity - name_similarity.mean(axis=0)
    return {
        EMBEDDINGS: RidgeProbe(embeddings, config.probe_penalty),
        INNER_LAYERS: RidgeProbe(inner_embeddings, config.probe_penalty),
        NEIGHBOURS: LabelSpreading(embeddings, config),
        TFIDF: RidgeProbe(features.tfidf, config.probe_penalty),
        CLASS_NAMES: lambda visible, rows: name_similarity[rows],
    }


class RidgeProbe:
    """Class-balanced ridge regression in the dual, so that refitting it for each fold is cheap."""

    def __init__(self, features: Any, penalty: float) -> None:
        self.features, self.penalty, self._kernel_rows = features, penalty, np.arange(0)

    def _get_kernel(self, rows: np.ndarray) -> np.ndarray:
        """Return the Gram matrix of the sorted `rows`. Folds reuse that of all labelled rows."""
        if not np.isin(rows, self._kernel_rows).all():
            products = self.features[rows] @ self.features[rows].T
            self._products = products.toarray() if scipy.sparse.issparse(products) else products
            self._kernel_rows = rows
        indices = np.searchsorted(self._kernel_rows, rows)
        return self._products[np.ix_(indices, indices)]

    def fit(self, visible: VisibleLabels) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights, shape (width, class_count), and the bias, shape (class_count,)."""
        labels, features = visible.labels, self.features
        class_sizes = np.ones(len(labels)) if visible.multi_label else labels @ labels.sum(axis=0)
        penalties = self.penalty * class_sizes * (1 / class_sizes).mean()
        system = self._get_kernel(visible.rows) + np.diag(penalties) + 1  # 1 adds an intercept
        targets = labels - np.average(labels, axis=0, weights=1 / class_sizes)
        duals = scipy.linalg.cho_solve(scipy.linalg.cho_factor(system), targets).astype(np.float32)
        return features[visible.rows].T @ duals, duals.sum(axis=0)

    def __call__(self, visible: VisibleLabels, rows: np.ndarray) -> np.ndarray:
        weights, bias = self.fit(visible)
        return self.features[rows] @ weights + bias


class LabelSpreading:
    """Label spreading (Zhou et al. 2004) over a k-nearest-neighbour graph of unit `vectors`."""

    def __init__(self, vectors: np.ndarray, config: EnsembleConfig) -> None:
        count, blocks = min(config.neighbour_count, len(vectors) - 1), []
        for rows in gen_batches(len(vectors), BLOCK_ROWS):
            similarity = vectors[rows] @ vectors[: config.max_neighbour_candidates].T
            np.fill_diagonal(similarity[:, rows.start :], -1)
            cutoff = np.partition(similarity, -count, axis=1)[:, [-count]]
            similarity[similarity < cutoff.clip(min=0)] = 0
            blocks.append(scipy.sparse.csr_array(similarity).power(3))
        edges = scipy.sparse.vstack(blocks)
        edges.resize(len(vectors), len(vectors))
        edges = edges + edges.T
        scale = scipy.sparse.diags_array((edges.sum(axis=1) + 1e-9) ** -0.5)
        self.graph, self._config = (scale @ edges @ scale).astype(np.float32), config

    def __call__(self, visible: VisibleLabels, rows: np.ndarray) -> np.ndarray:
        class_count = visible.labels.shape[1]
        mass = seeds = np.zeros((self.graph.shape[0], class_count), dtype=np.float32)
        seeds[visible.rows] = visible.labels / (visible.labels.sum(axis=0) + 1e-9)
        for _ in range(self._config.spreading_steps):
            mass = self._config.spreading_alpha * (self.graph @ mass) + seeds
        mass = mass[rows] + 1e-12
        return np.log(mass / mass.sum(axis=1, keepdims=True) * class_count + 0.02)
