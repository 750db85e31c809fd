"""One module per method: its state, and its loss on unlabelled texts."""

from .base import Method, Run, Step, Targets
from .targets import PseudoLabelling

__all__ = ["Method", "PseudoLabelling", "Run", "Step", "Targets"]
