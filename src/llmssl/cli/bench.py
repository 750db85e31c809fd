"""llmssl bench"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import NonNegativeInt

from ..benchmark.presets import PRESETS
from ..errors import InputError, make_unknown_error
from ..settings import Settings, validate_value
from .options import TeacherColumn, with_settings

# The grid sets the first six, and the others apply to a single run.
_EXCLUDED_SETTINGS = (
    *("method", "seed", "task", "labels", "instruction", "multi_label"),
    *("start_from", "checkpoint"),
)


def _define_option(help: str, *flags: str, **keywords: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Benchmark", **keywords)


def _apply_preset(context: typer.Context, name: str | None) -> None:
    """A preset replaces the defaults, so an option that is given overrides it."""
    if name is not None and name not in PRESETS:
        raise make_unknown_error("preset", name, PRESETS)
    context.default_map = PRESETS.get(name or "")


@with_settings(Settings, without=_EXCLUDED_SETTINGS)
def bench(
    settings: Settings,
    data: Annotated[
        list[Path], typer.Argument(help="Directories with train.*, test.* and task.json.")
    ],
    output: Annotated[Path, _define_option("The directory for results.", "--output", "-o")] = Path(
        "bench"
    ),
    preset: Annotated[
        str | None,
        _define_option(
            "paper: the published protocol. overnight: its claims, on a CPU.",
            callback=_apply_preset,
            is_eager=True,
        ),
    ] = None,
    methods: Annotated[
        str,
        _define_option(
            "Methods, name:setting=value, teacher, llm-zs, llm-fs, or all; with commas."
        ),
    ] = "llm-ssl,supervised,distill,llm-ssl-paper,teacher",
    labels_per_class: Annotated[
        str | None, _define_option("Label counts, with commas. Default: 20, or 8 above 30 classes.")
    ] = None,
    seeds: Annotated[str, _define_option("Seeds, with commas.")] = "0,1,2",
    pool: Annotated[str, _define_option("Unlabelled rows; 0 for all, or none.")] = "3000",
    test_rows: Annotated[int, _define_option("Test rows; 0 for all.", min=0)] = 1000,
    epochs: Annotated[
        int | None, _define_option("Passes over the pool, for --steps.", min=1)
    ] = None,
    float_scoring: Annotated[bool, _define_option("Score the student, not its export.")] = False,
    all_tiers: Annotated[
        bool, _define_option("Also score each tier, and report the early exits.", "--all-tiers")
    ] = False,
    curve_points: Annotated[int, _define_option("Test scores per run, for the plot.", min=0)] = 4,
    shared_teacher: Annotated[
        bool,
        _define_option("One set of answers for all cells, prompted with seed 0's first labels."),
    ] = False,
    recipe: Annotated[
        list[str] | None,
        _define_option("A tuning parameter, as stage.field=value. May be repeated."),
    ] = None,
    workers: Annotated[
        int | None, _define_option("Run this many cells at once, on one thread each.", min=1)
    ] = None,
    teacher_column: TeacherColumn = None,
) -> None:
    """Compare methods over data sets, label counts and seeds. Run it again to resume.

    Example: llmssl bench data/trec6 data/ag_news --methods llm-ssl,fixmatch,llm-zs -o bench
    """
    if not find_spec("matplotlib"):
        raise InputError("llmssl bench needs matplotlib. Install llmssl with its [bench] extra.")
    if all_tiers and float_scoring:
        raise InputError("--all-tiers needs the export, which --float-scoring skips. Give one.")
    counts = _parse_integers(labels_per_class, "--labels-per-class") if labels_per_class else None
    seed_list = _parse_integers(seeds, "--seeds")
    pool_size = 0 if pool == "none" else validate_value(NonNegativeInt, pool, "--pool") or None

    from ..benchmark.grid import read_results, run_grid
    from ..benchmark.plot import plot_results
    from ..benchmark.protocol import Protocol
    from ..benchmark.tables import format_tables
    from ..methods.registry import METHODS

    names = [
        m for name in methods.split(",") for m in (METHODS if name == "all" else [name.strip()])
    ]
    protocol = Protocol(
        pool_size=pool_size,
        test_row_count=test_rows or None,
        epochs=epochs,
        float_scoring=float_scoring,
        curve_points=curve_points,
        shared_teacher=shared_teacher,
        teacher_column=teacher_column,
        recipe_overrides=tuple(recipe or ()),
        all_tiers=all_tiers,
    )
    failure_count = run_grid(data, names, counts, seed_list, settings, protocol, output, workers)
    results = list(read_results(output).values())
    (output / "tables.md").write_text(tables := format_tables(results), "utf-8")
    plot_results(results, output)
    typer.echo(tables)
    raise typer.Exit(1 if failure_count else 0)


def _parse_integers(text: str, flag: str) -> list[int]:
    return validate_value(list[NonNegativeInt], text.split(","), flag)
