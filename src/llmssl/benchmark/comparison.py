"""Paired differences between methods: cells with one data set, label count and seed form a pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import scipy.stats

from .experiment import Result

_get_pair_key = itemgetter("data", "labels_per_class", "seed")


@dataclass(frozen=True)
class PairedDifference:
    pair_count: int
    mean: float
    half_width: float  # of Student's 95% interval; infinite for one pair

    @property
    def verdict(self) -> str:
        if abs(self.mean) <= self.half_width:
            return "undecided"
        return "better" if self.mean > 0 else "worse"


def compare_methods(
    results: Sequence[Result], method: str, baseline: str, metric: str
) -> PairedDifference | None:
    """Return `metric` of `method` minus that of `baseline`; None if no pair has both."""
    own, other = (
        {_get_pair_key(r): r[metric] for r in results if r["method"] == name and metric in r}
        for name in (method, baseline)
    )
    differences = np.array([own[key] - other[key] for key in own if key in other])
    if (count := len(differences)) < 2:
        return PairedDifference(1, float(differences[0]), np.inf) if count else None
    half_width = scipy.stats.t.ppf(0.975, count - 1) * scipy.stats.sem(differences)
    return PairedDifference(count, float(differences.mean()), float(half_width))
