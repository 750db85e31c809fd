"""Convert texts to token ids, identically for training and for prediction."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, batched, chain, pairwise
from typing import TYPE_CHECKING, Any, Self

import model2vec_rs
import numpy as np
from anyascii import anyascii

if TYPE_CHECKING:
    from tokenizers import Tokenizer

Tokens = Sequence[Sequence[int]]
# The ids that a tokenizer adds before and after each text: special tokens, and the prompt.
Frame = tuple[list[int], list[int]]

MAX_READ_CHARACTERS = 50_000
# An upper bound, used to truncate a long text before it is tokenized.
_MAX_CHARACTERS_PER_TOKEN = 32
_COUNTING_BATCH_SIZE = 1024
_ASCII_BYTES = bytes(range(128))


@dataclass(frozen=True)
class PackedTokens:
    """The tokens of several texts, without a Python object for each token or text."""

    ids: np.ndarray  # int32, of all texts in turn
    offsets: np.ndarray  # text i has ids[offsets[i] : offsets[i + 1]]

    @classmethod
    def from_rows(cls, rows: Sequence[Collection[int]]) -> PackedTokens:
        return cls(np.fromiter(chain(*rows), np.int32), np.cumsum([0, *map(len, rows)]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[int]]:
        return self.iterate_rows(range(len(self)))

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def iterate_rows(self, rows: Iterable[int]) -> Iterator[list[int]]:
        return (self.ids[self.offsets[row] : self.offsets[row + 1]].tolist() for row in rows)

    def truncate(self, max_length: int) -> PackedTokens:
        positions = np.arange(len(self.ids)) - self.offsets[:-1].repeat(self.lengths)
        lengths = np.minimum(self.lengths, max_length)
        return PackedTokens(
            self.ids[positions < max_length], np.cumulative_sum(lengths, include_initial=True)
        )

    def add_frame(self, prefix: list[int], suffix: list[int]) -> PackedTokens:
        offsets = self.offsets + np.arange(len(self.offsets)) * (len(prefix) + len(suffix))
        ids, starts = np.full(offsets[-1], -1, np.int32), offsets[:-1, None]
        ids[starts + np.arange(len(prefix))] = prefix
        ids[offsets[1:, None] + np.arange(-len(suffix), 0)] = suffix
        ids[ids < 0] = self.ids
        return PackedTokens(ids, offsets)


def get_frame(tokenizer: Tokenizer) -> Frame:
    encoding = tokenizer.encode("a")
    indices = [i for i, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
    return encoding.ids[: indices[0]], encoding.ids[indices[-1] + 1 :]


def take_within_budget(tokens: Tokens, budget: int, min_count: int = 0) -> Tokens:
    """Return the leading texts that total at most `budget` tokens, but at least `min_count`."""
    return tokens[: max(min_count, sum(total <= budget for total in accumulate(map(len, tokens))))]


def batch_by_length(tokens: Tokens, budget: int, free_tokens: int = 0) -> Iterator[list[int]]:
    """Yield the indices of `tokens`, longest first, in batches of at most `budget` padded tokens.

    `free_tokens` of each text do not count. A text that exceeds `budget` is a batch of its own.
    """
    order = sorted(range(len(tokens)), key=lambda row: -len(tokens[row]))
    start = 0
    while start < len(order):
        size = max(1, budget // (len(tokens[order[start]]) - free_tokens))
        yield order[start : start + size]
        start += size


class _Transliterations(dict[int, str]):
    """A table for `str.translate`, which spells in ASCII what the vocabulary lacks."""

    def __init__(self, is_unknown: Callable[[str], bool]) -> None:
        self._is_unknown = is_unknown

    def __missing__(self, code_point: int) -> str:
        text = chr(code_point)
        if not text.isspace() and self._is_unknown(text):
            # The name of an emoji has the form :heart_eyes:.
            text = anyascii(text).replace(":", " ").replace("_", " ") or text
        self[code_point] = text
        return text


class HeadTailTokenizer:
    """Truncates to `max_length` tokens, of which the last `tail` come from the text's end.

    If `tail` is 0, everything past `max_length` tokens is dropped, also by `encode_unclipped`.
    A character that the vocabulary lacks is transliterated, and the unknown token is omitted.

    Args:
        definition: The content of tokenizer.json.
        window_count: Multiplies `max_length` and `tail`. `split_windows` divides such a text.
        max_characters: A longer text is cut to its head and tail before it is tokenized.
    """

    def __init__(
        self,
        definition: str,
        frame: Frame,
        max_length: int,
        tail: int,
        window_count: int = 1,
        max_characters: int = MAX_READ_CHARACTERS,
    ) -> None:
        self.definition, (self.prefix, self.suffix) = definition, frame
        self.max_length, self.tail = max_length, tail
        self.window_count, self.max_characters = window_count, max_characters
        self._transliterations = _Transliterations(self._is_unknown)

    def __reduce__(self) -> tuple[Any, ...]:
        sizes = (self.max_length, self.tail, self.window_count, self.max_characters)
        return type(self), (self.definition, (self.prefix, self.suffix), *sizes)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # it is immutable, and slow to load

    def encode_unclipped(self, texts: Sequence[str]) -> PackedTokens:
        """Return the ids of each text, with its frame, before `clip` is applied."""
        tokens = self._tokenize(self._normalise(texts))
        if not self.tail:
            tokens = tokens.truncate(self.max_length - len(self.prefix) - len(self.suffix))
        return tokens.add_frame(self.prefix, self.suffix)

    def clip(self, tokens: Iterable[Sequence[int]]) -> list[list[int]]:
        """Truncate each text to its head and tail."""
        length, tail = self.window_count * self.max_length, self.window_count * self.tail
        return [
            [*row] if len(row) <= length else [*row[: length - tail], *row[len(row) - tail :]]
            for row in tokens
        ]

    def split_windows(self, tokens: Tokens) -> tuple[Tokens, list[int]]:
        """Divide clipped texts evenly into windows, each with the special tokens.

        Returns the windows of all texts, and how many each text has.
        """
        if self.window_count == 1:
            return tokens, [1] * len(tokens)
        windows, counts, start = list[Sequence[int]](), [], len(self.prefix)
        for row in tokens:
            size = len(row) - start - len(self.suffix)
            count = max(1, -(-size // (self.max_length - start - len(self.suffix))))
            bounds = pairwise(start + size * index // count for index in range(count + 1))
            windows += ([*self.prefix, *row[low:high], *self.suffix] for low, high in bounds)
            counts.append(count)
        return windows, counts

    def count_truncated(self, texts: Sequence[str]) -> int:
        """Return the number of texts of which the encoder does not read every token."""
        limit = self.window_count * self.max_length - len(self.prefix) - len(self.suffix)
        return sum(
            int(np.count_nonzero(self._tokenize(self._normalise(batch)).lengths > limit))
            for batch in batched(texts, _COUNTING_BATCH_SIZE, strict=False)
        )

    @property
    def unknown_id(self) -> int | None:
        return self._backend.unk_token_id

    @cached_property
    def _backend(self) -> model2vec_rs.Tokenizer:
        """It gives the ids of Hugging Face's tokenizer, about 50 times as fast for WordPiece."""
        return model2vec_rs.Tokenizer.from_str(self.definition)

    def _tokenize(self, texts: list[str]) -> PackedTokens:
        return PackedTokens(*self._backend.tokenize(texts))

    def _is_unknown(self, character: str) -> bool:
        """Whether `character` yields no token, unless the normaliser removes it, as an accent."""
        probes = [character, f"t{character}", f"t{character}o", "t", "to"]
        alone, trailing, inner, letter, word = self._tokenize(probes)
        # WordPiece has separate entries for the start of a word and for the rest.
        return inner != word and (not alone or trailing in ([], letter))

    def _normalise(self, texts: Sequence[str]) -> list[str]:
        """Collapse whitespace, truncate long texts and transliterate."""
        limit = self.max_characters if self.tail else self.max_length * _MAX_CHARACTERS_PER_TOKEN
        return [
            text
            if text.isascii() and len(text) <= limit
            else self._truncate_and_transliterate(text, limit)
            for text in map(_collapse_whitespace, texts)
        ]

    def _truncate_and_transliterate(self, text: str, limit: int) -> str:
        if len(text) > limit:
            third = limit // 3
            text = f"{text[: 2 * third]} {text[-third:]}" if self.tail else text[:limit]
            text = _collapse_whitespace(text)
        # Translating is slow, so it is tried on the non-ASCII characters alone.
        others = text.encode().translate(None, _ASCII_BYTES).decode()
        if others.translate(self._transliterations) == others:
            return text
        return _collapse_whitespace(text.translate(self._transliterations))


def _collapse_whitespace(text: str) -> str:
    # The space is the only printable whitespace, and this check is faster than splitting.
    return text.strip() if text.isprintable() and "  " not in text else " ".join(text.split())
