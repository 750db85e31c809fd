"""Benchmark results as Markdown tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from statistics import fmean, stdev

from .comparison import PairedDifference, compare_methods
from .experiment import Result

_ABLATIONS = (
    "llm-ssl-paper",
    "llm-ssl-apm-only",
    "llm-ssl-naive",
    "llm-ssl-no-apm",
    "llm-ssl-agreement",
)
# The title and the scale factor, by key of a `Result`.
_METRICS = {
    "accuracy": ("Accuracy, %", 100),
    "macro_f1": ("Macro F1, %", 100),
    "seconds": ("Training time apart from the teacher, s", 1),
    "accurate_accuracy": ("Accuracy of the accurate tier, %", 100),
    "default_accuracy": ("Accuracy of the default tier, %", 100),
    "fastest_accuracy": ("Accuracy of the fastest tier, %", 100),
    "exit_fraction": ("Early exits of the default tier on the validation rows, %", 100),
}
_COMPARED_METHODS = ("llm-ssl-paper", "llm-ssl")
_COMPARED_METRICS = {"accuracy": "Final accuracy", "curve_accuracy": "Mean accuracy over training"}
_COVERAGE_HEADER = ("Method", "Runs", "No estimate", "Held", "Mean error", "Mean width", "Missed")


def format_tables(results: Sequence[Result]) -> str:
    """Return tables.md: a table for each metric that some result has, then the coverage."""
    ablated = [result for name in _ABLATIONS for result in results if result["method"] == name]
    tables = {
        title: _format_metric_table(results, metric)
        for metric, (title, _) in _METRICS.items()
        if metric == "accuracy" or any(metric in result for result in results)
    }
    if len({result["method"] for result in ablated}) > 1:
        for metric in ("accuracy", "macro_f1"):
            tables[f"Ablations: {_METRICS[metric][0]}"] = _format_metric_table(ablated, metric)
    for method in _COMPARED_METHODS:
        if table := _format_comparison_table(results, method):
            tables[f"{method} minus each method, in points ± a paired 95% interval"] = table
    if exported := group_results((r for r in results if "estimate" in r), itemgetter("method")):
        rows = [[method, *_summarise_coverage(group)] for method, group in exported.items()]
        title = "The estimate's 95% interval against the test accuracy, in points"
        tables[title] = _format_table(_COVERAGE_HEADER, rows)
    return (
        "Each cell is the mean ± standard deviation over seeds, and the number of seeds.\n"
        + "".join(f"\n## {title}\n\n{table}" for title, table in tables.items())
    )


def group_results[K](
    results: Iterable[Result], get_key: Callable[[Result], K]
) -> defaultdict[K, list[Result]]:
    groups = defaultdict[K, list[Result]](list)
    for result in results:
        groups[get_key(result)].append(result)
    return groups


def format_column_title(result: Result) -> str:
    return f"{result['data']}, {result['labels_per_class']} labels"


def _format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(
        "| " + " | ".join(text.replace("|", r"\|") for text in row) + " |\n"
        for row in (header, ["---"] * len(header), *rows)
    )


def _format_metric_table(results: Sequence[Result], metric: str) -> str:
    columns = list(group_results(results, format_column_title))
    cells = group_results(results, lambda result: (result["method"], format_column_title(result)))
    rows = [
        [method, *(_summarise_seeds(cells[method, column], metric) for column in columns)]
        for method in group_results(results, itemgetter("method"))
    ]
    return _format_table(["Method", *columns], rows)


def _format_comparison_table(results: Sequence[Result], method: str) -> str | None:
    rows = []
    for baseline in group_results(results, itemgetter("method")):
        differences = [compare_methods(results, method, baseline, m) for m in _COMPARED_METRICS]
        if baseline != method and any(differences):
            rows.append([baseline, *map(_format_difference, differences)])
    return _format_table(["Baseline", *_COMPARED_METRICS.values()], rows) if rows else None


def _format_difference(difference: PairedDifference | None) -> str:
    if not difference:
        return "–"
    interval = f" ± {100 * difference.half_width:.1f}" if difference.pair_count > 1 else ""
    return f"{100 * difference.mean:+.1f}{interval} ({difference.pair_count}), {difference.verdict}"


def _summarise_seeds(results: list[Result], metric: str) -> str:
    values = [result[metric] * _METRICS[metric][1] for result in results if metric in result]
    deviation = f" ± {stdev(values):.1f}" if len(values) > 1 else ""
    parts = [f"{fmean(values):.1f}{deviation} ({len(values)})"] if values else []
    if failure_count := sum("error" in result for result in results):
        parts.append(f"{failure_count} failed")
    return ", ".join(parts) or "–"


def _summarise_coverage(results: list[Result]) -> list[str]:
    """Return a row of `_COVERAGE_HEADER`, without the method."""
    pairs = [(result, result["estimate"]) for result in results if result["estimate"]]
    misses = [
        f"{format_column_title(result)}, seed {result['seed']}"
        for result, estimate in pairs
        if not estimate["low"] <= result["accuracy"] <= estimate["high"]
    ]
    errors = [abs(estimate["accuracy"] - result["accuracy"]) for result, estimate in pairs]
    widths = [estimate["high"] - estimate["low"] for _, estimate in pairs]
    return [
        *map(str, (len(results), len(results) - len(pairs), len(pairs) - len(misses))),
        *(f"{100 * fmean(values):.1f}" if values else "–" for values in (errors, widths)),
        "; ".join(misses) or "–",
    ]
