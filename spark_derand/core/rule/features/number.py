"""Numbers, dates and timestamps: a randomly shifted grid."""

from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from spark_derand.core.ops.base import CELL_LIMIT, MISSING_CELL, Complaint, Ops, Value
from spark_derand.core.ops.scalar import SCALAR_OPS
from spark_derand.core.rule.features.bands import moment, steady_words
from spark_derand.core.rule.features.base import Cells, Feature, fitted_setting, rounded
from spark_derand.core.rule.seeds import Stream
from spark_derand.core.values.kinds import Form, Kind

_TAIL = 0.002
_SENTINEL_GAP, _FEWEST_ORDINARY = 5, 4
_HEADROOM = 2**10  # Later values may be this many times the largest that `fit` saw, at width 1.


class Number(Feature, frozen=True, kw_only=True):
    """Two values share a cell with chance 1 - |difference| / width. Times are counted in days."""

    kinds: ClassVar[tuple[Kind, ...]] = ("number", "time")
    form: ClassVar[Form] = "real"

    width: float | None = None

    def __post_init__(self) -> None:
        self._check("width", 1e-200, 1e200)

    def spread(self, values: np.ndarray, weights: np.ndarray) -> tuple[Self, float]:
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        order = order[np.isfinite(values[order])]
        if not len(order):
            return self, 1.0
        largest = float(np.abs(values[order[[0, -1]]]).max())
        order = order[_without_sentinels(values[order])]
        x, mass = values[order], weights[order]
        # The outermost values are pulled in, or one typing error would make everybody else look alike.
        tail = max(_TAIL, 1.5 / len(x)) if len(x) >= 50 else 0.0
        edges = np.searchsorted(np.cumsum(mass) / mass.sum(), [tail, 1 - tail]).clip(max=len(x) - 1)
        for kept in (np.clip(x, *x[edges]), x):
            if kept[0] < kept[-1]:
                deviation = np.average((kept - np.average(kept, weights=mass)) ** 2, weights=mass) ** 0.5
                return self, rounded(max(deviation, np.abs(kept).max() * _HEADROOM / CELL_LIMIT))
        return self, rounded(max(largest, 1.0))

    def at_width(self, width: float, spread: float) -> Self:
        return replace(self, width=float(self.width or rounded(width * spread)))

    def limit(self) -> float:
        return fitted_setting(self.width) * CELL_LIMIT

    def hasher(self, stream: Stream) -> Cells:
        width = fitted_setting(self.width)
        per_unit, shift, limit = 1 / width, _shift(stream), self.limit()
        complaint = Complaint(self.name, f"correct it, or fit with a width that brings it within {limit:.3g}")

        def cells(ops: Ops, x: Value) -> tuple[Value]:
            return (ops.cell(x, x * per_unit + shift, limit, complaint),)

        return cells

    def edge(self, stream: Stream, cell: int) -> float:
        """Where a cell starts."""
        return (cell - _shift(stream)) * fitted_setting(self.width)

    def agreement(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # Two infinite values do not agree.
            chance = 1 - np.abs(left - right) / fitted_setting(self.width)
        if (unknown := np.isnan(chance)).any():
            chance[unknown] = np.isnan(left[unknown]) & np.isnan(right[unknown])
        return np.maximum(chance, 0, out=chance)

    def describe(self) -> str:
        width, unit = fitted_setting(self.width), " days" if self.kind == "time" else ""
        return f"values {width / 10:,g}{unit} apart are split 1 time in 10; {width:,g}{unit} apart, every time"

    def slope(self) -> tuple[float, str]:
        return 1 / fitted_setting(self.width), "|difference in days|" if self.kind == "time" else "|difference|"

    def within(self, radius: float) -> str:
        return f"up to {self.amount(radius * fitted_setting(self.width))} apart"

    def steady(self, stream: Stream, value: float) -> dict[str, Any]:
        (cell,) = self.hasher(stream)(SCALAR_OPS, value)
        if cell == MISSING_CELL:
            return {"words": "only while it is missing"}
        low, high = self.edge(stream, cell), self.edge(stream, cell + 1)
        ends = {"low": moment(low), "high": moment(high)} if self.kind == "time" else {"low": low, "high": high}
        return ends | {"words": steady_words(low, value, high, self.kind)}


def _without_sentinels(x: np.ndarray) -> slice:
    """Of sorted values, all but a few distinct ones beyond a gap that dwarfs the rest, such as 99999999 for unknown."""
    distinct = np.unique(x)
    outer = min(max(3, len(distinct) // 100), (len(distinct) - _FEWEST_ORDINARY) // 2)
    if outer < 1:
        return slice(None)
    gaps = np.flatnonzero(np.diff(distinct) > _SENTINEL_GAP * (distinct[-1 - outer] - distinct[outer]))
    low = max((distinct[at + 1] for at in gaps if at < outer), default=distinct[0])
    high = min((distinct[at] for at in gaps if at >= outer), default=distinct[-1])
    return slice(np.searchsorted(x, low), np.searchsorted(x, high, "right"))


def _shift(stream: Stream) -> float:
    return float(stream.fractions("shift", 1)[0])
