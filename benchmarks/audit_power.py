"""How often each gate of the audit catches a planted fault, and how often it stops a sound policy.

python -m benchmarks.audit_power [--seeds 10] [--only adult german drift ...]
"""

import argparse
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh64_intdigest

import spark_derand as sd
from benchmarks import real_tables
from spark_derand.api.synthetic import FEATURES
from spark_derand.api.tables import local_frame, rows_of
from spark_derand.core.fit.fitting import typed_features
from spark_derand.core.rates import drift
from spark_derand.core.rates.scoring import Scoring
from spark_derand.core.rates.segments import sample_codes, segment_column, segment_names, segments_of
from spark_derand.core.tables.arrow_rows import ArrowRows

LOW_RATE = 0.05


def with_mean(score, mean):
    """The same order, with the odds scaled to give this mean."""
    odds, scales = (score / (1 - score).clip(lower=1e-9)).to_numpy(), np.geomspace(1e-3, 1, 300)
    scale = min(scales, key=lambda scale: abs(np.mean(odds * scale / (1 + odds * scale)) - mean))
    return odds * scale / (1 + odds * scale)


def independent_features(count, rows=20_000):
    random = np.random.default_rng(count)
    table = pd.DataFrame(random.normal(size=(rows, count))).add_prefix("x")
    features, score = list(table), 1 / (1 + np.exp(-table.sum(axis=1) / count**0.5))
    group, outcome = random.integers(0, 2, rows), (random.random(rows) < score).astype(int)
    split = np.where(np.arange(rows) % 2, "train", "test")
    return table.assign(score_lr=score, group=group, outcome=outcome, split=split), features


def shifted(decided, among, points, random):
    """Flips random decisions among these rows, to move their rate by this much."""
    decision = decided["decision"].to_numpy().copy()
    movable = np.flatnonzero(among & (decision == (points < 0)))
    decision[random.permutation(movable)[: round(abs(points) * among.sum())]] ^= 1
    return decided.assign(decision=decision)


def a_tenth(table, features, random):
    """The name and rows of a random segment that holds 9% to 14% of the rows; failing that, the smallest above."""
    rows, found = ArrowRows(local_frame(table).table), []
    for feature in typed_features(rows, features):
        column = pa.array(segment_column(rows, feature))
        if segments := segments_of(feature, column, np.ones(len(table))):
            codes = sample_codes(segments, column)
            found += [(name, codes == at) for at, name in enumerate(segment_names(segments))]
    found = [(max(among.mean(), 0.14), random.random(), name, among) for name, among in found if among.mean() >= 0.09]
    return min(found, key=lambda segment: segment[:2])[2:]


def most_crowded(table, features, share=0.05):
    """The rows whose tenth nearest neighbour is nearest."""
    from sklearn.neighbors import NearestNeighbors

    reach = NearestNeighbors(n_neighbors=10).fit(real_tables.standardised(table, features)).kneighbors()[0][:, -1]
    return reach.argsort().argsort() < share * len(table)


def one_seed(train, test, in_crowds, features, score, seed):
    """The events that happened, by name."""
    random, settings = np.random.default_rng(seed), {"id": "id", "score": score, "groups": "group", "seed": seed}
    policy = sd.fit(train, score, features, "group", "outcome", seed=seed)
    decided = policy.label(test)
    sound = sd.audit(decided, policy, **settings)
    yield f"sound: {sound.verdict}"
    yield from (f"sound: {name} {gate.status}" for name, gate in sound.gates.items() if gate.status != "passed")
    yield from ["sound: a pocket"] * bool(len(sound.pockets))
    yield from ["sound: a range"] * (not sound.ranges["passed"].all())

    # With no policy, so that replay does not give them away.
    by_id = np.array([xxh64_intdigest(str(id).encode(), seed) for id in test["id"]]) / 2.0**64
    by_coins = random.random(len(test)) < test[score]
    mostly_coins = np.where(in_crowds, decided["decision"], by_coins)
    for name, decision in (("coins", by_coins), ("id hash", by_id < test[score]), ("mostly coins", mostly_coins)):
        found = sd.audit(test.assign(decision=decision), features=features, **settings)
        yield f"{name}: {found.verdict}"
        yield from [f"{name}: under 0.9 by pair"] * (found.needless.high < 0.9)

    name, among = a_tenth(test, features, random)
    error = (decided["decision"] - test[score])[among].mean()
    points = 0.1 if test[score][among].mean() < 0.5 else -0.1
    found = sd.audit(shifted(decided, among, points - error, random), policy, max_pairs=16, radius=0, **settings)
    gate = found.gates["segments"]
    yield f"segment: {'named' if gate.status == 'failed' and f'is {name}' in gate.detail else gate.status}"


