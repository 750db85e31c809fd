"""A trained model in Python, with the options of `llmssl predict` as keywords."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import LlmsslError, make_unknown_error
from .evaluation.monitoring import MonitorReport, monitor_outputs
from .inference.decisions import DecisionRule, PredictionOptions, SourcedPredictions
from .inference.predictor import Predictor, make_label_array
from .settings import FALLBACK_DEFAULTS, LabelSettings, Settings, translate_flags

if TYPE_CHECKING:  # the fallback and the table writers are imported on use, for a faster start
    from .pipeline.fallback import Fallback

_OPTION_NAMES = [field.name for field in fields(PredictionOptions)]
_SETTING_NAMES = [field.name for field in fields(LabelSettings)]


@contextmanager
def translate_option_names() -> Iterator[None]:
    """Replace flags such as `--max-cost` in error messages by their keywords."""
    try:
        yield
    except LlmsslError as error:
        names = [*_OPTION_NAMES, *(field.name for field in fields(Settings))]
        error.args = (translate_flags(str(error), names),)
        raise


class Model(Predictor):
    """What `llmssl.load` returns."""

    def predict(
        self, texts: Iterable[Any], min_confidence: float = 0.0, **options: Any
    ) -> np.ndarray:
        """Return a label per text, or a list of labels in a multi-label task.

        None for a blank text, and for one that `min_confidence` or `target_accuracy` leaves
        unanswered. `options` are as for `predict_details`.
        """
        if min_confidence == 0 and not options:  # resolving options costs half of a fast prediction
            return make_label_array(self.task.decode(self.compute_probabilities(texts)))
        rule, predictions = self.apply_options(texts, min_confidence=min_confidence, **options)
        return make_label_array(rule.decode_labels(predictions))

    def predict_details(
        self, texts: Iterable[Any], *, explain: bool = False, **options: Any
    ) -> list[dict[str, Any]]:
        """Return a dictionary per text, with the fields that `llmssl serve` responds with.

        Args:
            explain: Whether to add `runner_up`, and `evidence`: a list of spans of the text.
            options: `min_confidence`; `target_accuracy`, a number or a dictionary by class;
                `coverage`; and for a fallback `teacher`, `max_disagreement`, `ask_below` and the
                teacher's own options. Calls with equal teacher options share one budget and one
                calibration sample.
        """
        from .pipeline.predict import explain_predictions

        cleaned = self.extract_texts(texts)
        rule, predictions = self._predict_cleaned(cleaned, options)
        explanations = explain_predictions(cleaned, self, rule, predictions) if explain else None
        return rule.build_records(predictions, explanations)

    def monitor(self, texts: Iterable[Any]) -> MonitorReport:
        """Return what `llmssl monitor --json` prints for `texts`."""
        cleaned = self.extract_texts(texts)
        return monitor_outputs(self, [(cleaned, self.compute_outputs(cleaned))])

    def export(self, directory: str | os.PathLike[str]) -> None:
        """Write what `llmssl export` does: one ONNX graph, its tokenizer and its class names."""
        from .export.portable import export_model

        export_model(self, Path(directory).expanduser())

    def apply_options(
        self, texts: Iterable[Any], **keywords: Any
    ) -> tuple[DecisionRule, SourcedPredictions]:
        """Predict `texts`, with the fallback that `keywords` name. Logs an unsupported target."""
        return self._predict_cleaned(self.extract_texts(texts), keywords)

    @translate_option_names()
    def _predict_cleaned(
        self, cleaned: list[str], keywords: dict[str, Any]
    ) -> tuple[DecisionRule, SourcedPredictions]:
        from .pipeline.fallback import Fallback, has_fallback, predict_texts
        from .utils.progress import log_warning

        options = PredictionOptions(**{n: keywords.pop(n) for n in _OPTION_NAMES if n in keywords})
        for name in keywords.keys() - _SETTING_NAMES:
            raise make_unknown_error("keyword", name, [*_OPTION_NAMES, *_SETTING_NAMES])
        settings = LabelSettings(**FALLBACK_DEFAULTS | keywords)
        rule, fallback = DecisionRule(self, options), None
        if has_fallback(settings, options):
            if (key := repr(vars(settings))) not in self._fallbacks:
                self._fallbacks[key] = Fallback(self, settings)
            fallback = self._fallbacks[key]
        log_warning(*rule.warnings)
        return rule, predict_texts(cleaned, self, rule, fallback)

    @cached_property
    def _fallbacks(self) -> dict[str, Fallback]:
        return {}


def load(folder: str | os.PathLike[str], tier: str | None = None) -> Model:
    """Load a model. `folder` is its directory, or hf://owner/name on the Hugging Face Hub.

    `tier` is accurate, default or fastest; by default, as trained.
    """
    return Model.from_directory(folder, tier)
