"""Finding similar pairs, each with a known chance, in a bounded amount of work.

In each round, a sample of rows is dealt to the executors by the buckets of fresh draws of the yardstick's LSH. The
policy's own buckets would hide exactly the pairs that it splits. A pair at distance d shares the buckets of `draws`
draws with chance (1 - d) ^ draws. Each other thinning has a known chance too, so weighting by their inverses leaves
every total unbiased.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from spark_derand.core.audit.pairs.comparison import Comparison, Found
from spark_derand.core.audit.pairs.join import count_pairs, every_pair, join_within_buckets
from spark_derand.core.audit.pairs.people import People
from spark_derand.core.audit.plan import LEAST_ROUNDS, Plan
from spark_derand.core.audit.survey import SURVEYED_ROWS, Survey, feature_values, pair_values, sampled
from spark_derand.core.ops.array import ArrayOps
from spark_derand.core.ops.base import PRIME
from spark_derand.core.rule import hashing
from spark_derand.core.rule.lsh import Lsh, distances
from spark_derand.core.rule.seeds import Stream
from spark_derand.core.tables.arrow_rows import ArrowRows
from spark_derand.core.tables.rows import Rows

PAIRS_ON_DRIVER = 1_000_000  # So few take less time than starting Python on the executors.
_PAIRS_A_PART = 400_000
_CLOSER_LOOK = 12  # Times the pairs.
_MOST_ROUNDS = 256
_PAIRS_A_ROW, _LEAST_ROWS_DEALT = 5, 200_000
_MOST_ROWS_A_BUCKET = 5  # Times the survey's rows. It bounds a worker's memory.
_LEAST_CHANCE = 0.05  # Of finding a pair at the radius. More draws would make the weights too uneven.
_MOST_DRAWS = 24
# The share of compared pairs that are similar. With less, the search finds so few of each person's partners that the
# count by person leans toward the count by pair.
_GOOD_YIELD = 0.25
_PLENTY = 2_000  # Similar pairs, over all rounds.


@dataclass(frozen=True)
class Search:
    """It travels to the executors, so it holds no part of a policy but its metric."""

    comparison: Comparison
    seed: str
    max_pairs: int
    rounds: int
    row_share: float  # In each round.
    bucket_share: float = 1.0
    draws: int = 1

    @property
    def parts_a_round(self) -> int:
        return math.ceil(self.max_pairs / self.rounds / _PAIRS_A_PART)

    @cached_property
    def _hashes(self) -> dict[int, Lsh]:
        return {}

    def buckets(self, table: pa.Table, round_: int, draws: range) -> np.ndarray:
        features, found = self.comparison.yardstick.features, np.zeros(len(table), np.int64)
        columns = feature_values(table, features)
        for draw in (round_ * _MOST_DRAWS + at for at in draws):
            lsh = self._hashes.setdefault(draw, Lsh(features, self.seed, draw))
            found += lsh.buckets(columns, len(table), ArrayOps(reasons={}))  # An outlier is no fault here.
        return found % PRIME

    def _in_round(self, key: np.ndarray, round_: int) -> np.ndarray:
        if self.row_share * self.rounds <= 1:  # The rounds share out the rows that `sampled` lets through.
            return hashing.uniform(ArrayOps(), key, Stream(self.seed).word("pairs")) // self.row_share == round_
        return hashing.uniform(ArrayOps(), key, Stream(self.seed, draw=round_).word("round")) < self.row_share

    def deal(self, batch: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        """Rows by part. A part is some of one round's buckets, whole."""
        key = batch["key"].to_numpy()
        for round_ in range(self.rounds):
            rows = batch.filter(pa.array(self._in_round(key, round_)))
            bucket = self.buckets(rows, round_, range(self.draws))
            chance = hashing.uniform(ArrayOps(), bucket, Stream(self.seed, draw=round_).word("bucket"))
            part, rows = chance / self.bucket_share * self.parts_a_round // 1, rows.append_column("shared", [bucket])
            for at in np.unique(part[part < self.parts_a_round]):
                yield round_ * self.parts_a_round + int(at), rows.filter(pa.array(part == at))

    def compare(self, part: int, rows: pa.Table) -> Found:
        rows, budget = rows.sort_by("key"), self.max_pairs // (self.rounds * self.parts_a_round)
        stream = Stream(self.seed, draw=part)
        pairs = join_within_buckets(rows["shared"].to_numpy(), rows["key"].to_numpy(), budget, stream)
        share = self.row_share**2 * self.bucket_share
        pairs = pairs._replace(weight=pairs.weight / share)
        return self.comparison.of(rows, pairs, part // self.parts_a_round, self.draws, People(len(rows), share))


def find_pairs(everyone: Rows, plan: Plan, survey: Survey, comparison: Comparison) -> tuple[list[Found], int]:
    """What each part found, and the number of rounds: 1 where every pair was compared."""
    if _has_few_pairs(survey, plan.max_pairs):
        return _all_compared(survey, comparison), 1
    search = _rehearsed(_sized(survey, comparison, plan), survey)
    work = search.deal, search.compare, search.rounds * search.parts_a_round
    if survey.share == 1 and plan.max_pairs <= PAIRS_ON_DRIVER:
        return ArrowRows(survey.table).map_groups({}, *work), search.rounds
    rows = sampled(everyone, plan, "pairs", search.row_share * search.rounds)
    return rows.map_groups(pair_values(rows, plan), *work), search.rounds


def find_more_pairs(found: list[Found], plan: Plan, survey: Survey, comparison: Comparison) -> tuple[list[Found], int]:
    """`find_pairs` with many times the rounds, for a table that is all in the survey. Memory stays as it was."""
    if _has_few_pairs(survey, _CLOSER_LOOK * plan.max_pairs):
        return _all_compared(survey, comparison), 1
    search, rows, found = _rehearsed(_sized(survey, comparison, plan), survey), ArrowRows(survey.table), list(found)
    for at in range(1, _CLOSER_LOOK):
        fresh = replace(search, seed=f"{search.seed}/{at}")
        parts = rows.map_groups({}, fresh.deal, fresh.compare, search.rounds * search.parts_a_round)
        found += [part._replace(round=part.round + at * search.rounds) for part in parts]
    return found, _CLOSER_LOOK * search.rounds


def _has_few_pairs(survey: Survey, most: int) -> bool:
    return survey.share == 1 and math.comb(len(survey.table), 2) <= most


def _all_compared(survey: Survey, comparison: Comparison) -> list[Found]:
    size, people = len(survey.table), People(len(survey.table))
    return [comparison.of(survey.table, pairs, 0, 0, people) for pairs in every_pair(size, _PAIRS_A_PART)]


def _sized(survey: Survey, comparison: Comparison, plan: Plan) -> Search:
    """More pairs buy both more rounds, which narrow the intervals, and more rows a round, which reach rarer people."""
    rounds = min(round(LEAST_ROUNDS * math.sqrt(max(plan.max_pairs / PAIRS_ON_DRIVER, 1))), _MOST_ROUNDS)
    dealt = max(plan.max_pairs / _PAIRS_A_ROW, _LEAST_ROWS_DEALT) * survey.most_rows / SURVEYED_ROWS
    row_share = min(1.0, dealt / rounds * survey.share / max(len(survey.table), 1))
    return Search(comparison, plan.seed, plan.max_pairs, rounds, row_share)


def _rehearsed(search: Search, survey: Survey) -> Search:
    """Tries one round on the survey, to learn how many draws and which rows will spend the pairs best."""
    rows_a_round, budget = search.row_share * len(survey.table) / survey.share, search.max_pairs / search.rounds
    trial, yardstick = survey.table.slice(0, math.ceil(rows_a_round)), search.comparison.yardstick
    growth = max(rows_a_round, 1) / max(len(trial), 1)
    columns, bucket = feature_values(trial, yardstick.features), np.zeros(len(trial), np.int64)
    # Another draw drops far pairs first, but makes the rounds differ more. So draw only while too few are similar.
    for draws in range(1, _MOST_DRAWS + 1):
        bucket = (bucket + search.buckets(trial, search.rounds, range(draws - 1, draws))) % PRIME
        some = join_within_buckets(bucket, trial["key"].to_numpy(), 5000, Stream(search.seed))
        is_similar = distances(yardstick.features, columns, some.left, some.right).round(12) <= yardstick.radius
        pairs, similar = count_pairs(bucket) * growth**2, some.weight[is_similar].sum() * growth**2
        if (
            pairs <= 2 * budget
            or similar > _GOOD_YIELD * pairs
            or (1 - yardstick.radius) ** (draws + 1) < _LEAST_CHANCE
        ):
            break

    # A sample of rows seldom holds both ends of a rare pair. So take more rows, and fewer buckets, each whole.
    wanted = _PLENTY / search.rounds / (similar + 0.1) if pairs < budget else 1.0
    # But one worker holds a whole bucket, so a heavy one means fewer rows.
    heaviest = np.unique(bucket, return_counts=True)[1].max(initial=1) * growth
    boost = min(max(wanted, 1.0), 1 / search.row_share, _MOST_ROWS_A_BUCKET * survey.most_rows / heaviest)
    return replace(search, draws=draws, row_share=min(1.0, search.row_share * boost), bucket_share=min(1.0, 1 / boost))
