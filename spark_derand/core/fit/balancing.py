"""Thresholds whose errors cancel, and of which each is still exactly uniform.

They are written one binary digit at a time. A slot's digit moves each watched rate up or down by a known amount, so
the digits are chosen to cancel. Then one fair coin flips them all, which no choice has seen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spark_derand.core.fit.signs import cancelling_signs
from spark_derand.core.fit.slots import Links
from spark_derand.core.fit.tallies import AnyTally
from spark_derand.core.rule.rule import TABLE_STEPS
from spark_derand.core.rule.seeds import Stream

SPLIT_COST = 4.0  # Splitting as many close pairs as coins do costs as much as this many times the variance of coins.
NEGLIGIBLE = 0.3
_MOST_DIGITS, _FIRST_DIGITS = 14, 3
_MOST_RATES = 320  # In one digit. The others, which the digit moves least, are left to chance.
_LATER_DIGITS = 1.5  # All digits from one on, left to chance, cost about this many times that one.


class Balance(NamedTuple):
    table: np.ndarray  # By slot, from 1 to `TABLE_STEPS`.
    variances: list[list[np.ndarray]]  # Of each watched sum's error over the coins, by tally and partition.
    error_cost: float
    split_cost: float

    @property
    def cost(self) -> float:
        return self.error_cost + self.split_cost


def balance(tallies: Sequence[AnyTally], links: Links, stream: Stream, *, rehearsal: bool) -> Balance:
    """Digits are balanced until the rest can be left to chance. A rehearsal takes less care, and less time."""
    slots, coins = links.slots, stream.fractions("coins", _MOST_DIGITS)
    low, span = np.zeros(slots, np.int64), TABLE_STEPS  # Each threshold is in (low, low + span].
    scales = np.concatenate([scale for tally in tallies for scale in tally.scales])
    variances, split_cost = np.zeros(len(scales)), SPLIT_COST * links.unlinked
    sizes = [list(map(len, tally.scales)) for tally in tallies]
    ends = np.cumsum([size for part in sizes for size in part])
    effects = np.empty((len(scales), slots))  # Made once: with many features, fresh memory costs more than the sums.
    by_partition = np.split(effects, ends[:-1])
    for digit, coin in enumerate(coins):
        tallies = [tally.undecided(low / TABLE_STEPS, span / TABLE_STEPS) for tally in tallies]
        found = (part for tally in tallies for part in tally.effects(low / TABLE_STEPS, span / TABLE_STEPS))
        for room, part in zip(by_partition, found, strict=True):
            room[:] = part
        ties = links.ties(low / TABLE_STEPS, span / TABLE_STEPS, SPLIT_COST)
        by_chance = np.einsum("ij,ij->i", effects, effects)
        if by_chance @ scales**2 + 2 * ties.weight.sum() < (NEGLIGIBLE if rehearsal else NEGLIGIBLE / 150):
            variances += _LATER_DIGITS * by_chance
            split_cost += _LATER_DIGITS * 2 * ties.weight.sum()
            break
        moved_most = np.argsort(-(by_chance * scales**2).round(12), kind="stable")[:_MOST_RATES]
        dither, thorough = stream.fractions(f"dither {digit}", slots), digit < _FIRST_DIGITS and not rehearsal
        signs = cancelling_signs(effects[moved_most] * scales[moved_most, None], ties, dither, thorough=thorough)
        variances += np.square(effects @ signs)
        split_cost += ties.cost(signs)
        span //= 2
        low += span * ((signs < 0) ^ (coin < 0.5))  # This coin makes every threshold exactly uniform.
    table = low + 1 + (stream.fractions("last digits", slots) * span).astype(np.int64)
    flat = iter(np.split(variances, ends))
    return Balance(table, [[next(flat) for _ in part] for part in sizes], variances @ scales**2, float(split_cost))
