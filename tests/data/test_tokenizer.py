"""The head-and-tail tokenizer."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from llmssl.data.tokenizer import HeadTailTokenizer, get_frame
from llmssl.inference.stages import Stage
from llmssl.inference.stored_tokenizer import open_tokenizer
from llmssl.settings import DEFAULT_STUDENT

CHARACTERS = st.sampled_from("ab1 .'\n\u0301é我\u200b#")


def load_tokenizer(name):
    tokenizer = AutoTokenizer.from_pretrained(name).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def wrap_tokenizer(tokenizer, *sizes):
    return HeadTailTokenizer(tokenizer.to_str(), get_frame(tokenizer), *sizes)


@pytest.fixture(scope="module")
def word_piece():
    return load_tokenizer(DEFAULT_STUDENT)


@pytest.fixture(scope="module")
def head_tail_tokenizer(word_piece):
    return wrap_tokenizer(word_piece, 16, 6)


@pytest.fixture(scope="module", params=[DEFAULT_STUDENT, "HuggingFaceTB/SmolLM2-135M-Instruct"])
def tokenizers(request):
    reference = load_tokenizer(request.param)
    return reference, wrap_tokenizer(reference, 16, 6), wrap_tokenizer(reference, 16, 0)


@given(st.lists(st.text(CHARACTERS | st.characters(codec="ascii"), max_size=90)))
def test_ids_are_those_of_hugging_face(tokenizers, texts):
    reference, with_tail, without_tail = tokenizers
    expected = [reference.encode(" ".join(text.split())).ids for text in texts]
    assert list(with_tail.encode_unclipped(texts)) == expected
    assert with_tail.clip(expected) == [
        row if len(row) <= 16 else row[:10] + row[-6:] for row in expected
    ]
    suffix = without_tail.suffix
    assert list(without_tail.encode_unclipped(texts)) == [
        row if len(row) <= 16 else row[: 16 - len(suffix)] + suffix for row in expected
    ]
    truncated_count = sum(len(row) > 16 for row in expected)
    assert (
        with_tail.count_truncated(texts) == without_tail.count_truncated(texts) == truncated_count
    )


@given(st.characters(codec="utf-8", min_codepoint=128))
def test_unknown_characters_are_those_of_hugging_face(word_piece, head_tail_tokenizer, character):
    is_unknown = "[UNK]" in word_piece.encode(f"{character} t{character}").tokens
    assert character.isspace() or head_tail_tokenizer._is_unknown(character) == is_unknown


@pytest.fixture(scope="module")
def format_3_tokenizer(word_piece):
    stage = Stage(graph="", tokenizer="", max_length=16, tail=6)
    return open_tokenizer(stage, word_piece.to_str().encode())


@given(st.lists(st.text(CHARACTERS | st.characters(codec="utf-8"))))
def test_any_script_gets_ids_of_hugging_face(
    word_piece, head_tail_tokenizer, format_3_tokenizer, texts
):
    """Neither call transliterates."""
    collapsed = [" ".join(text.split()) for text in texts]
    expected = [word_piece.encode(text).ids for text in collapsed]
    assert list(format_3_tokenizer.encode_unclipped(texts)) == expected
    assert list(head_tail_tokenizer._tokenize(collapsed)) == [
        [id for id in row[1:-1] if id != head_tail_tokenizer.unknown_id] for row in expected
    ]


def test_only_earlier_formats_keep_the_unknown_token(
    word_piece, head_tail_tokenizer, format_3_tokenizer
):
    stored, texts = format_3_tokenizer, ["a 😍", "x" * 200]
    assert list(stored.encode_unclipped(texts)) == [word_piece.encode(text).ids for text in texts]
    assert list(head_tail_tokenizer.encode_unclipped(texts[1:])) == [[101, 102]]


def test_tokenizer_survives_pickling_after_use(head_tail_tokenizer):
    expected = list(head_tail_tokenizer.encode_unclipped(["great 😍"]))
    copy = pickle.loads(pickle.dumps(head_tail_tokenizer))
    assert list(copy.encode_unclipped(["great 😍"])) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("great😍", "great heart eyes"), ("ሰላም", "selam"), ("café 中 €5", "cafe 中 € 5")],
)
def test_only_unknown_characters_are_transliterated(
    word_piece, head_tail_tokenizer, text, expected
):
    (ids,) = head_tail_tokenizer.encode_unclipped([text])
    assert word_piece.decode(ids).replace("€5", "€ 5") == expected


@given(st.lists(st.lists(st.integers(1000, 2000), max_size=80), min_size=1))
def test_windows_cover_each_clipped_text_once(head_tail_tokenizer, bodies):
    tokenizer = HeadTailTokenizer(head_tail_tokenizer.definition, ([101], [102]), 16, 6, 4)
    clipped = tokenizer.clip([[101, *body, 102] for body in bodies])
    windows, counts = tokenizer.split_windows(clipped)
    assert all(len(w) <= 16 and (w[0], w[-1]) == (101, 102) for w in windows)
    remaining = iter(windows)
    for row, count in zip(clipped, counts, strict=True):
        assert [token for _ in range(count) for token in next(remaining)[1:-1]] == row[1:-1]
