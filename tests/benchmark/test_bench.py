import csv
import shutil
from pathlib import Path
from textwrap import dedent

import pytest
from conftest import CLASSES, EXAMPLES, write_csv
from mock_server import error, reply

from llmssl import Classifier
from llmssl.benchmark import grid
from llmssl.benchmark.protocol import Protocol
from llmssl.benchmark.splits import draw_split, read_data_set
from llmssl.benchmark.tables import format_tables
from llmssl.modeling.student import Student
from llmssl.settings import Settings


@pytest.fixture
def true_labels(tickets):
    """Write the data set `tickets`, and return the label of each text.

    In its column `llm`, of every eight answers one is wrong and one is missing.
    """
    Path("tickets").mkdir()
    rows = [
        (text, label, {0: CLASSES[CLASSES.index(label) - 1], 1: ""}.get(index % 8, label))
        for index, (text, label) in enumerate(zip(tickets.texts, tickets.truth, strict=True))
    ]
    write_csv("tickets/train.csv", [("text", "label", "llm"), *rows[16:]])
    write_csv("tickets/test.csv", [("text", "label", "llm"), *rows[:16]])
    shutil.copy(EXAMPLES / "task.json", "tickets")
    return dict(zip(tickets.texts, tickets.truth, strict=True))


@pytest.fixture
def run_bench(cli, true_labels, small_encoder):
    """Run short cells of the small student. A repeated option overrides these."""
    options = ["--student", small_encoder, "--steps", 4, "--labels-per-class", 3, "--seeds", 0]
    return lambda *arguments: cli("bench", "tickets", *options, *arguments)


def read_results(directory="bench"):
    return list(grid.read_results(Path(directory)).values())


def read_scores(directory):
    """Return all that a cell measured, without its timing and its index in the grid."""
    return {
        cell: result | {"seconds": None, "index": None}
        for cell, result in grid.read_results(Path(directory)).items()
    }


def test_split_is_disjoint_and_reports_short_classes(true_labels):
    data = read_data_set(Path("tickets"), None)
    split = draw_split(data, 5, 30, seed=0)
    assert (len(split.labelled), len(split.pool), split.short_classes) == (20, 30, {})
    assert not set(split.labelled) & set(split.pool)
    assert set(draw_split(data, 50, 30, seed=0).short_classes.values()) == {22}
    rows = data.take_training_rows(split.labelled, split.pool)
    assert rows.labels == [true_labels[text] for text in rows.texts[:20]] + [None] * 30


def test_resume_reruns_only_failed_cells(cli, true_labels, server, small_encoder):
    arguments = ["bench", "tickets", "--methods", "llm-ssl-paper,llm-ssl-apm-only,llm-zs"]
    arguments += ["--labels-per-class", 3, "--seeds", "0,1", "--steps", 4, "--float-scoring"]
    arguments += ["--student", small_encoder, "--prompt", "zero-shot", *server.options]
    server.respond = lambda request: error(404, "gone")
    first = cli(*arguments)
    assert first.code == 1
    assert "| llm-zs | 2 failed |" in first.out
    server.respond, server.requests = lambda request: reply(true_labels[request.text]), []
    second = cli(*arguments)
    assert second.code == 0
    assert "llm-ssl-apm-only" not in second.err
    assert "| llm-zs | 100.0 ± 0.0 (2) |" in second.out
    assert "## Ablations" in Path("bench/tables.md").read_text()
    assert len({request.text for request in server.requests}) == len(server.requests)
    assert Path("bench/convergence.png").read_bytes().startswith(b"\x89PNG")
    assert "other settings" in cli(*arguments, "--steps", 5).err


