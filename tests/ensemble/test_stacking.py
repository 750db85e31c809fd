"""The stacking ensemble, on synthetic features with simulated teachers."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize

from llmssl.data.splits import assign_folds
from llmssl.data.task import define_task
from llmssl.ensemble.base_learners import Features, LabelSpreading
from llmssl.ensemble.config import EnsembleConfig
from llmssl.ensemble.kernel_ridge import LeaveOneOutKernelRidge
from llmssl.ensemble.scores import BaseLearnerScores
from llmssl.ensemble.stacking import StackingEnsemble, TeacherPredictions, cross_validate
from llmssl.ensemble.teacher_scores import remove_class_bias
from llmssl.utils.vectors import centre_rows

CONFIG = EnsembleConfig()
CLASSES, LABELLED, ROWS = 4, 80, 800
TRUE_CLASSES = np.arange(ROWS) % CLASSES
ONE_HOT = np.eye(CLASSES, dtype=np.float32)
NO_TEACHER = np.full((ROWS, CLASSES), np.nan, dtype=np.float32)
TASK = define_task([], labels="a,b,c,d")


def make_features(truth):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(len(truth), 16))
    vectors[np.arange(len(truth)), truth] += 1.8
    vectors = normalize(vectors).astype(np.float32)
    noise = scipy.sparse.random_array((len(truth), 50), density=0.1, rng=random, dtype=np.float32)
    return Features(vectors, vectors, normalize(noise.tocsr()))


def make_base_scores(labelled=LABELLED, truth=TRUE_CLASSES):
    labels = ONE_HOT[truth[:labelled]]
    folds = assign_folds([str(row) for row in range(labelled)], labels)
    names = np.random.default_rng(1).normal(size=(CLASSES, 16)).astype(np.float32)
    return BaseLearnerScores(TASK, make_features(truth), names, labels, folds, CONFIG)


def measure_accuracy(teacher, labelled=LABELLED, truth=TRUE_CLASSES, rows=slice(LABELLED, None)):
    predictions = StackingEnsemble(make_base_scores(labelled, truth)).predict(
        TeacherPredictions(teacher)
    )
    return np.mean(predictions.targets[rows].argmax(axis=1) == truth[rows])


def simulate_teacher(teacher_accuracy, truth=TRUE_CLASSES):
    random = np.random.default_rng(2)
    wrong = (truth + random.integers(1, CLASSES, len(truth))) % CLASSES
    return ONE_HOT[np.where(random.random(len(truth)) < teacher_accuracy, truth, wrong)]


def test_accurate_teacher_gets_weight():
    assert measure_accuracy(NO_TEACHER) < 0.8
    assert measure_accuracy(ONE_HOT[TRUE_CLASSES]) > 0.98
    assert StackingEnsemble(make_base_scores()).is_teacher_useful(
        TeacherPredictions(ONE_HOT[TRUE_CLASSES])
    )
    assert StackingEnsemble(make_base_scores()).is_teacher_above_chance(
        TeacherPredictions(simulate_teacher(0.6))
    )


@pytest.mark.parametrize(
    "answers", [np.random.default_rng(1).integers(CLASSES, size=ROWS), np.zeros(ROWS, int)]
)
def test_random_or_constant_teacher_is_detected_and_harmless(answers):
    assert measure_accuracy(ONE_HOT[answers]) > measure_accuracy(NO_TEACHER) - 0.02
    assert not StackingEnsemble(make_base_scores()).is_teacher_useful(
        TeacherPredictions(ONE_HOT[answers])
    )
    assert not StackingEnsemble(make_base_scores()).is_teacher_above_chance(
        TeacherPredictions(ONE_HOT[answers])
    )


def test_confusion_matrix_corrects_swapped_classes():
    assert measure_accuracy(simulate_teacher(0.95)[:, [1, 0, 2, 3]]) > 0.9


@pytest.mark.parametrize("teacher_accuracy", [0.25, 0.6, 0.95])
def test_unchecked_teacher_is_weighted_by_agreement(teacher_accuracy):
    teacher = simulate_teacher(teacher_accuracy)
    teacher[:LABELLED] = np.nan
    assert measure_accuracy(teacher) > max(teacher_accuracy, measure_accuracy(NO_TEACHER)) - 0.015


def test_unanswered_rows_learn_from_the_answered_ones():
    teacher, rest = ONE_HOT[TRUE_CLASSES], slice(500, None)
    teacher[rest] = np.nan
    assert (
        measure_accuracy(teacher, 16, rows=rest)
        > measure_accuracy(NO_TEACHER, 16, rows=rest) + 0.03
    )


@pytest.mark.parametrize("labelled", [0, LABELLED])
def test_class_prior_follows_the_pool_not_the_labels(labelled):
    truth = np.where((np.arange(ROWS) < LABELLED) | (np.arange(ROWS) % 5 == 0), TRUE_CLASSES, 0)
    teacher = simulate_teacher(0.85, truth)
    predictions = StackingEnsemble(make_base_scores(labelled, truth)).predict(
        TeacherPredictions(teacher)
    )
    ensemble_accuracy, teacher_only = (
        np.mean(p.argmax(axis=1) == truth) for p in (predictions.targets, teacher)
    )
    assert ensemble_accuracy >= teacher_only
    if labelled:
        assert predictions.class_prior[0] == pytest.approx(np.mean(truth[LABELLED:] == 0), abs=0.08)


@pytest.mark.parametrize(("bias", "is_imbalanced"), [(4, False), (0, True)])
def test_class_names_distinguish_class_bias_from_class_prior(bias, is_imbalanced):
    truth = np.where(is_imbalanced & (np.arange(ROWS) % 5 > 0), 1, TRUE_CLASSES)
    scores = np.random.default_rng(3).normal(size=(ROWS, CLASSES)) + 3 * ONE_HOT[truth]
    teacher = softmax(scores + bias * ONE_HOT[0], axis=1)
    teacher[700:] = np.nan
    names = np.eye(CLASSES, 16, dtype=np.float32)
    found = BaseLearnerScores(
        TASK, make_features(truth), names, ONE_HOT[:0], np.zeros(0, int), CONFIG
    )
    assert (
        np.mean(
            StackingEnsemble(found).predict(TeacherPredictions(teacher)).targets.argmax(axis=1)
            == truth
        )
        > 0.88
    )


def test_names_that_all_point_to_one_class_do_not_overrule_the_teacher():
    answers = np.tile([0.1, 0.9], (5, 1))
    np.testing.assert_array_equal(remove_class_bias(answers, np.zeros(5, int), CONFIG), answers)


def test_a_class_without_labels_is_learnt_from_the_teacher():
    assert measure_accuracy(ONE_HOT[TRUE_CLASSES], labelled=3, rows=TRUE_CLASSES == 3) > 0.8


@pytest.mark.parametrize("has_teacher", [False, True])
def test_a_class_without_labels_does_not_absorb_the_pool(has_teacher):
    rng, count = np.random.default_rng(0), 20
    truth = np.arange(950) % (count - 1)
    vectors = normalize(rng.normal(size=(950, 32)) + 3 * np.eye(32)[truth]).astype(np.float32)
    features = Features(vectors, vectors, scipy.sparse.csr_array(vectors.clip(min=0)))
    one_hot, names = np.eye(count, dtype=np.float32), np.eye(count, 32, dtype=np.float32)
    task, labels = define_task([], labels=[*map(str, range(count))]), one_hot[truth[:95]]
    base = BaseLearnerScores(task, features, names, labels, np.arange(95) // 19, CONFIG)
    answers = one_hot[np.where(rng.random(950) < 0.5, truth, rng.permutation(truth))]
    teacher = TeacherPredictions(answers if has_teacher else answers * np.nan)
    assert np.mean(StackingEnsemble(base).predict(teacher).targets.argmax(1) == count - 1) < 0.02


def test_equal_texts_share_a_fold():
    folds = assign_folds(["a", "b", " A", "c"], np.eye(2)[[0, 0, 1, 1]])
    assert folds[0] == folds[2]
    assert len(set(folds)) == 3


def test_kernel_ridge_score_is_leave_one_out():
    features, labels = make_features(TRUE_CLASSES[:40]), ONE_HOT[TRUE_CLASSES[:40]] - 0.25
    in_sample = LeaveOneOutKernelRidge(features, 40, CONFIG).compute_scores(labels, 40)
    out_of_sample = LeaveOneOutKernelRidge(features, 39, CONFIG).compute_scores(labels[:39], 40)
    for name, influence in (
        LeaveOneOutKernelRidge(features, 40, CONFIG).compute_influence(np.array([39])).items()
    ):
        np.testing.assert_allclose(in_sample[name][39], out_of_sample[name][39], atol=1e-4)
        np.testing.assert_allclose((influence @ labels)[0], out_of_sample[name][39], atol=1e-4)


def test_influence_reproduces_kernel_ridge_scores():
    ridge, labels = (
        LeaveOneOutKernelRidge(make_features(TRUE_CLASSES[:40]), 40, CONFIG),
        ONE_HOT[TRUE_CLASSES[:40]] - 0.25,
    )
    scores = ridge.compute_scores(labels, 40)
    for name, influence in ridge.compute_influence(np.arange(40)).items():
        assert not influence.diagonal().any()
        np.testing.assert_allclose(influence @ labels, scores[name], atol=1e-4)


def test_cross_validation_leaks_no_label():
    """Not through a source, a weight, the pool, or an answer whose prompt showed it."""
    first = make_base_scores()
    exposure = np.zeros((LABELLED, ROWS), dtype=bool)
    exposure[0, LABELLED::3] = True
    answers = TeacherPredictions(simulate_teacher(0.8), exposure)
    labels = first.labels.copy()
    labels[0] = ONE_HOT[2]
    second = BaseLearnerScores(
        TASK, first.features, np.zeros((CLASSES, 16), np.float32), labels, first.folds, CONFIG
    )
    first = BaseLearnerScores(
        TASK, first.features, np.zeros((CLASSES, 16), np.float32), first.labels, first.folds, CONFIG
    )
    before, after = cross_validate(first, answers), cross_validate(second, answers)
    for name, scores in vars(before).items():
        np.testing.assert_array_equal(scores[0], getattr(after, name)[0])
        assert not np.array_equal(scores[4], getattr(after, name)[4])

    # A teacher that copies the example's label lifts the row only if the prompts are not known.
    copied = np.where(exposure[0, :, None], labels[0], answers.probabilities)
    masked, unmasked = (
        cross_validate(second, replace(answers, probabilities=copied, exposure=known)).proxy[0, 2]
        for known in (exposure, None)
    )
    assert masked < unmasked


@pytest.mark.parametrize("first", [[0] * 40, [0] * 37 + [1, 2, 3]])
def test_single_class_labels_cannot_reject_the_teacher(first):
    truth = np.concatenate([first, TRUE_CLASSES[40:]])
    answers = TeacherPredictions(simulate_teacher(0.8, truth))
    assert StackingEnsemble(make_base_scores(40, truth)).is_teacher_above_chance(answers)


def test_neighbour_search_is_limited_to_the_candidate_rows():
    vectors = centre_rows(np.random.default_rng(0).normal(size=(1500, 8)))
    graph = LabelSpreading(vectors, EnsembleConfig(max_neighbour_candidates=100)).graph
    assert (graph[100:, 100:].nnz, (graph.sum(axis=1) > 0).all()) == (0, True)
