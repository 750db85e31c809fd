"""Keep tokens and token pairs that occur in few training texts out of the saved model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from ..data.labels import get_text_key
from ..data.ngrams import BIGRAM_FEATURE_COUNT, encode_bigrams, hash_bigrams
from ..modeling.student import Student
from .config import NgramConfig


@dataclass(frozen=True)
class TokenClusters:
    """The public vocabulary, clustered by embedding. It does not depend on the training texts."""

    embeddings: np.ndarray  # unit norm, shape (vocabulary_size, hidden_size)
    centroids: np.ndarray  # shape (cluster_count, hidden_size); zero if a cluster is too small
    cluster_ids: np.ndarray  # shape (vocabulary_size,)


def cluster_tokens(student: Student, config: NgramConfig) -> TokenClusters:
    """Cluster the token embeddings of the pretrained `student`."""
    from sklearn.cluster import KMeans  # on use, to lower the teacher's peak memory

    vocabulary_size = student.tokenizer.get_vocab_size()
    weight = student.encoder.get_input_embeddings().weight[:vocabulary_size]
    embeddings = normalize(weight.detach().cpu().numpy())
    cluster_count = min(
        max(vocabulary_size // config.mean_cluster_size, 1), config.max_cluster_count
    )
    kmeans = KMeans(
        cluster_count, init="random", n_init=1, max_iter=config.kmeans_iterations, random_state=0
    )
    with threadpool_limits(1):  # the order of a parallel sum is not deterministic
        kmeans.fit(embeddings[:: 1 + vocabulary_size // config.max_clustered_tokens])
        cluster_ids = kmeans.predict(embeddings)
    is_large = np.bincount(cluster_ids, minlength=cluster_count) >= config.min_cluster_size
    return TokenClusters(embeddings, kmeans.cluster_centers_ * is_large[:, None], cluster_ids)


def count_frequent_ngrams(student: Student, texts: Sequence[str], min_frequency: int) -> np.ndarray:
    """Return the document frequency of each feature index of `compute_ngram_indices`.

    A token or pair in fewer than `min_frequency` distinct texts counts as 0. Pairs are
    counted before hashing, so that a hash collision cannot lift a rare pair over the minimum.
    """
    vocabulary_size = student.tokenizer.get_vocab_size()
    distinct_texts = list({get_text_key(text): text for text in texts}.values())
    tokens = student.head_tail_tokenizer.encode_unclipped(distinct_texts)
    rows = np.split(tokens.ids, tokens.offsets[1:-1])
    counts = np.zeros(vocabulary_size + BIGRAM_FEATURE_COUNT, dtype=np.int64)
    token_ids, token_counts = _count_frequent_ids(rows, min_frequency)
    counts[token_ids] = token_counts
    pair_ids, pair_counts = _count_frequent_ids(
        [encode_bigrams(row, vocabulary_size) for row in rows], min_frequency
    )
    np.add.at(counts[vocabulary_size:], hash_bigrams(pair_ids), pair_counts)
    return counts


def _count_frequent_ids(
    rows: list[np.ndarray], min_frequency: int
) -> tuple[np.ndarray, np.ndarray]:
    values, counts = np.unique_counts(np.concatenate([np.unique(row) for row in rows]))
    is_frequent = counts >= min_frequency
    return values[is_frequent], counts[is_frequent]


@torch.no_grad()
def reset_rare_embeddings(
    student: Student, pretrained: Student, texts: Sequence[str], min_frequency: int
) -> None:
    """Restore the pretrained embedding of each token in fewer than `min_frequency` `texts`."""
    trained, public = (s.encoder.get_input_embeddings().weight for s in (student, pretrained))
    if torch.equal(trained, public):
        return
    vocabulary_size = student.tokenizer.get_vocab_size()
    is_rare = torch.ones(len(public), dtype=torch.bool)
    is_rare[:vocabulary_size] = torch.from_numpy(
        count_frequent_ngrams(student, texts, min_frequency)[:vocabulary_size] == 0
    )
    trained[is_rare] = public[is_rare]
