"""Stage: assemble the files of a model directory."""

import io
import json
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import safetensors.torch

from ..data.task import Task
from ..evaluation.page import render_page
from ..evaluation.report import Report
from ..inference.artifact import (
    FINGERPRINTS,
    GRAPH,
    GUARANTEES,
    PAGE,
    REPORT,
    TOKENIZER,
    WEIGHTS,
    Files,
    add_manifest,
    encode_json,
)
from ..inference.fingerprints import TrainingFingerprints
from ..inference.predictor import Predictor
from ..inference.stages import NGRAM, Stage
from .calibration import CalibrationResult
from .cascade import Cascade
from .preparation import PreparedRun
from .pseudo_labels import FittedEnsemble
from .student import TrainingRows
from .warm_start import get_inheritable_options

_NGRAMS, _PROTOTYPES = "words.npz", "prototypes.npy"


@dataclass(frozen=True)
class ModelArtifact:
    """A model directory in memory, without its report."""

    files: Files
    description: dict[str, Any]  # the manifest, without the format version and the checksums

    def load_predictor(self) -> Predictor:
        return Predictor.from_files(self.files | add_manifest({}, self.description))

    def add_report(self, report: Report) -> Files:
        """Return all files, with the report and the manifest."""
        report_files = {REPORT: encode_json(report), PAGE: render_page(report).encode()}
        return add_manifest(self.files | report_files, self.description)


def describe_stages(cascade: Cascade) -> list[Stage]:
    """Return the stages of `cascade` before calibration."""
    stages = []
    for prefix, encoder in zip(("", "assistant-"), cascade.encoders, strict=False):
        tokenizer = encoder.model.head_tail_tokenizer
        stage = Stage(
            graph=prefix + GRAPH,
            tokenizer=prefix + TOKENIZER,
            max_length=tokenizer.max_length,
            tail=tokenizer.tail,
            window_count=tokenizer.window_count,
            max_characters=tokenizer.max_characters,
            frame=(tokenizer.prefix, tokenizer.suffix),
            prototypes=None if encoder.prototypes is None else prefix + _PROTOTYPES,
        )
        stages.append(stage)
    return [replace(stages[0], kind=NGRAM, graph=_NGRAMS, prototypes=None), *stages]


def build_fingerprints(
    run: PreparedRun, rows: TrainingRows, ensemble: FittedEnsemble
) -> TrainingFingerprints:
    """Hash the texts that the student, or the model that it started from, was trained on."""
    labelled = run.split.corpus.get_texts(run.split.ensemble_labelled)
    out_of_fold = ensemble.predictions.probabilities[: len(labelled)]
    own = TrainingFingerprints.from_texts(rows.texts, labelled, out_of_fold)
    warm_start = run.options.warm_start
    return own.merge_trained(warm_start.predictor.fingerprints) if warm_start else own


def _describe_classes(task: Task) -> dict[str, Any]:
    return {"labels": task.labels, "descriptions": task.descriptions}


def build_artifact(
    run: PreparedRun,
    cascade: Cascade,
    calibration: CalibrationResult,
    fingerprints: TrainingFingerprints,
    report: Report,
) -> ModelArtifact:
    """`cascade` must have been exported. The manifest repeats parts of the training `report`."""
    task, settings, options = calibration.task, run.settings, run.options
    student = cascade.encoders[0].model
    weights = {name: tensor.cpu().clone() for name, tensor in student.state_dict().items()}
    mean = cascade.encoders[0].feature_mean
    guarantees = {
        tier: values | ({"features": mean} if mean else {})
        for tier, values in calibration.quality.guarantees.items()
    }
    files = {
        GUARANTEES: json.dumps(guarantees).encode(),
        _NGRAMS: cascade.ngrams.to_bytes(),
        WEIGHTS: safetensors.torch.save(weights),
        "encoder.json": student.encoder.config.to_json_string().encode(),
    }
    for stage, encoder in zip(calibration.stages[1:], cascade.encoders, strict=False):
        files[stage.graph] = encoder.graph
        files[stage.tokenizer] = encoder.model.head_tail_tokenizer.definition.encode()
        if stage.prototypes and encoder.prototypes is not None:
            np.save(content := io.BytesIO(), encoder.prototypes)
            files[stage.prototypes] = content.getvalue()
    description = {
        "llmssl_version": version("llmssl"),
        "task": {
            "labels": task.labels,
            "descriptions": task.descriptions,
            "instruction": task.instruction,
            "multi_label": task.multi_label,
            **(
                {"aliases": task.aliases, "source": _describe_classes(task.source)}
                if task.source
                else {}
            ),
        },
        "decision": {"thresholds": task.thresholds, "requires_label": task.requires_label},
        "stages": [stage.to_manifest() for stage in calibration.stages],
        "calibrated": bool(calibration.quality.report),
        "columns": options.columns or {"text": "text", "label": "label"},
        "tier": settings.tier,
        "options": get_inheritable_options(settings),
        "settings": {
            "method": report["method"],
            "method_settings": run.method.settings,
            "student": report["student"]["encoder"],
            "augment": settings.augment,
            **report["plan"],
        },
        **({"class_order": options.class_order} if options.class_order else {}),
    }
    return ModelArtifact(files | {FINGERPRINTS: fingerprints.to_bytes()}, description)
