"""From one bucket to ever lighter ones: each step makes the cut that lightens them most for the pairs that it parts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spark_derand.core.fit.cuts import Cuts
from spark_derand.core.fit.pairs import ClosePairs
from spark_derand.core.fit.sampling import Sample
from spark_derand.core.fit.slots import Refined

_MOST_ROWS, _MOST_PAIRS = 8_000, 8_000
_MOST_CUTS = 400
_LEAST_GAIN = 1e-3
# A cut is charged for more pairs than it parts: the more so among few rows, where some cut looks cheap by chance.
_LEAST_CHARGE, _CHARGE_BY_ROWS = 0.003, 55


class Refinement(NamedTuple):
    features: list[Refined]  # Those that have any cut.
    heaviest: float  # Roughly, the largest share of the rows in one bucket.
    crowding: float  # Roughly, the chance that two rows share one.


def refinements(cuts: Sequence[Cuts], sample: Sample, pairs: ClosePairs, max_bucket: float) -> Iterator[Refinement]:
    rows, mass = _weighed_rows(sample, max_bucket)
    cuts = [each for each in cuts if len(each)]
    if not cuts:
        return
    owner = np.repeat(np.arange(len(cuts)), list(map(len, cuts)))
    first = np.searchsorted(owner, np.arange(len(cuts)))
    buckets = _Buckets(_by_row([each.sides(rows) for each in cuts]), mass)
    some = slice(None, None, 1 + len(pairs.share) // _MOST_PAIRS)
    parts = _by_row([each.sides(pairs.left[some]) != each.sides(pairs.right[some]) for each in cuts])
    together = np.rint(pairs.share[some] * 2**22).astype(np.float32)  # Whole numbers sum exactly in any order.
    parted, charge = together @ parts.astype(np.float32), _LEAST_CHARGE + _CHARGE_BY_ROWS / len(sample.distinct_rows)

    is_open = np.ones(len(owner), bool)
    chosen: dict[int, list[int]] = {}
    refined: dict[int, Refined] = {}
    for _ in range(_MOST_CUTS):
        gain = buckets.gains() * is_open
        cost = parted / max(together.sum(), 1) + charge
        best = int((np.where(gain > _LEAST_GAIN, gain, 0) / cost).round(9).argmax())
        if gain[best] <= _LEAST_GAIN:
            return
        buckets.cut(best)
        lost = np.flatnonzero(parts[:, best] & (together > 0))
        parted -= together[lost] @ parts[lost].astype(np.float32)
        together[lost] = 0
        at = int(owner[best])
        chosen[at] = sorted([*chosen.get(at, []), best - int(first[at])])
        is_open[owner == at] = cuts[at].has_room(chosen[at])
        merged = cuts[at].merged(chosen[at])
        refined[at] = Refined(merged, cuts[at].cells(merged))
        shares = buckets.whole[: buckets.count] / mass.sum()
        yield Refinement(list(refined.values()), float(shares.max()), float(np.square(shares).sum()))


def _by_row(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Side by side, with each row in one piece of memory, since whole rows are picked from it."""
    return np.ascontiguousarray(np.hstack(columns))


def _weighed_rows(sample: Sample, max_bucket: float) -> tuple[np.ndarray, np.ndarray]:
    """Some distinct rows, and their whole weights. No cut parts identical rows, so a heavy one counts for less."""
    weight = np.minimum(sample.distinct_weights, max(max_bucket / 3 * sample.rows.sum(), 1))
    picks = np.diff(np.floor(np.cumsum(weight) * (_MOST_ROWS / weight.sum()) + 0.5), prepend=0)
    whole = picks if len(weight) > _MOST_ROWS else np.ceil(weight * (2**20 / weight.sum()))
    return sample.distinct_rows[whole > 0], whole[whole > 0].astype(np.int32)


class _Buckets:
    """The rows' buckets, and what each cut would do to them. A cut updates only the buckets that it parts."""

    def __init__(self, sides: np.ndarray, mass: np.ndarray) -> None:
        self.sides, self.mass = sides, mass
        self.bucket, self.count = np.zeros(len(mass), np.int64), 1
        # By bucket: its mass, and by cut, the mass on one side. Masses sum to about 2^20 at most, so all is exact.
        self.whole, self.inside = np.zeros(len(mass), np.int64), np.zeros(sides.shape, np.int32)
        self.whole[0], self.inside[0] = mass.sum(), np.einsum("i,ij->j", mass, sides)
        self.saved = _cubes_saved(self.whole[:1], self.inside[:1])

    def gains(self) -> np.ndarray:
        """How much each cut raises the buckets' Renyi entropy of order 3, which heavy buckets rule."""
        return -np.log1p(-self.saved / (self.whole**3).sum()) / 2

    def cut(self, at: int) -> None:
        """The lighter side of each bucket leaves for a new one."""
        whole, inside = self.whole[: self.count], self.inside[: self.count, at]
        moved = np.flatnonzero(self.sides[:, at] == (2 * inside < whole)[self.bucket])
        moved = moved[np.argsort(self.bucket[moved])]
        old, starts, which = np.unique(self.bucket[moved], return_index=True, return_inverse=True)
        new = slice(self.count, self.count + len(old))
        self.bucket[moved], self.count = self.count + which, new.stop
        self.whole[new] = np.add.reduceat(self.mass[moved], starts)
        moved_inside = self.sides[moved] * self.mass[moved, None]
        self.inside[new] = np.add.reduceat(moved_inside, starts, dtype=np.int32)

        whole, inside = self.whole[old], self.inside[old]
        self.saved -= _cubes_saved(whole, inside)
        whole -= self.whole[new]
        inside -= self.inside[new]
        self.whole[old], self.inside[old] = whole, inside
        self.saved += _cubes_saved(whole, inside) + _cubes_saved(self.whole[new], self.inside[new])


def _cubes_saved(whole: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """By cut, over these buckets: w^3 - i^3 - (w - i)^3, which is 3 w i (w - i)."""
    return 3 * np.einsum("i,ij->j", whole, inside * (whole[:, None] - inside))
