"""How well an encoder's frozen features predict targets that they were not fitted to."""

from collections.abc import Sequence

import numpy as np

from ..data.labels import get_text_key
from ..data.task import Task
from ..modeling.embedding_cache import EmbeddingCache
from ..utils.vectors import centre_rows
from .config import EMBEDDINGS, EnsembleConfig
from .weights import fit_weights, standardise_scores


def predict_held_out(
    task: Task,
    embed: EmbeddingCache,
    texts: Sequence[str],
    targets: np.ndarray,
    config: EnsembleConfig,
) -> np.ndarray:
    """Return calibrated leave-one-out logits of a ridge probe, in the shape of `targets`.

    `targets` has shape (len(texts), class_count), and may be soft. Equal texts are left out
    together.
    """
    _, first_rows, inverse = np.unique(
        [get_text_key(text) for text in texts], return_index=True, return_inverse=True
    )
    blocks = embed.embed_blocks([texts[row] for row in first_rows.tolist()])
    features = np.hstack([*map(centre_rows, blocks)], dtype=np.float64) / np.sqrt(len(blocks))
    residuals = targets[first_rows] - targets[first_rows].mean(axis=0)
    precision = np.linalg.inv(features @ features.T + config.probe_penalty * np.eye(len(features)))
    predictions = residuals - precision @ residuals / precision.diagonal()[:, None]
    scores = {EMBEDDINGS: standardise_scores(predictions[inverse], task.multi_label)}
    return fit_weights(task, scores, targets, config, is_balanced=False).compute_logits(scores)
