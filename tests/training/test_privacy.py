"""What occurs in fewer than five training texts cannot be read out of a model directory."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from conftest import make_topic_rows

from llmssl import Classifier
from llmssl.data.ngrams import (
    BIGRAM_FEATURE_COUNT,
    compute_ngram_indices,
    encode_bigrams,
    hash_bigrams,
)
from llmssl.data.task import define_task
from llmssl.data.tokenizer import PackedTokens
from llmssl.inference.ngram_classifier import NgramClassifier
from llmssl.modeling.student import Student
from llmssl.training.config import NgramConfig
from llmssl.training.ngram_classifier import fit_ngram_classifier
from llmssl.training.privacy import cluster_tokens, count_frequent_ngrams

PHRASE = "Zebediah Quarnstrom Larkspur Lane leukemia"
COMMON_PHRASE = "routine checkup"
OPTIONS = {"teacher": None, "steps": 3, "quiet": True}


@pytest.fixture(scope="module")
def student(small_encoder):
    return Student(small_encoder, 128, "cpu", tail=48)


def encode_text(student, text):
    return student.tokenizer.encode(text, add_special_tokens=False).ids


def make_rows():
    """Return labelled rows with PHRASE in four distinct texts, and COMMON_PHRASE in five."""
    texts, labels = make_topic_rows(18)
    for row in (0, 3, 6, 9):
        texts[row] += f" {PHRASE}"
    for row in (1, 4, 7, 10, 13):
        texts[row] += f" {COMMON_PHRASE}"
    return [*texts, texts[0].upper()], [*labels, labels[0]]  # a copy is not a fifth text


def test_ngram_table_lists_no_token_or_pair_of_four_texts(student, small_encoder):
    texts, labels = make_rows()
    Classifier(student=small_encoder, **OPTIONS).fit(texts, labels).save("model")
    ngrams = NgramClassifier.from_bytes(Path("model/words.npz").read_bytes())
    size = len(ngrams.rows) - BIGRAM_FEATURE_COUNT

    def find_listed_pairs(text):
        indices, _ = compute_ngram_indices(
            PackedTokens.from_rows([encode_text(student, text)]), size
        )
        return [index for index in indices if index >= size and ngrams.rows[index]]

    assert (find_listed_pairs(PHRASE), len(find_listed_pairs(COMMON_PHRASE)) > 0) == ([], True)
    # The last two columns depend on a token's count, and are alike for all that never occurred.
    statistics = ngrams.table[ngrams.rows[:size], -2:]
    is_listed = (statistics != statistics[encode_text(student, "volcano")[0]]).any(axis=1)
    assert not is_listed[encode_text(student, PHRASE)].any()
    assert is_listed[encode_text(student, COMMON_PHRASE)].all()
    token_sets = [set(student.tokenizer.encode(text).ids) for text in texts[:-1]]
    assert all(sum(id in ids for ids in token_sets) >= 5 for id in np.flatnonzero(is_listed))


def test_ngram_scores_are_equal_for_rare_tokens_of_one_cluster(student):
    clusters, (texts, labels) = cluster_tokens(student, NgramConfig()), make_topic_rows(30)
    (token_id,) = encode_text(student, "leukemia")
    same_cluster = np.flatnonzero(clusters.cluster_ids == clusters.cluster_ids[token_id])
    words = [word for id in same_cluster if (word := student.tokenizer.id_to_token(id)).isalpha()]
    assert len(same_cluster) >= 32
    task = define_task(labels)
    targets = np.eye(3, dtype=np.float32)[[task.get_class_index(label) for label in labels]]
    tables = []
    for word in ("leukemia", next(word for word in words if word != "leukemia"), "tuesday"):
        planted = [
            f"{text} {word}" if row in (0, 3, 6, 9) else text for row, text in enumerate(texts)
        ]
        tables.append(
            fit_ngram_classifier(task, student, clusters, planted, targets, 30, NgramConfig()).table
        )
    # L-BFGS amplifies rounding errors, which depend on the CPU. Another cluster is the control.
    same, other = (np.abs(table - tables[0]).max() for table in tables[1:])
    assert same < 0.01 < 0.1 < other


def test_rare_pairs_that_share_a_hash_are_not_counted_together(student):
    size, words = student.tokenizer.get_vocab_size(), student.tokenizer.get_vocab()
    words = sorted(word for word in words if word.isascii() and word.isalpha())[:3000]
    indices = hash_bigrams(encode_bigrams(np.array(encode_text(student, " ".join(words))), size))
    index = np.bincount(indices.astype(int)).argmax()
    pairs = [
        " ".join(pair)
        for pair, pair_index in zip(pairwise(words), indices, strict=True)
        if pair_index == index
    ]
    assert len(pairs) >= 2
    texts = [f"{number} {pair}" for pair in pairs for number in range(4)]
    assert count_frequent_ngrams(student, texts, 5)[size + int(index)] == 0


def test_embeddings_of_rare_tokens_equal_the_public_encoders(student, small_encoder):
    def find_changed_rows(directory):
        weights = safetensors.numpy.load_file(Path(directory, "weights.safetensors"))
        public = student.encoder.get_input_embeddings().weight.detach().numpy()
        return (weights["encoder.embeddings.word_embeddings.weight"] != public).any(axis=1)

    texts, labels = make_rows()
    options = OPTIONS | {"optimiser": "usb", "learning_rate": 1e-3}
    Classifier(student=small_encoder, **options).fit(texts, labels).save("model")
    is_changed = find_changed_rows("model")
    assert not is_changed[encode_text(student, PHRASE)].any()
    assert is_changed[encode_text(student, COMMON_PHRASE)].all()

    # The same rule applies to warm-start weights, counted on the new texts.
    Classifier(start_from="model", optimiser="short").fit(*make_topic_rows(9)).save("retrained")
    assert not find_changed_rows("retrained")[encode_text(student, COMMON_PHRASE)].any()


def test_supervised_ngram_stage_does_not_depend_on_unlabelled_texts(small_encoder):
    texts, labels = make_topic_rows(45)
    model = Classifier(student=small_encoder, method="supervised", **OPTIONS)
    alone = model.fit(texts[:15], labels[:15])._files["words.npz"]
    with_pool = model.fit(texts, labels[:15] + [None] * 30)._files["words.npz"]
    np.testing.assert_array_equal(
        NgramClassifier.from_bytes(with_pool).table, NgramClassifier.from_bytes(alone).table
    )
