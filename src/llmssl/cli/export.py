"""llmssl export"""

from pathlib import Path
from typing import Annotated

import typer

from .options import ModelArgument


def export(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory to write.")],
) -> None:
    """Write one ONNX graph from token ids to probabilities, for any ONNX runtime or a browser.

    Example: llmssl export model -o portable
    """
    from ..export.portable import export_model
    from ..inference.predictor import Predictor

    files = export_model(Predictor.from_directory(model), output)
    megabytes = sum(map(len, files.values())) / 1e6
    typer.echo(f"Wrote {', '.join(files)} to {output} ({megabytes:.0f} MB).")
