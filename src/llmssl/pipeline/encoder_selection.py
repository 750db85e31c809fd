"""Stage: select the encoders, by language and by held-out agreement with labels and answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..data.task import Task
from ..data.tokenizer import take_within_budget
from ..ensemble.config import EnsembleConfig
from ..ensemble.held_out import predict_held_out
from ..errors import InputError
from ..modeling.embedding_cache import EmbeddingCache
from ..modeling.student import Student
from ..settings import DEFAULT_MAX_LENGTH, DEFAULT_STUDENT, Settings
from ..utils.progress import log_info

# Returns the embeddings that are already known for the arguments of a `Student`. The run adds its
# own to that dict.
EmbeddingStore = Callable[..., dict[str, np.ndarray]]


@dataclass(frozen=True)
class EncoderSelectionConfig:
    tail_fraction: float = 3 / 8  # of the tokens, taken from the end of a long text
    # Twice the cost of the default, and far better at tone and sentiment.
    candidate: str = "intfloat/e5-small-v2"
    assistant: str = "intfloat/e5-base-v2"
    multilingual_assistant: str = "intfloat/multilingual-e5-base"
    window_count: int = 8  # of the candidate that reads long texts further

    min_trial_rows: int = 30
    max_trial_rows: int = 800
    trial_tokens: int = 30_000
    # A more expensive candidate must reduce the mean log loss by this much, plus a standard error.
    min_gain: float = 0.01
    # The trial is first run on these fractions of its rows, and ends if the result is decisive.
    interim_fractions: tuple[float, ...] = (0.25, 0.5)
    min_interim_rows: int = 150
    decisive_z_score: float = 2.5


@dataclass(frozen=True)
class Encoder:
    name: str
    reason: str  # for the report
    embed: EmbeddingCache  # loads the pretrained weights on first use
    window_count: int = 1


@dataclass(frozen=True)
class EncoderFactory:
    settings: Settings
    config: EncoderSelectionConfig
    embedding_store: EmbeddingStore | None = None

    def create(
        self, name: str, reason: str, window_count: int = 1, role: str = "student"
    ) -> Encoder:
        length = self.settings.max_length or DEFAULT_MAX_LENGTH
        tail = 0 if self.settings.max_length else int(length * self.config.tail_fraction)
        arguments = (name, length, self.settings.device, tail, window_count if tail else 1, role)
        vectors = self.embedding_store(*arguments) if self.embedding_store else None
        embed = EmbeddingCache(cache(lambda: Student(*arguments)), vectors)
        return Encoder(name, reason, embed, arguments[4])


def select_encoder(
    initial: Encoder,
    task: Task,
    texts: list[str],
    targets: np.ndarray,
    factory: EncoderFactory,
    ensemble_config: EnsembleConfig,
) -> Encoder:
    """Try a deeper encoder, and then more windows. Keep each if it predicts `targets` better.

    `targets` has shape (len(texts), class_count): labels, and the teacher's answers. An encoder or
    a length that the user gave is never replaced.
    """
    config, settings, best = factory.config, factory.settings, initial
    tokens = initial.embed.get_student().tokenize(texts[: config.max_trial_rows])
    if (count := len(take_within_budget(tokens, config.trial_tokens))) < config.min_trial_rows:
        return initial
    sizes = [int(fraction * count) for fraction in config.interim_fractions]
    sizes = [size for size in sizes if size >= config.min_interim_rows] + [count]

    def compute_losses(encoder: Encoder, size: int) -> np.ndarray:
        logits = predict_held_out(
            task, encoder.embed, texts[:size], targets[:size], ensemble_config
        )
        return task.compute_log_loss(logits, targets[:size])

    def run_trial(candidate: Encoder) -> tuple[bool, int]:
        """Return whether `candidate` beats the best so far, and on how many rows."""
        for size in sizes:
            gains = compute_losses(best, size) - compute_losses(candidate, size)
            if is_decisive(gains, config):
                break
        return is_clearly_better(gains, config), size

    if settings.student is None and initial.name == DEFAULT_STUDENT:
        candidate = factory.create(config.candidate, "")
        try:
            is_better, size = run_trial(candidate)
        except InputError:
            log_info(f"{config.candidate} could not be loaded, so it is not tried.")
        else:
            trial = f"in a trial on {size} texts"
            reason = f"{initial.reason}, and a deeper one was not clearly better {trial}"
            if is_better:
                best, reason = candidate, f"it beat the smaller one {trial}"
            best = replace(best, reason=reason)
    tokenizer = best.embed.get_student().head_tail_tokenizer
    if settings.effort != "quick" and tokenizer.tail and tokenizer.count_truncated(texts[:count]):
        candidate = factory.create(best.name, best.reason, config.window_count)
        return candidate if run_trial(candidate)[0] else best
    return best


def is_clearly_better(gains: np.ndarray, config: EncoderSelectionConfig) -> bool:
    """`gains` has each row's reduction in held-out log loss."""
    return gains.mean() - gains.std() / np.sqrt(len(gains)) > config.min_gain


def is_decisive(gains: np.ndarray, config: EncoderSelectionConfig) -> bool:
    """Whether more rows are unlikely to change the result of `is_clearly_better`."""
    standard_error = gains.std() / np.sqrt(len(gains))
    return abs(gains.mean() - config.min_gain) > config.decisive_z_score * standard_error
