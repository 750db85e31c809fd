"""The base class of the methods, and their interface to the training loop.

Logits and probabilities have shape (text_count, class_count). In a multi-label task each label is
a two-class problem, and the shape is (text_count, label_count, 2). A method that works along the
last axis supports both.
"""

from dataclasses import dataclass
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Protocol,
    get_origin,
    get_type_hints,
)

from pydantic import Field
from torch import Tensor, nn

from ..errors import make_unknown_error
from ..settings import Amount, validate_value

View = Literal["weak", "strong"]
Fraction = Annotated[float, Field(ge=0, le=1)]
Percentile = Annotated[float, Field(ge=0, le=100)]

_PUBLISHED_STEPS = 102_400


@dataclass(frozen=True)
class Run:
    """The size of one training run."""

    rows: int  # the number of unlabelled texts
    shape: tuple[int, ...]  # of one text's logits: (class_count,) or (label_count, 2)
    steps: int
    student: nn.Module

    def averaging_rate(self, momentum: float | None) -> float:
        """Return 1 - `momentum`. None is the published 0.999, rescaled to `steps`."""
        rescaled = max(0.9, 0.999 ** (_PUBLISHED_STEPS / self.steps))
        return 1 - (rescaled if momentum is None else momentum)


class Targets(NamedTuple):
    probabilities: Tensor  # in the shape of the logits
    weights: Tensor  # one per text, or per text and label


class Step(Protocol):
    """One batch. Forward passes run only on request."""

    progress: float  # from 0 to 1
    ends_pass: bool  # whether this batch ends an epoch over the unlabelled texts
    rows: Tensor  # the distinct indices of the unlabelled texts, each below `Run.rows`
    given: Tensor  # their targets from the teacher or an earlier round; zeros if there is none
    given_weights: Tensor  # shape (text_count,)
    labels: Tensor  # of the labelled texts, one-hot

    def labelled_logits(self) -> Tensor:
        """Return the logits of the labelled texts, on the weak view."""

    def logits(
        self,
        view: View,
        *,
        grad: bool = True,
        dropout: bool = True,
        only: Tensor | None = None,
        model: nn.Module | None = None,
    ) -> Tensor:
        """Return the logits of the unlabelled texts, on a newly sampled `view`.

        Args:
            only: A boolean mask of the texts to run.
            model: Runs in place of the student.
        """

    def token_embeddings(self) -> Tensor:
        """Return the unlabelled texts' zero-padded (text_count, token_count, hidden_size) input."""

    def shifted_logits(self, shift: Tensor | None) -> Tensor:
        """Return the logits with `shift` added to `token_embeddings()`, without dropout."""

    def log(self, **values: float) -> None:
        """Add metrics to the training curves in the report."""

    def log_targets(self, targets: Targets) -> None:
        """Log the unlabelled texts' mean weight. `llmssl bench` also scores the `targets`."""


def cross_entropy(targets: Tensor, logits: Tensor) -> Tensor:
    """Reduce the last axis. Extra classes at the end of `logits` have target 0."""
    return -(targets * logits.log_softmax(dim=-1)[..., : targets.shape[-1]]).sum(dim=-1)


def kl_divergence(probabilities: Tensor, logits: Tensor) -> Tensor:
    return probabilities.xlogy(probabilities).sum(dim=-1) + cross_entropy(probabilities, logits)


def one_hot(classes: Tensor, class_count: int) -> Tensor:
    return nn.functional.one_hot(classes, class_count).float()


def gather_class_values(values: Tensor, classes: Tensor) -> Tensor:
    """Return each text's entry of `values` for its class. `values` may lack the text axis."""
    return values.expand(*classes.shape, -1).gather(-1, classes[..., None])[..., 0]


class Method(nn.Module):
    """Subclass this and implement `unlabelled_loss`.

    An annotated class attribute with a default is a setting. Keep state in buffers, created in
    `start`.
    """

    uses_pool: ClassVar[bool] = True
    uses_teacher: ClassVar[bool] = False
    uses_ensemble: ClassVar[bool] = False
    multi_label: ClassVar[bool] = True

    unlabelled_weight: Amount = 1.0
    ramp: Fraction = 0.0  # the fraction of the steps over which that weight rises from 0

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.configure(settings)

    @classmethod
    def get_setting_types(cls) -> dict[str, Any]:
        return {
            name: hint
            for name, hint in get_type_hints(cls, include_extras=True).items()
            if hasattr(cls, name)
            and name not in nn.Module.__annotations__
            and get_origin(hint) is not ClassVar
        }

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.get_setting_types()}

    def configure(self, settings: dict[str, Any]) -> None:
        types = self.get_setting_types()
        for key, value in settings.items():
            name = key.replace("-", "_")
            if name not in types:
                raise make_unknown_error("method setting", key, types)
            setattr(self, name, validate_value(types[name], value, name))

    @property
    def extra_classes(self) -> int:
        """The number of outputs that the head has during training only."""
        return 0

    def start(self, run: Run) -> None:
        """Create the state for `run`."""

    def loss(self, step: Step) -> Tensor:
        # The unlabelled texts go first: the labelled ones then join their forward pass.
        weight = self.unlabelled_weight * (min(1, step.progress / self.ramp) if self.ramp else 1)
        terms = [weight * self.unlabelled_loss(step)] if len(step.rows) else []
        if len(step.labels):
            terms.append(self.labelled_loss(step))
        return sum(terms[1:], terms[0])

    def labelled_loss(self, step: Step) -> Tensor:
        return cross_entropy(step.labels, step.labelled_logits()).mean()

    def unlabelled_loss(self, step: Step) -> Tensor:
        raise NotImplementedError

    def after_step(self, student: nn.Module) -> None:
        """Called after each optimiser step."""

    def result(self, student: nn.Module) -> nn.Module:
        """Return the model to export."""
        return student