def on_table(name, table, features, seeds):
    table = table.assign(id=np.arange(len(table)))
    if name in ("adult", "credit_default"):
        table["low_rate"] = with_mean(table["score_lr"], LOW_RATE)
    train, test = (table[table["split"] == split] for split in ("train", "test"))
    in_crowds = most_crowded(test, features)
    for score in (score for score in ("score_lr", "score_eg", "score_to", "low_rate") if score in table):
        events = Counter(event for seed in seeds for event in one_seed(train, test, in_crowds, features, score, seed))
        print(f"{name}, {score}: {dict(sorted(events.items()))}", flush=True)


def stops_label(decided, policy, groups):
    rows, scoring = rows_of(decided), Scoring.of(policy.definition)
    return bool(drift.check(drift.measure(rows, scoring, groups), policy.definition, 0.01, [rows]))


def one_group_off(seeds):
    """Synthetic loans: fitted on 20,000 rows, and 100,000 others decided."""
    for low_rate in (False, True):
        events = Counter()
        for seed in seeds:
            random, table = np.random.default_rng(seed), sd.synthetic_applications(120_000, seed)
            table["score"] = with_mean(table["score"], LOW_RATE) if low_rate else table["score"]
            policy = sd.fit(table[:20_000], "score", FEATURES, "sex", "repaid", seed=seed)
            sound = policy.label(table[20_000:])
            off = shifted(sound, (sound["sex"] == "female").to_numpy(), 0.03 if low_rate or seed % 2 else -0.03, random)
            audits = [sd.audit(decided, policy, id="id", seed=seed) for decided in (sound, off)]
            events[f"sound: {audits[0].verdict}"] += 1
            events["off: rates gate failed"] += audits[1].gates["rates"].status == "failed"
            for name, decided in (("sound", sound), ("off", off), ("renters", sound[sound["housing"] == "rent"])):
                events[f"{name}: label stopped"] += stops_label(decided, policy, ["sex"])
        print(f"one group 3 points off{', low rate' * low_rate}: {dict(sorted(events.items()))}", flush=True)


def retrained(tables, seeds):
    """The policy is kept, and a ThresholdOptimizer is trained again on a bootstrap of the same rows."""
    from fairlearn.postprocessing import ThresholdOptimizer
    from sklearn.linear_model import LogisticRegression

    for name, table, features in tables:
        x, train, stops = real_tables.standardised(table, features), np.flatnonzero(table["split"] == "train"), 0

        def scored(rows, x=x, table=table):
            model = ThresholdOptimizer(
                estimator=LogisticRegression(max_iter=200), constraints="equalized_odds", predict_method="predict_proba"
            ).fit(x[rows], table["outcome"][rows], sensitive_features=table["group"][rows])
            return table.assign(score=sd.scores(model, x, sensitive_features=table["group"]))

        first = scored(train).iloc[train]
        for seed in seeds:
            policy = sd.fit(first, "score", features, "group", "outcome", seed=seed)
            again = scored(np.random.default_rng(seed).choice(train, len(train)))
            stops += stops_label(policy.label(again[again["split"] == "test"]), policy, ["group"])
        print(f"{name}, retrained: label stopped {stops} of {len(seeds)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--only", nargs="+", help="tables, or the studies drift and retrained")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    shared = list(real_tables.shared_tables()) if real_tables.DATA.exists() else []
    for name, *table in (*shared, *((f"independent{n}", *independent_features(n)) for n in (10, 20))):
        if name in (options.only or [name]):
            on_table(name, *table, seeds)
    if "drift" in (options.only or ["drift"]):
        one_group_off(seeds)
    if "retrained" in (options.only or ["retrained"]):
        retrained(shared[:3], seeds)


if __name__ == "__main__":
    main()