@pytest.mark.parametrize(
    ("runs", "expected_names"),
    [
        ([["a/tickets", "b/tickets", "a/../a/tickets"]], ["a/tickets", "b/tickets"]),
        ([["a/tickets"], ["b/tickets"]], ["tickets", "b/tickets"]),
    ],
)
def test_directories_with_one_basename_keep_separate_results(
    cli, true_labels, monkeypatch, runs, expected_names
):
    executed = []

    def run_cell(cell, data_set, *unused):
        executed.append(data_set.directory.parent.name)
        return {"accuracy": {"a": 0.25, "b": 0.75}[executed[-1]], "macro_f1": 1}

    monkeypatch.setattr(grid, "run_cell", run_cell)
    for parent in "ab":
        shutil.copytree("tickets", Path(parent, "tickets"))
    for directories in [*runs, ["b/tickets"], ["b/tickets", "a/tickets"]]:
        result = cli("bench", *directories, "--methods", "supervised", "--seeds", 0)
    assert executed == ["a", "b"]
    assert "| Method | {}, 20 labels | {}, 20 labels |".format(*expected_names) in result.out
    assert "| supervised | 25.0 (1) | 75.0 (1) |" in result.out


def test_results_without_a_directory_are_matched_by_basename():
    directory = Path("tickets").resolve()
    assert grid.name_data_sets([directory], [{"data": "tickets"}]) == {directory: "tickets"}


@pytest.mark.parametrize("worker_options", [[], ["--workers", 3]])
def test_max_cost_covers_all_cells(cli, true_labels, server, worker_options):
    server.respond = lambda request: reply("billing", tokens=(100, 0))
    arguments = ["--methods", "llm-fs", "--labels-per-class", 1, *worker_options]
    arguments += ["--price-in", 100, "--price-out", 0]
    result = cli("bench", "tickets", *arguments, "--max-cost", 0.4, *server.options)
    assert 16 <= len(server.requests) <= 40
    assert "cap was reached" in result.err


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--methods", "supervised,magic"], "Unknown method 'magic'"),
        (["--recipe", "ngrams.max_labels=1"], "Did you mean 'ngram'?"),
        (["--recipe", "ngram.max_label=1"], "Did you mean 'max_labels'?"),
        (["--recipe", "ngram.max_labels=many"], "max_labels cannot be 'many'"),
        (["--recipe", "ngram.max_labels"], "max_labels cannot be ''"),
        (["--recipe", "ngram=1"], "ngram cannot be '1'"),
        (["--pool", "-1"], "--pool cannot be '-1'"),
        (["--teacher-column", "gpt"], "--teacher-column"),
        (["--all-tiers", "--float-scoring"], "--all-tiers needs the export"),
    ],
)
def test_invalid_option_fails_before_any_cell(cli, true_labels, arguments, expected_message):
    result = cli("bench", "tickets", *arguments)
    assert (result.code, Path("bench").exists()) == (2, False)
    assert expected_message in result.err


def test_paper_preset_sets_defaults_that_options_override(cli, true_labels, monkeypatch):
    cells = []

    def record_cell(cell, data_set, settings, protocol):
        cells.append((cell.method, cell.labels_per_class, cell.apply_to(settings), protocol))
        return {"accuracy": 1, "macro_f1": 1}

    monkeypatch.setattr(grid, "run_cell", record_cell)
    assert cli("bench", "tickets", "--seeds", 7, "--preset", "paper").code == 0
    assert {per_class for _, per_class, *_ in cells} == {20, 50, 100, 200}
    assert {"llm-ssl-paper", "llm-ssl-paper:status=literal"} < {method for method, *_ in cells}
    *_, settings, protocol = cells[0]
    assert (settings.student, settings.seed) == ("google-bert/bert-base-uncased", 7)
    assert (protocol.epochs, protocol.float_scoring, protocol.pool_size) == (200, True, None)


def test_paper_preset_runs_with_small_models(cli, true_labels, server, small_encoder):
    server.respond = lambda request: reply(f"It fits.\nLabel: {true_labels[request.text]}")
    arguments = ["--methods", "llm-ssl-paper,llm-fs", "--labels-per-class", "2,4", "--epochs", 1]
    arguments += ["--student", small_encoder, "--augment", "switchout", "--seeds", 1]
    assert cli("bench", "tickets", "--preset", "paper", *arguments, *server.options).code == 0
    assert len(server.requests) == len(true_labels)
    assert [result.get("steps") for result in read_results()] == [10, None, 9, None]


