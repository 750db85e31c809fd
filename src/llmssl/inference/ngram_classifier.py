"""The n-gram stage: a linear model on the TF-IDF features of token unigrams and bigrams."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.ngrams import BIGRAM_FEATURE_COUNT, compute_ngram_indices
from ..data.tokenizer import PackedTokens

_BATCH_CELL_COUNT = 2**15  # table cells gathered in one operation


@dataclass(frozen=True)
class NgramClassifier:
    rows: np.ndarray  # the row of `table` for each feature index; row 0 for all unknown features
    # Shape (row_count, class_count + 2): the class coefficients times the feature's IDF weight,
    # the feature's in-distribution score, and its squared IDF weight.
    table: np.ndarray
    bias: np.ndarray  # shape (class_count,)

    @cached_property
    def _column_pairs(self) -> np.ndarray:
        """`table` as complex64, because `reduceat` has a fixed cost for each text and column."""
        row_count, width = self.table.shape
        padded = np.zeros((row_count, width + width % 2), np.float32)
        padded[:, :width] = self.table
        return padded.view(np.complex64)

    def compute_outputs(self, tokens: PackedTokens) -> tuple[np.ndarray, np.ndarray]:
        """Return logits (text_count, class_count) and in-distribution scores (text_count,)."""
        indices, offsets = compute_ngram_indices(tokens, len(self.rows) - BIGRAM_FEATURE_COUNT)
        sums = _sum_rows(self._column_pairs, self.rows.take(indices), offsets).view(np.float32)
        class_count = len(self.bias)
        logits = sums[:, :class_count] / np.sqrt(sums[:, class_count + 1, None]) + self.bias
        return logits, sums[:, class_count] / (offsets[1:] - offsets[:-1])

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, rows=self.rows, table=self.table.astype(np.float16), bias=self.bias)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> NgramClassifier:
        arrays = np.load(io.BytesIO(content), allow_pickle=False)
        return cls(arrays["rows"], arrays["table"], arrays["bias"])


def _sum_rows(table: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Sum the `rows` of `table` between consecutive `offsets`, in cache-sized batches."""
    text_count, batch_size = len(offsets) - 1, 1 + _BATCH_CELL_COUNT // table.shape[1]
    sums, start = np.zeros((text_count, table.shape[1]), table.dtype), 0
    while start < text_count:
        end = min(int(offsets.searchsorted(offsets[start] + batch_size)), text_count)
        cells = table.take(rows[offsets[start] : offsets[end]], axis=0)
        np.add.reduceat(cells, offsets[start:end] - offsets[start], out=sums[start:end])
        start = end
    return sums
