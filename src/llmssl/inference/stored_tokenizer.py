"""Open the tokenizer of a stage."""

from itertools import batched

import numpy as np

from ..data.tokenizer import HeadTailTokenizer, PackedTokens, get_frame
from .stages import Stage

_ENCODING_BATCH_SIZE = 256  # an `Encoding` takes about 100 bytes a token


class _UnknownKeepingTokenizer(HeadTailTokenizer):
    """For model formats 3 to 5, which were trained with the unknown token and store no frame."""

    def __init__(self, definition: str, stage: Stage) -> None:
        from tokenizers import Tokenizer

        self._tokenizer, self._unknown_id = Tokenizer.from_str(definition), stage.unknown_id
        super().__init__(definition, get_frame(self._tokenizer), *_get_sizes(stage))

    def _tokenize(self, texts: list[str]) -> PackedTokens:
        rows = [
            np.array(encoding.ids, np.int32)
            for batch in batched(texts, _ENCODING_BATCH_SIZE, strict=False)
            for encoding in self._tokenizer.encode_batch_fast(batch, add_special_tokens=False)
        ]
        return PackedTokens.from_rows(rows)

    def _is_unknown(self, character: str) -> bool:
        return self._unknown_id in self._tokenizer.encode(f"{character} a{character}").ids


def _get_sizes(stage: Stage) -> tuple[int, int, int, int]:
    return stage.max_length, stage.tail, stage.window_count, stage.max_characters


def open_tokenizer(stage: Stage, content: bytes) -> HeadTailTokenizer:
    """`content` is that of the file `stage.tokenizer`."""
    if stage.frame is None:
        return _UnknownKeepingTokenizer(content.decode(), stage)
    return HeadTailTokenizer(content.decode(), stage.frame, *_get_sizes(stage))
