"""Choosing the buckets, by rehearsing the balance with coins that the policy will not use."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_derand.core.fit.balancing import NEGLIGIBLE, SPLIT_COST, balance
from spark_derand.core.fit.cuts import Cuts, GridCuts, HashCuts, ValueCuts
from spark_derand.core.fit.pairs import ClosePairs
from spark_derand.core.fit.refining import Refinement, refinements
from spark_derand.core.fit.sampling import Sample
from spark_derand.core.fit.slots import Layout, Links, lay_out
from spark_derand.core.fit.watched import View, Watched, worst_segment
from spark_derand.core.rates.allowance import allowed_error
from spark_derand.core.rates.groups import subgroup_name
from spark_derand.core.rule.features import Category, Number
from spark_derand.core.rule.lsh import Lsh
from spark_derand.core.rule.seeds import Stream
from spark_derand.errors import CertificationError

_LIGHTER, _PATIENCE = 0.7, 2
# Each cut makes the policy longer and slower. Among few rows it also flatters the rehearsal.
_CUT_COST, _CUT_COST_BY_ROWS = 0.003, 100
_SAFE = 0.4  # A standard deviation of this much of the allowed error seldom passes it.


@dataclass(frozen=True)
class Rehearsal:
    layout: Layout
    heaviest: float  # A slot's share of the rows, identical ones aside.
    is_light: bool
    errors: np.ndarray  # Each subgroup's standard deviation over the coins.
    segment_error: float  # The worst large segment's.
    share_of_allowed: np.ndarray
    needless: float  # As a multiple of what coins give.
    cost: float

    @property
    def passed(self) -> bool:
        return self.is_light and self.share_of_allowed.max() <= _SAFE

    @property
    def rank(self) -> tuple[bool, float, float]:
        return not self.is_light, max(_SAFE, round(self.share_of_allowed.max(), 2)), round(self.cost, 9)


class Search(NamedTuple):
    watched: Watched
    pairs: ClosePairs
    seed: str
    tolerance: float
    max_bucket: float

    @property
    def sample(self) -> Sample:
        return self.watched.sample

    def rehearse_merges(self, metric: Lsh, most: int) -> list[Rehearsal]:
        """Text is hashed only where listing its common values is not enough, because few warehouses can follow."""
        cuts = [self._cuts(metric, at, hash_text=False) for at in range(len(metric.features))]
        tried = self.rehearse(self._layouts(cuts), most)
        rare = [at for at, each in enumerate(cuts) if isinstance(each, ValueCuts) and each.unlisted_share > 0.01]
        if rare and not any(each.passed for each in tried):
            cuts = [self._cuts(metric, at, hash_text=True) if at in rare else each for at, each in enumerate(cuts)]
            tried += self.rehearse(self._layouts(cuts), most)
        return tried

    def _cuts(self, metric: Lsh, at: int, *, hash_text: bool) -> Cuts:
        feature, sample, values = metric.features[at], self.sample, self.sample.columns[at]
        stream, most = metric.stream(feature), max(4, 400 // len(metric.features))
        if isinstance(feature, Number):
            return GridCuts(feature, stream, values, sample.rows, most)
        if isinstance(feature, Category) and not hash_text:
            return ValueCuts(feature, stream, values, sample.segment_columns[at], sample.rows)
        return HashCuts(feature, stream, values, sample.rows, max(most, 64))

    def _layouts(self, cuts: list[Cuts]) -> Iterator[Layout]:
        """Those that are light enough, each clearly lighter than the last, and then the finest of all."""
        sample, stream, most = self.sample, Stream(self.seed), self._most_in_slot()
        last, step, is_tried = np.inf, Refinement([], 1.0, 1.0), False
        for step in refinements(cuts, sample, self.pairs, self.max_bucket):
            is_tried = False
            if step.heaviest <= 1.5 * most + self.max_bucket / 3 and step.crowding <= _LIGHTER * last:
                layout = lay_out(step.features, sample.rows, self.pairs, stream)
                if is_tried := self._heaviest(layout.slot) <= most:
                    last = step.crowding
                    yield layout
        if not is_tried:
            yield lay_out(step.features, sample.rows, self.pairs, stream)

    def _heaviest(self, slot: np.ndarray) -> float:
        """The largest set of identical rows in a slot counts as one row."""
        sample, slot = self.sample, slot[self.sample.distinct_rows]
        largest = np.zeros(slot.max() + 1)
        np.maximum.at(largest, slot, sample.distinct_weights)
        return float((np.bincount(slot, sample.distinct_weights) - largest + 1).max() / sample.rows.sum())

    def _most_in_slot(self) -> float:
        """Below `max_bucket` by what other rows like these would add by chance. Any table may have buckets of two."""
        rows = float(self.sample.copies.sum())
        with_margin = (np.sqrt(self.max_bucket + 0.25 / rows) - np.sqrt(0.25 / rows)) ** 2
        return max(with_margin, min(self.max_bucket, 6 / rows), 2 / rows)

    def rehearse(self, layouts: Iterable[Layout], most: int) -> list[Rehearsal]:
        """Until lighter buckets stop paying for the pairs that they part."""
        tried: list[Rehearsal] = []
        for layout in layouts:
            tried.append(self._rehearsed(layout, len(tried)))
            best = min(tried, key=lambda each: each.rank)
            is_enough = best.cost - best.needless * SPLIT_COST < NEGLIGIBLE
            if len(tried) >= most or (best.passed and (is_enough or all(best is not t for t in tried[-_PATIENCE:]))):
                break
        return tried

    def _rehearsed(self, layout: Layout, number: int) -> Rehearsal:
        watched, stream = self.watched, Stream(self.seed, "rehearsal", number)
        found = balance(watched.tallies(layout).all, layout.links, stream, rehearsal=True)
        of_groups, of_segments = found.variances[: len(watched.views)], found.variances[len(watched.views) :]
        errors, allowed = np.array(
            [self._group_errors(*each) for each in zip(watched.views, of_groups, strict=True)]
        ).swapaxes(0, 1)
        worst_view = (errors / allowed).argmax(axis=0)[None]
        heaviest = self._heaviest(layout.slot)
        cuts = sum(feature.cut_count() for feature in layout.features)
        return Rehearsal(
            layout=layout,
            heaviest=heaviest,
            is_light=heaviest <= self._most_in_slot() + 1e-12,
            errors=np.take_along_axis(errors, worst_view, 0)[0],
            segment_error=max(map(worst_segment, watched.views, of_segments)),
            share_of_allowed=(errors / allowed).max(axis=0),
            needless=found.split_cost / SPLIT_COST,
            cost=found.cost + cuts * (_CUT_COST + _CUT_COST_BY_ROWS / len(self.sample)),
        )

    def _group_errors(self, view: View, variances: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each subgroup's standard deviation over the coins, and the error that the checks would allow it."""
        sample = self.sample
        sizes, errors = np.maximum(sample.total(sample.rows * view.weight), 1e-9), np.zeros(len(sample.subgroups.names))
        for rates, variance in zip(self.watched.group_rates, variances, strict=True):
            errors[rates.subgroups] = np.sqrt(variance) / sizes[rates.subgroups]
        coins = sample.total(sample.rows * view.weight**2 * view.chance * (1 - view.chance)) / sizes**2
        # The checks allow for the chance of the fit's rows, and of the batch's.
        return errors, np.maximum(allowed_error(self.tolerance, 2 * coins, sample.total(sample.rows)), 1e-9)

    def fixed_layout(self, metric: Lsh, slots: int) -> Layout:
        """For the schemes whose buckets are given."""
        bucket = metric.buckets(self.sample.columns, len(self.sample))
        return Layout(metric.features, bucket % slots, Links.none(slots))

    def chosen(self, tried: list[Rehearsal]) -> Rehearsal:
        """The best. No refusal may depend on the policy's own coins, or a threshold would no longer be uniform."""
        best = min(tried, key=lambda each: each.rank)
        worst, shares = int(best.share_of_allowed.argmax()), np.bincount(best.layout.slot, self.sample.rows)
        figures = (
            f"the rate of {subgroup_name(*self.sample.subgroups.names[worst])} would typically be "
            f"{100 * best.errors[worst]:.1f} points from its mean score, and the checks allow "
            f"{100 * best.errors[worst] / max(best.share_of_allowed[worst], 1e-9):.1f}. The rows fall in "
            f"{np.count_nonzero(shares):,} buckets, the heaviest holding {shares.max() / shares.sum():.0%} of them. "
            "Ways out: add features that tell these rows apart; give a smaller width; raise tolerance to "
            f'{best.errors.max() / _SAFE:.2g}; use scheme="pairwise" on an id; or take a plain draw with draws=1.'
        )
        if best.share_of_allowed[worst] > 1:
            raise CertificationError(f"No balanced policy exists for these rows: {figures}")
        if best.share_of_allowed[worst] > _SAFE:
            warnings.warn(f"The label job's check may fail for this policy: {figures}", stacklevel=5)
        elif not best.is_light:
            warnings.warn(
                f"One bucket holds {best.heaviest:.1%} of the rows, identical ones aside, and max_bucket is "
                f"{self.max_bucket:.1%}: these features and widths part them no further. Add a feature, or give "
                "smaller widths.",
                stacklevel=5,
            )
        return best
