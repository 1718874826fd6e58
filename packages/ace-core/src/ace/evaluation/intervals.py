"""95% intervals that hold for small samples, and when nothing changed at all.

A rate gets the Clopper-Pearson interval. A difference melds two of those: for pairs as in Fay and Lumbard (2021), which
agrees with the exact McNemar test, and for separate groups as in Fay, Proschan and Brittain (2015), which agrees with
Fisher's. NumPy gives the distributions and their quantiles, by seeded draws that are good to about 0.003.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Draws = NDArray[np.float64]

_TAIL = 0.025
_DRAWS = 200_000


@dataclass(frozen=True)
class Estimate:
    """A share, or a difference of shares, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0

    @property
    def verdict(self) -> str:
        """Of a gain."""
        return "Better" if self.low > 0 else "Worse" if self.high < 0 else "No clear difference"

    def as_share(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"

    def as_points(self) -> str:
        return f"{self.value * 100:+.1f} points (95% interval {self.low * 100:+.1f} to {self.high * 100:+.1f})"


def rate(successes: float, count: int) -> Estimate:
    return _estimate(successes / count, *_bounds(successes, count, seed=0))


def paired_difference(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """Scores run from 0 to 1. A part of a point counts as that part of a flip, which errs on the wide side."""
    import numpy as np

    changes = [new - old for old, new in zip(before, after, strict=True)]
    gains, flips = sum(max(change, 0) for change in changes), sum(map(abs, changes))
    flipping = _bounds(flips, len(changes), seed=0)
    low, high = ([share * (2 * gaining - 1) for share in flipping] for gaining in _bounds(gains, flips, seed=1))
    return _estimate(sum(changes) / len(changes), np.min(low, axis=0), np.max(high, axis=0))


def group_difference(before: tuple[int, int], after: tuple[int, int]) -> Estimate:
    """Each group is its successes and its size."""
    (before_low, before_high), (after_low, after_high) = _bounds(*before, seed=0), _bounds(*after, seed=1)
    return _estimate(after[0] / after[1] - before[0] / before[1], after_low - before_high, after_high - before_low)


def _bounds(successes: float, count: float, *, seed: int) -> "tuple[Draws, Draws]":
    """Beta(s, f + 1) and Beta(s + 1, f), as ratios of gammas, which allow a count of zero."""
    import numpy as np

    random = np.random.default_rng(seed)
    good, bad, one = (random.standard_gamma(shape, _DRAWS) for shape in (successes, max(count - successes, 0), 1))
    return good / (good + bad + one), (good + one) / (good + bad + one)


def _estimate(value: float, lower: "Draws", upper: "Draws") -> Estimate:
    import numpy as np

    return Estimate(value, float(np.quantile(lower, _TAIL)), float(np.quantile(upper, 1 - _TAIL)))
