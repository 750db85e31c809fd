"""TF-IDF features of tokens and token pairs."""

import numpy as np
import scipy.sparse

from ..data.ngrams import BIGRAM_FEATURE_COUNT, compute_ngram_indices
from ..data.tokenizer import PackedTokens


class TfidfFeatures:
    """Binary term frequencies times a damped IDF, with each row scaled to unit norm.

    Features that `matrix` leaves out count towards that norm, as they will in a new text.

    Args:
        counts: Replaces the document frequency of each feature.

    Attributes:
        idf: Shape (vocabulary_size + BIGRAM_FEATURE_COUNT,).
        feature_indices: The features that occur in at least two texts.
        matrix: Sparse, shape (text_count, len(feature_indices)).
        unigram_matrix: Sparse, shape (text_count, vocabulary_size).
    """

    def __init__(
        self, tokens: PackedTokens, vocabulary_size: int, counts: np.ndarray | None = None
    ) -> None:
        indices, offsets = compute_ngram_indices(tokens, vocabulary_size)
        if counts is None:
            counts = np.bincount(indices, minlength=vocabulary_size + BIGRAM_FEATURE_COUNT)
        self.idf = np.sqrt(1 + np.log(len(tokens) / counts.clip(min=1)), dtype=np.float32)
        values, rows = self.idf[indices], np.repeat(np.arange(len(tokens)), np.diff(offsets))
        values /= np.sqrt(np.bincount(rows, values**2))[rows]
        full = scipy.sparse.csr_array((values, indices, offsets), (len(tokens), len(counts)))
        self.feature_indices = np.flatnonzero(counts >= min(2, len(tokens)))
        self.matrix, self.unigram_matrix = full[:, self.feature_indices], full[:, :vocabulary_size]
