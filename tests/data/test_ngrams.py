"""The feature indices of tokens and token pairs."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from llmssl.data.ngrams import BIGRAM_FEATURE_COUNT, compute_ngram_indices
from llmssl.data.tokenizer import PackedTokens

pack = PackedTokens.from_rows
TOKENS = st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=12), min_size=1, max_size=6)


@given(TOKENS)
def test_indices_of_text_are_its_own_tokens_and_pairs(tokens):
    indices, offsets = compute_ngram_indices(pack(tokens), 100)
    for row, row_indices in zip(tokens, np.split(indices, offsets[1:-1]), strict=True):
        assert row_indices.tolist() == compute_ngram_indices(pack([row]), 100)[0].tolist()
        assert row_indices[row_indices < 100].tolist() == sorted(set(row))
        assert (row_indices >= 100).sum() == len(set(zip(row, row[1:], strict=False)))
        assert row_indices.max() < 100 + BIGRAM_FEATURE_COUNT


def test_indices_do_not_overflow_with_many_texts():
    row = [5, 249_999, 7]
    indices, _ = compute_ngram_indices(pack([row] * 5000), 250_000)
    assert (indices.reshape(5000, -1) == compute_ngram_indices(pack([row]), 250_000)[0]).all()
