"""An encoder stage at prediction time: its tokenizer, its graph and its prototypes."""

import io
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from ..data.tokenizer import HeadTailTokenizer, Tokens
from .artifact import Files
from .stages import Stage, StageOutputs, compute_prototype_similarity
from .stored_tokenizer import open_tokenizer

# Maps windows of tokens to their logits and their features.
Encode = Callable[[Tokens], list[np.ndarray]]


def encode_windows(
    encode: Encode, tokenizer: HeadTailTokenizer, tokens: Iterable[Sequence[int]]
) -> list[np.ndarray]:
    """Clip each text of `tokens`, and average its outputs over its windows."""
    windows, counts = tokenizer.split_windows(tokenizer.clip(tokens))
    outputs = encode(windows)
    if len(windows) == len(counts):
        return outputs
    starts, divisors = np.cumsum([0, *counts[:-1]]), np.array(counts, np.float32)[:, None]
    return [np.add.reduceat(values, starts) / divisors for values in outputs]


class EncoderStage:
    """Each part is loaded on first use, so a run in which every text exits early starts faster."""

    def __init__(self, stage: Stage, files: Files) -> None:
        self.stage, self._files = stage, files

    @cached_property
    def tokenizer(self) -> HeadTailTokenizer:
        return open_tokenizer(self.stage, self._files[self.stage.tokenizer])

    @cached_property
    def _encode(self) -> Encode:
        from .onnx_encoder import OnnxEncoder

        return OnnxEncoder(self._files[self.stage.graph]).compute_outputs

    @cached_property
    def _prototypes(self) -> np.ndarray | None:
        name = self.stage.prototypes
        return np.load(io.BytesIO(self._files[name])).astype(np.float32) if name else None

    def compute_features(self, texts: list[str]) -> np.ndarray:
        tokens = self.tokenizer.encode_unclipped(texts)
        return encode_windows(self._encode, self.tokenizer, tokens)[1]

    def compute_outputs(self, tokens: Iterable[Sequence[int]]) -> StageOutputs:
        """`tokens` come from `tokenizer.encode_unclipped`."""
        logits, features = encode_windows(self._encode, self.tokenizer, tokens)
        return StageOutputs(logits, compute_prototype_similarity(features, self._prototypes))