def test_overnight_preset_compares_methods_and_scores_pseudo_labels(run_bench):
    """The column `label` is a teacher that is always correct."""
    options = ["--preset", "overnight", "--augment", "switchout", "--teacher-column", "label"]
    result = run_bench(*options, "--methods", "distill,supervised,llm-ssl,llm-ssl:anneal=false")
    assert result.code == 0, result.err
    distill, supervised, annealed, unannealed = read_results()
    assert {(p["quality"], p["quantity"]) for p in distill["pseudo_labels"]} == {(1, 1)}
    assert (supervised["pseudo_labels"], len(annealed["pseudo_labels"])) == ([], 4)
    assert {point["teacher_share"] for point in unannealed["training"]} == {1}
    assert "## llm-ssl minus each method" in result.out
    assert Path("bench/pseudo-labels.png").read_bytes().startswith(b"\x89PNG")


def test_setup_digest_depends_on_each_option():
    protocols = [
        Protocol(3000, 1000, **option)
        for option in (
            {},
            {"teacher_column": "a"},
            {"recipe_overrides": ("a",)},
            {"all_tiers": True},
        )
    ]
    digests = [protocol.compute_setup_digest(Settings()) for protocol in protocols]
    assert len(set(digests)) == len(digests)


@pytest.mark.parametrize(("column", "expected_accuracy"), [("llm", 0.75), ("label", 1)])
def test_teacher_column_replaces_the_teacher(run_bench, column, expected_accuracy):
    arguments = ["--methods", "llm-ssl,teacher", "--teacher-column", column, "--float-scoring"]
    assert run_bench(*arguments, "--shared-teacher").code == 0
    assert read_results()[1]["accuracy"] == expected_accuracy
    teacher = read_results()[0]["teacher"]
    with Path("tickets/train.csv").open(encoding="utf-8") as file:
        answer_count = sum(bool(row[column]) for row in csv.DictReader(file))
    assert (teacher["name"], teacher["answered"]) == ("the given answers", answer_count)


def test_teacher_column_cannot_score_prompts_or_test_rows_without_answers(run_bench, true_labels):
    write_csv("tickets/test.csv", [("text", "label"), *list(true_labels.items())[:16]])
    result = run_bench("--methods", "teacher,llm-zs", "--teacher-column", "llm")
    assert result.code == 1
    assert "the test file has none" in read_results()[0]["error"]
    assert "it needs a model" in read_results()[1]["error"]


def test_multi_label_teacher_column(run_bench, true_labels):
    rows = [(text, f"{label}|billing") for text, label in true_labels.items()]
    write_csv("tickets/train.csv", [("text", "label"), *rows[16:]])
    write_csv("tickets/test.csv", [("text", "label"), *rows[:15], ("Hello.", "[]")])
    result = run_bench(
        "--methods", "distill,teacher", "--teacher-column", "label", "--float-scoring"
    )
    student, teacher = read_results()
    assert (result.code, student["multi_label"], teacher["accuracy"]) == (0, True, 1)


def test_results_do_not_depend_on_cell_order_or_worker_count(run_bench):
    methods = ["llm-ssl", "llm-ssl:ramp=0.5", "supervised", "fixmatch"]
    arguments = ["--teacher-column", "llm", "--seeds", "0,1", "--float-scoring"]
    for count, order in ((1, methods[::-1]), (2, methods)):
        options = ["--methods", ",".join(order), "--workers", count, "-o", f"workers{count}"]
        assert run_bench(*arguments, *options).code == 0
    assert [result["method"] for result in read_results("workers2")] == methods * 2
    assert read_scores("workers1") == read_scores("workers2")


