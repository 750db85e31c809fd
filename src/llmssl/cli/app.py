"""The llmssl command."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from ..errors import InputError, LlmsslError
from ..utils.progress import log_warning

# Each is a function or a group of commands, in the module of its name.
COMMANDS = (
    *("train", "predict", "evaluate", "monitor", "label", "review", "serve", "export", "push"),
    *("discover", "annotate", "bench", "methods", "cache"),
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"llmssl {version('llmssl')}")
        raise typer.Exit


def _declare_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Train a small text classifier from a few labels, an LLM and unlabelled texts."""


def make_app(names: Sequence[str]) -> typer.Typer:
    """Return an app with the commands `names`, and import only their modules."""
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        callback=_declare_global_options,
    )
    for name in names:
        command = getattr(import_module(f".{name}", __package__), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)
    return app


def main() -> None:
    # OpenMP threads spin while they wait, which makes a busy machine many times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # A pipe on Windows would otherwise get a code page that cannot encode most characters.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that drafts are removed
    try:
        # A command starts faster if the others are not imported.
        make_app([name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS)()
    except KeyboardInterrupt:
        sys.exit(130)
    except ModuleNotFoundError as error:
        log_warning(
            f"Error: this needs '{error.name}', which is not installed. Install llmssl in full."
        )
        sys.exit(2)
    except (LlmsslError, OSError) as error:
        log_warning(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
