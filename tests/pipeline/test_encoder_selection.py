"""Which encoder the student gets, and what it reads of a text."""

import random

import numpy as np
import pytest
from conftest import TOPICS, make_topic_rows

import llmssl
from llmssl import Classifier
from llmssl.data.rows import Rows, build_corpus
from llmssl.data.task import define_task
from llmssl.ensemble.config import EnsembleConfig
from llmssl.ensemble.held_out import predict_held_out
from llmssl.pipeline.encoder_selection import (
    EncoderFactory,
    EncoderSelectionConfig,
    is_clearly_better,
    is_decisive,
    select_encoder,
)
from llmssl.pipeline.language import MULTILINGUAL_ENCODER, select_by_language
from llmssl.settings import DEFAULT_STUDENT, Settings

CONFIG = EncoderSelectionConfig()
TWO_CLASSES = define_task([], labels="a,b")
FOREIGN = ["Wo ist mein Paket geblieben?", "Ich habe mein Passwort vergessen.", "我的包裹在哪里"]


def run_trial(texts, labels, **options):
    corpus = build_corpus(Rows(list(texts), list(labels)), Settings())
    factory = EncoderFactory(Settings(**options), CONFIG)
    initial, texts = (
        factory.create(DEFAULT_STUDENT, "it is the default"),
        corpus.get_texts(corpus.labelled),
    )
    return select_encoder(initial, corpus.task, texts, corpus.labels, factory, EnsembleConfig())


def test_encoder_follows_the_language(tickets):
    def select(texts, **options):
        return select_by_language(Settings(**options), texts)[0]

    assert select([*tickets.texts, "12345", ":-)", "ok"]) == DEFAULT_STUDENT
    assert select(FOREIGN) == select(FOREIGN * 4 + tickets.texts) == MULTILINGUAL_ENCODER
    assert select(FOREIGN, student="mine") == "mine"


def test_topic_task_keeps_the_default_encoder(tickets):
    encoder = run_trial(tickets.texts, tickets.truth)
    assert (encoder.name, "trial on 104" in encoder.reason) == (DEFAULT_STUDENT, True)


def test_sentiment_task_selects_the_candidate_encoder():
    """Each opinion word appears once, and the topics are the same on both sides."""
    good = "superb delightful flawless gripping charming stellar splendid moving elegant terrific"
    bad = "dreadful tedious clumsy lifeless shoddy dismal atrocious bland sloppy unbearable"
    generator, words = random.Random(0), " ".join(TOPICS.values()).split()
    rows = [
        (f"The film about the {', the '.join(generator.sample(words, 4))} was {opinion}.", label)
        for label, opinions in (("b", good), ("a", bad))
        for opinion in opinions.split() * 3
    ]
    texts, labels = zip(*rows, strict=True)
    assert run_trial(texts, labels).name == CONFIG.candidate
    assert run_trial(texts, labels, student=DEFAULT_STUDENT).name == DEFAULT_STUDENT


@pytest.mark.parametrize(
    ("gain", "deviation", "expected"), [(0.1, 0.5, True), (0.1, 2, False), (0.005, 0, False)]
)
def test_gain_must_exceed_its_standard_error(gain, deviation, expected):
    assert is_clearly_better(gain + deviation * np.tile([1, -1], 50), CONFIG) == expected


@pytest.mark.parametrize(
    ("gain", "expected"), [(0.2, True), (0.1, False), (0, False), (-0.2, True)]
)
def test_trial_ends_early_only_on_a_decisive_gain_or_loss(gain, expected):
    assert is_decisive(gain + 0.5 * np.tile([1, -1], 50), CONFIG) == expected


def test_repeated_texts_do_not_predict_each_other(small_encoder):
    texts, _ = make_topic_rows(60)
    targets, task = np.eye(2)[np.random.default_rng(0).integers(2, size=60)], TWO_CLASSES
    embed = EncoderFactory(Settings(), CONFIG).create(small_encoder, "").embed
    logits = predict_held_out(task, embed, texts * 3, np.tile(targets, (3, 1)), EnsembleConfig())
    assert task.is_correct(targets, logits[:60]).mean() < 0.7


def test_emoji_decide_the_class(small_encoder):
    rows = [
        (f"{opening} {emoji}", label)
        for opening in ("My order", "The new app", "That hotel", "Your reply", "This update")
        for label, emojis in (("happy", "😍👍🎉"), ("angry", "😡👎🤮"))
        for emoji in emojis
    ]
    fitted = Classifier(student=small_encoder, quiet=True).fit(*zip(*rows[:24], strict=True))
    assert fitted.score(*zip(*rows[24:], strict=True)) == 1


@pytest.mark.parametrize(("sentence_count", "window_count"), [(20, 8), (150, 1)])
def test_the_middle_of_a_long_text_is_read(small_encoder, sentence_count, window_count):
    """Beyond the last window, the n-gram stage reads it."""
    generator, (texts, truth) = random.Random(0), make_topic_rows(210)

    def make_filler():
        days = generator.choices(["Monday", "Friday", "Sunday"], k=sentence_count)
        return " ".join(f"Nothing much happened on {day}." for day in days)

    texts = [f"{make_filler()} {text}. {make_filler()}" for text in texts]
    fitted = Classifier(teacher=None, student=small_encoder, steps=1, quiet=True)
    fitted.fit(texts[:180], truth[:180]).save("model")
    assert llmssl.load("model").head_tail_tokenizer.window_count == window_count
    assert np.mean(llmssl.load("model").predict(texts[180:]) == truth[180:]) > 0.8


def test_the_end_of_a_long_text_is_read(small_encoder):
    filler = "Nothing much happened on that day. " * 120
    texts, truth = make_topic_rows(60)
    fitted = Classifier(teacher=None, student=small_encoder, steps=2, tier="accurate")
    fitted.fit([filler + text for text in texts[:45]], truth[:45])
    assert fitted.score([filler + text for text in texts[45:]], truth[45:]) > 0.8