def test_workers_have_one_thread_and_resume_after_an_error_or_a_crash(run_bench, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    Path("faulty.py").write_text(
        dedent("""
            import os
            from pathlib import Path

            import torch

            from llmssl.methods import Method


            class Faulty(Method):
                def unlabelled_loss(self, step):
                    if Path("crash").exists():
                        os._exit(1)
                    if Path("error").exists():
                        raise RuntimeError(f"{torch.get_num_threads()} thread")
                    return torch.zeros(())
        """)
    )
    arguments = ["--methods", "faulty.py,supervised", "--workers", 1, "--float-scoring"]
    Path("error").touch()
    assert run_bench(*arguments).code == 1
    errors = [result.get("error") for result in read_results()]
    assert errors == ["RuntimeError: 1 thread", None]
    Path("error").rename("crash")
    assert run_bench(*arguments).code == 1
    assert "TerminatedWorkerError" in read_results()[0]["error"]
    Path("crash").unlink()
    assert run_bench(*arguments).code == 0
    assert Path("bench", grid.RESULTS).read_text().count('"supervised"') == 1


def test_shared_embeddings_save_work_and_change_no_result(run_bench, monkeypatch):
    embedded_counts, compute_in_batches = [], Student.compute_in_batches

    def count_embedded(student, tokens, title, compute):
        embedded_counts[-1] += len(tokens) * (title == "Embedding texts")
        return compute_in_batches(student, tokens, title, compute)

    monkeypatch.setattr(Student, "compute_in_batches", count_embedded)
    # Each command starts with an empty cache, so separate commands share nothing.
    for output, methods in [("alone", "fixmatch"), ("alone", "uda"), ("shared", "fixmatch,uda")]:
        embedded_counts.append(0)
        assert run_bench("--methods", methods, "--float-scoring", "-o", output).code == 0
    assert embedded_counts[0] == embedded_counts[1] == embedded_counts[2] > 0
    assert read_scores("alone") == read_scores("shared")


@pytest.mark.parametrize(("pool", "expected_size"), [("none", 0), (0, 76), (5, 5)])
def test_pool_size(run_bench, pool, expected_size):
    arguments = ["--methods", "llm-ssl", "--teacher-column", "label", "--float-scoring"]
    assert run_bench(*arguments, "--pool", pool).code == 0
    assert read_results()[0]["pool"] == expected_size


def test_recipe_option_overrides_fields(run_bench):
    overrides = ("training.epochs=none", "ngram.regression.iterations=3")
    recipe = Protocol(None, None, epochs=2, recipe_overrides=overrides).build_recipe(50)
    assert (recipe.training.epochs, recipe.ngram.regression.iterations) == (None, 3)
    arguments = ["--methods", "fixmatch", "--float-scoring"]
    assert run_bench(*arguments, "--recipe", "split.pool_size=7").code == 0
    assert read_results()[0]["pool"] == 7
    assert "other settings" in run_bench(*arguments).err


def test_cell_matches_classifier_and_reports_tiers_and_coverage(run_bench, small_encoder):
    arguments = ["--methods", "llm-ssl", "--labels-per-class", 6, "--pool", "none", "--all-tiers"]
    output = run_bench(*arguments).out
    data = read_data_set(Path("tickets"), None)
    rows = data.take_training_rows(draw_split(data, 6, 0, seed=0).labelled, [])
    model = Classifier(task=Path("tickets/task.json"), student=small_encoder, steps=4, quiet=True)
    accuracy = model.fit(rows.texts, rows.labels).score(data.test.texts, data.test.labels)
    (result,), estimate = read_results(), model.report_["estimate"]
    assert (result["accuracy"], result["default_accuracy"]) == (accuracy, accuracy)
    assert result["estimate"] == estimate
    assert "## Accuracy of the fastest tier" in output
    assert "## Early exits" in output
    assert f"| llm-ssl | 1 | 0 | {estimate['low'] <= accuracy <= estimate['high']:d} |" in output


def test_coverage_table_counts_both_bounds_and_missing_estimates():
    estimate = {"accuracy": 0.7, "low": 0.6, "high": 0.8}
    cell = {"data": "a", "method": "llm-ssl", "labels_per_class": 5}
    runs = [(0.5, estimate), (0.8, estimate), (1.0, estimate), (0.7, None)]
    results = [
        cell | {"seed": seed, "accuracy": accuracy, "estimate": run_estimate}
        for seed, (accuracy, run_estimate) in enumerate(runs)
    ]
    assert format_tables(
        [*results, cell | {"method": "teacher", "seed": 0, "accuracy": 1}]
    ).endswith("| llm-ssl | 4 | 1 | 1 | 20.0 | 20.0 | a, 5 labels, seed 0; a, 5 labels, seed 2 |\n")
