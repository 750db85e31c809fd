"""Map token unigrams and hashed bigrams to feature indices, for training and for prediction."""

from typing import Any

import numpy as np

from .tokenizer import PackedTokens

BIGRAM_FEATURE_COUNT = 2**18
HASH_MULTIPLIER, HASH_SHIFT = 0x9E3779B97F4A7C15, 46


def encode_bigrams(ids: np.ndarray, vocabulary_size: int) -> np.ndarray:
    """Return a unique int64 for each token id and its successor, shape (len(ids) - 1,)."""
    return ids[:-1].astype(np.int64) * vocabulary_size + ids[1:]


def hash_bigrams(pair_ids: np.ndarray) -> np.ndarray:
    """Map the results of `encode_bigrams` to the range 0 to BIGRAM_FEATURE_COUNT - 1."""
    return pair_ids.view(np.uint64) * np.uint64(HASH_MULTIPLIER) >> HASH_SHIFT


def compute_ngram_indices(
    tokens: PackedTokens, vocabulary_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct features of each text, as the `indices` and `indptr` of a CSR matrix.

    A unigram's feature index is its token id. Bigram indices start at `vocabulary_size`.
    """
    feature_count = vocabulary_size + BIGRAM_FEATURE_COUNT
    ids = tokens.ids
    # A key encodes a text index and a feature index. int32 keys sort twice as fast as int64.
    dtype: Any = np.int32 if len(tokens) * feature_count < 2**31 else np.int64
    text_offsets = np.arange(len(tokens) + 1, dtype=dtype) * feature_count
    offsets = np.repeat(text_offsets[:-1], tokens.lengths)
    hashes = hash_bigrams(encode_bigrams(ids, vocabulary_size)).astype(dtype)
    bigram_keys = (offsets[1:] + vocabulary_size + hashes)[offsets[1:] == offsets[:-1]]
    keys = np.sort(np.concatenate([offsets + ids, bigram_keys]))
    is_distinct = np.ones(len(keys), dtype=bool)
    is_distinct[1:] = keys[1:] != keys[:-1]
    keys = keys[is_distinct]
    indptr = np.searchsorted(keys, text_offsets)
    return keys - np.repeat(text_offsets[:-1], indptr[1:] - indptr[:-1]), indptr
