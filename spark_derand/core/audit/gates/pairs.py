"""Similar pairs are split clearly less than by coins, and not significantly above the limit."""

from spark_derand.core.audit.findings import Findings
from spark_derand.core.audit.gates.base import Check, Gate
from spark_derand.core.audit.pairs.estimates import Tally

CLEARLY_BELOW = 0.9  # Of coins' needless splits.
_NEARLY_ALL = 0.99  # A policy that parts this share of the pairs can only be lucky.
_SPREADS = 4  # Real coins come this many standard deviations below their mean about once in 5,000 audits.
_MOST_SPREAD = 0.7  # Past this, coins would be expected to split needlessly fewer than two people's pairs.


def judge(found: Findings) -> Gate:
    if not found.metric:
        return Gate("skipped", "The policy has one threshold for everybody, so only their scores can part two people.")
    if not found.sampled_pairs:
        return Gate("inconclusive", "No two similar people were found. Raise radius or max_pairs, or audit more rows.")
    split = f"{found.disagreement.value:.2%} of similar pairs got different decisions"
    # Half as wide again as the 95% interval: a false alarm about 3 times in 1,000, for a table at its limit.
    if found.excess.value - 1.5 * (found.excess.value - found.excess.low) > 1e-9:
        limit = found.limit.value if found.stated_limit is None else found.stated_limit
        return Gate("failed", f"{split}, which is above the limit of {limit:.2%}.")
    figures = f"{split}. Their scores force {found.forced.value:.2%}, and coins would give {found.coins.value:.2%}"
    if found.coins.value - found.forced.value < 1e-6:
        return Gate("inconclusive", f"{figures}. The scores leave nothing to chance, so coins would do the same.")
    figures += f": needless splits are {found.needless.value:.2f} of coins'"
    if found.parted.low >= _NEARLY_ALL and found.coins_spread < _MOST_SPREAD:
        return Gate("failed", f"{figures}. But the policy parts nearly all who are not identical, as coins do.")
    # Copies, or one crowd, can hold most of the pairs. Neither may hide what happens to everybody else.
    others = {"without identical people": found.needless_apart, "counting each person once": found.needless_by_person}
    if apart := [f"{it.value:.2f} {how}" for how, it in others.items() if abs(it.value - found.needless.value) >= 0.05]:
        figures += f" ({', and '.join(apart)})"
    if all(it.high < CLEARLY_BELOW for it in (found.needless, *others.values())) and _cannot_be_coins(found):
        return Gate("passed", f"{figures}.")
    # To fail, it must also be clearly nearer to coins than to one shared threshold.
    if any(it.low >= CLEARLY_BELOW and it.value - _SPREADS * found.coins_spread > 0.5 for it in others.values()):
        return Gate("failed", f"{figures}, and must be under {CLEARLY_BELOW}.")
    remedy = "Audit more rows" if found.every_pair else "Raise max_pairs, or audit more rows"
    return Gate(
        "inconclusive", f"{figures}. That is not clearly below coins', nor are there enough pairs to be sure. {remedy}."
    )


def is_close_call(tally: Tally, *, has_policy: bool) -> bool:
    """Whether a pass is in reach, with a figure within twice its margin of the line. More pairs then decide."""
    apart, parted, spread = tally.apart.needless(), tally.apart.parted(), tally.coins_spread()
    figures = tally.similar.needless(), apart, tally.needless_by_person
    may_rule_out_coins = apart.low < 1 - _SPREADS * spread or (has_policy and spread < _MOST_SPREAD)
    in_reach = may_rule_out_coins and all((it.value + it.low) / 2 < CLEARLY_BELOW for it in figures)
    return in_reach and any(abs(it.value - CLEARLY_BELOW) < it.high - it.low for it in (*figures, parted))


def _cannot_be_coins(found: Findings) -> bool:
    """Either coins are never this lucky, or the replay shows that many of these pairs faced one threshold."""
    if found.needless_apart.value < 1 - _SPREADS * found.coins_spread:
        return True
    return not found.altered and found.parted.high < CLEARLY_BELOW and found.coins_spread < _MOST_SPREAD


CHECK = Check(
    judge,
    question="Did similar people get different decisions clearly less often than by coin flips?",
    fault="similar people got different decisions too often",
    doubt="how the decisions treat similar people could not be told from coin flips",
)
