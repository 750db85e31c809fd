"""Paired differences between methods, and the curves of pseudo-labels."""

import pytest
import scipy.stats
import torch

from llmssl.benchmark.comparison import compare_methods
from llmssl.benchmark.pseudo_label_curves import PseudoLabelTracker
from llmssl.benchmark.tables import format_tables
from llmssl.data.rows import Rows
from llmssl.data.task import define_task
from llmssl.methods import Targets
from llmssl.training.trainer import StepEvent

ACCURACIES = {
    "llm-ssl-paper": [0.62, 0.73, 0.84],
    "distill": [0.6, 0.7, 0.81, 0.1],  # far apart by seed, but consistently lower
    "fixmatch": [0.7, 0.6, 0.84],
    "teacher": [0.9],
}
RESULTS = [
    {"data": "a", "labels_per_class": 20, "seed": seed, "method": method, "accuracy": accuracy}
    for method, accuracies in ACCURACIES.items()
    for seed, accuracy in enumerate(accuracies)
]


def test_interval_is_that_of_a_paired_t_test():
    difference = compare_methods(RESULTS, "llm-ssl-paper", "distill", "accuracy")
    test = scipy.stats.ttest_rel(ACCURACIES["llm-ssl-paper"], ACCURACIES["distill"][:3])
    bounds = (difference.mean - difference.half_width, difference.mean + difference.half_width)
    assert bounds == pytest.approx(test.confidence_interval())
    assert compare_methods(RESULTS, "distill", "llm-ssl-paper", "accuracy").verdict == "worse"
    assert compare_methods(RESULTS, "distill", "llm-ssl-paper", "macro_f1") is None


def test_table_decides_only_where_the_interval_excludes_zero():
    tables = format_tables(RESULTS)
    assert "| distill | +2.7 ± 1.4 (3), better |" in tables
    assert "| fixmatch | +1.7 ± 26.3 (3), undecided |" in tables
    assert "| teacher | -28.0 (1), undecided |" in tables


def test_quality_is_weighted_and_quantity_counts_masked_texts():
    tracker = PseudoLabelTracker(define_task(["a", "b"]), Rows(["x", "y", "z"], ["a", "b", "b"]))
    probabilities = torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]])
    for step, weights in enumerate(([0.0, 0.0, 0.0], [1.0, 0.5, 0.0]), start=1):
        targets = Targets(probabilities, torch.tensor(weights))
        tracker.record_step(StepEvent(step, 2, None, ["x", "y", "z"], targets))
    assert tracker.summarise_steps(2) == [
        {"step": 1, "quantity": 0},
        {"step": 2, "quantity": 0.5, "quality": pytest.approx(2 / 3)},
    ]
