"""The estimate and the calibration never come from rows that the scored model trained on."""

import random
from pathlib import Path

import pytest
from conftest import TOPICS, make_topic_rows, read_report, write_csv, write_topic_rows

from llmssl import Classifier
from llmssl.pipeline import distillation, train

FIVE_TOPICS = TOPICS | {
    "colour": "red green blue yellow purple pink brown grey violet black",
    "tool": "hammer saw drill wrench chisel pliers shovel axe spanner ladder",
}


def make_noisy_rows(row_count, seed, multi_label=False):
    """Return texts that predict their label only half of the time, but are easy to memorise."""
    generator, (texts, topics) = random.Random(seed), make_topic_rows(row_count, seed, FIVE_TOPICS)
    words = " ".join(FIVE_TOPICS.values()).split()
    texts = [f"{text} {' '.join(generator.sample(words, 2))}" for text in texts]
    labels = [t if generator.random() < 0.5 else generator.choice([*FIVE_TOPICS]) for t in topics]
    if multi_label:
        labels = [[*{label, generator.choice([label, "tool"])}] for label in labels]
    return texts, labels


@pytest.mark.parametrize(
    ("pool_size", "multi_label"), [(0, False), (50, False), (220, False), (220, True)]
)
def test_interval_holds_with_a_teacher_that_is_always_right(small_encoder, pool_size, multi_label):
    texts, labels = make_noisy_rows(50 + pool_size, 0, multi_label)
    model = Classifier(student=small_encoder, multi_label=multi_label, quiet=True)
    model.fit(texts, labels[:50] + [None] * pool_size, teacher_labels=labels)
    test_texts, test_labels = make_noisy_rows(600, 1, multi_label)
    accuracy, estimate = model.score(test_texts, test_labels), model.report_["estimate"]
    assert estimate["low"] <= accuracy <= estimate["high"] < estimate["low"] + 0.45
    confidence = model._predictor.task.compute_confidence(model.predict_proba(test_texts))
    assert confidence.mean() == pytest.approx(estimate["accuracy"], abs=0.1)


@pytest.mark.parametrize("pool_size", [0, 60, 300])
def test_validation_rows_are_unknown_to_the_scored_model(small_encoder, monkeypatch, pool_size):
    trained_texts, validation_texts = [], []
    train_student, calibrate_cascade = distillation.train_student, train.calibrate_cascade

    def record_training(task, rows, *arguments, **keywords):
        trained_texts.append(set(rows.texts))
        return train_student(task, rows, *arguments, **keywords)

    def record_calibration(run, stages, validation, *arguments):
        validation_texts.extend(validation.texts)
        return calibrate_cascade(run, stages, validation, *arguments)

    monkeypatch.setattr(distillation, "train_student", record_training)
    monkeypatch.setattr(train, "calibrate_cascade", record_calibration)
    texts, labels = make_topic_rows(60 + pool_size)
    model = Classifier(teacher=None, student=small_encoder, steps=1, quiet=True)
    model.fit(texts, labels[:60] + [None] * pool_size)
    assert len(validation_texts) >= 18
    assert trained_texts[-1].isdisjoint(validation_texts)
    # A small data set is used whole; only the validation student goes without some of it.
    assert (trained_texts[0] == set(texts)) == (pool_size < 300)


def test_failed_training_lowers_the_estimate(small_encoder, monkeypatch):
    # The n-gram stage would otherwise take over from the failed encoder.
    monkeypatch.setattr("llmssl.pipeline.calibration._DECISIVE_Z_SCORE", 100)
    model = Classifier(teacher=None, student=small_encoder, optimiser="usb", steps=1, quiet=True)
    texts, labels = make_topic_rows(200)
    model.fit(texts, labels[:60] + [None] * 140)
    accuracy = model.score(*make_topic_rows(300, seed=1))
    assert model.report_["estimate"]["low"] <= accuracy < 0.7


def test_nothing_is_fitted_without_rows_to_fit_it_on(small_encoder):
    texts, labels = make_topic_rows(40)
    model = Classifier(teacher=None, student=small_encoder, steps=1, quiet=True)
    model.fit(texts, labels[:9] + [None] * 31)
    assert (model.report_["estimate"], model.report_["calibrated"]) == (None, False)
    for stage in model._predictor.manifest["stages"]:
        assert (stage["temperature"], stage["exit_margin"], stage["in_distribution_score"]) == (
            1,
            None,
            None,
        )


def test_test_score_leads_when_it_contradicts_the_estimate(cli, small_encoder):
    texts, labels = make_topic_rows(60, seed=1)
    write_csv("test.csv", [("text", "label"), *zip(texts, labels[1:] + labels[:1], strict=True)])
    options = ["--teacher", "none", "--student", small_encoder, "--steps", 1, "--test", "test.csv"]
    output = cli("train", write_topic_rows("in.csv", 45, 45), *options).out
    assert read_report("model")["test"]["contradicts_estimate"]
    for text in (output, Path("model/report.html").read_text()):
        assert text.index("of your 60 test rows") < text.index("disagree")
        assert "Estimated accuracy" not in text
