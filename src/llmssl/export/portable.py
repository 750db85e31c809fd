"""Write the directory of `llmssl export`: a graph, its tokenizer and its class names."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ..inference.artifact import (
    GRAPH,
    TOKENIZER,
    Files,
    add_manifest,
    check_output_directory,
    make_retraining_error,
    write_model_directory,
)
from ..inference.predictor import Predictor
from .portable_graph import build_portable_graph

_FORMAT, _FORMAT_VERSION = "llmssl-export", 1


def export_model(predictor: Predictor, directory: Path) -> Files:
    """Write the most accurate stage that shares the n-gram stage's vocabulary; return its files.

    Raises InputError for a model of an earlier format, and unless `directory` is new, is empty or
    contains only an export.
    """
    task, (ngram_stage, *stages), stored = predictor.task, predictor.stages, predictor.files
    if ngram_stage.frame is None:
        raise make_retraining_error("cannot be exported")
    check_output_directory(directory, _FORMAT)
    vocabularies = [json.loads(stored[stage.tokenizer])["model"]["vocab"] for stage in stages]
    stage = stages[-1] if vocabularies[-1] == vocabularies[0] else stages[0]
    order = np.arange(len(task.labels))[predictor.class_order]
    files = {
        GRAPH: build_portable_graph(
            task, stage, stored[stage.graph], ngram_stage, predictor.ngrams, order
        ),
        TOKENIZER: stored[stage.tokenizer],
    }
    description: dict[str, Any] = {
        "format": _FORMAT,
        "format_version": _FORMAT_VERSION,
        "labels": [task.labels[index] for index in order],
        "multi_label": task.multi_label,
        "unknown_id": predictor.head_tail_tokenizer.unknown_id,
        "max_characters": stage.max_characters,
    }
    if task.multi_label:
        thresholds = np.broadcast_to(task.thresholds, len(order))[order].tolist()
        description |= {"thresholds": thresholds, "requires_label": task.requires_label}
    files = add_manifest(files, description)
    write_model_directory(files, directory, _FORMAT)
    return files
