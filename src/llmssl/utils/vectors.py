"""Operations on embeddings."""

import numpy as np
from sklearn.preprocessing import normalize


def centre_rows(vectors: np.ndarray) -> np.ndarray:
    """Subtract the mean row, and scale each row to unit norm."""
    return normalize(vectors - vectors.mean(axis=0))
