"""`label` on Spark, against the bare scan, an idle UDF and MLlib. All write to Spark's no-op sink."""

import shutil

import pandas as pd
import pyarrow as pa
from pyspark.ml.feature import BucketedRandomProjectionLSH, HashingTF, MinHashLSH, VectorAssembler
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.sql import functions as F

import spark_derand as sd
from benchmarks import tables
from benchmarks.harness import peak_memory, race
from spark_derand.spark.engine import udfs

ROWS_BY_COLUMNS = {4: 12_000_000, 16: 8_000_000, 60: 1_000_000, 200: 200_000, 500: 60_000}


def drained(make):
    """Building the query is timed too."""
    return lambda: make().write.format("noop").mode("overwrite").save()


def hashed_and_compared(frame, tables_count):
    """What a user must add to MLlib's buckets to get a decision."""
    cells = [vector_to_array(F.col("hashes")[at])[0] for at in range(tables_count)]
    return frame.select((F.col("score") >= F.pmod(F.xxhash64(*cells), F.lit(2**31)) / 2**31).alias("decision"))


def mllib_projections(frame, count):
    model = BucketedRandomProjectionLSH(
        inputCol="vector", outputCol="hashes", bucketLength=2.0, numHashTables=count
    ).fit(frame)
    return drained(lambda: hashed_and_compared(model.transform(frame), count))


def mllib_scalars(frame, features):
    numeric = frame.select(
        "score",
        *(F.col(n) if kind == "double" else (F.hash(n) % 8).alias(n) for n, kind in frame.select(features).dtypes),
    )
    return mllib_projections(VectorAssembler(inputCols=features, outputCol="vector").transform(numeric), 16)


def idle_udf(frame, features):
    def on_arrow(*columns: pa.Array) -> pa.Array:
        return pa.nulls(len(columns[0]), pa.int64())

    def on_pandas(*columns: pd.Series) -> pd.Series:
        return pd.Series(0, index=columns[0].index)

    udf = F.arrow_udf(on_arrow, "long") if udfs.HAS_ARROW_UDF else F.pandas_udf(on_pandas, "long")
    return drained(lambda: frame.select(F.col("score") >= udf(*features)))


def as_pandas_udf(make):
    """The path that Spark 3.5 takes."""

    def built():
        usual, udfs.HAS_ARROW_UDF = udfs.HAS_ARROW_UDF, False
        try:
            return make()
        finally:
            udfs.HAS_ARROW_UDF = usual

    return drained(built)


def scalar_race(spark, folder, title, rows, columns=16, shape="plain", files=None, repeats=4, **settings):
    """With `settings`, only a plain draw with them is timed. Gives the table and that draw."""
    features = tables.names(columns)
    frame = tables.saved(
        spark, folder / title, lambda size, seed: tables.scalars(size, columns, shape, seed), rows, files
    ).select("score", *features)
    plain = tables.plain_policy(tables.scalars(40, columns), features, **settings)
    policies = {} if settings else {"default": tables.default_policy(features, columns, shape)}
    if columns == 4:  # These have the most cuts.
        policies |= {f"default on {n}": tables.default_policy(features[:n], columns) for n in (1, 2)}
    contenders = {"scan": drained(lambda: frame)}
    for name, policy in (policies | {"plain draw": plain}).items():
        contenders[name] = drained(lambda policy=policy: policy.label(frame))
    if "default" in policies:
        contenders["default, filtered"] = drained(lambda: policies["default"].label(frame).where("decision = 1"))
    # The cheapest rule by hand that reads every feature. It keeps no neighbours together.
    one_hash = f"score > xxhash64({', '.join(features)}) / 1e19"
    contenders["one xxhash64"] = drained(lambda: frame.selectExpr("*", one_hash))
    contenders["one comparison"] = drained(lambda: frame.selectExpr("*", "score > 0.5"))  # What any new column costs.
    race(f"{title}, {rows:,} rows, all columns kept", contenders, repeats)
    for name, policy in policies.items():
        read = policy.definition.rule.features
        print(f"  {name} reads {len(read)} features, with {sum(feature.cut_count() for feature in read)} cuts")
    return frame, plain


def against_peers(frame, plain):
    features = frame.columns[1:]
    alone, udf = (drained(lambda e=engine: plain.label(frame, engine=e, keep=[])) for engine in ("auto", "udf"))
    race("  a plain draw's decision alone", {"ours": alone, "MLlib": mllib_scalars(frame, features)}, 1)
    with peak_memory("  Python worker", "pyspark.daemon"):
        race("  udf engine", {"idle UDF": idle_udf(frame, features), "udf": udf}, 1)


def widths(spark, folder, quick):
    for columns, rows in {16: 10**6}.items() if quick else ROWS_BY_COLUMNS.items():
        frame, plain = scalar_race(spark, folder, f"{columns} columns", rows, columns, repeats=3 if quick else 5)
        if columns == 16:
            against_peers(frame, plain)
        shutil.rmtree(folder / f"{columns} columns")


def shapes(spark, folder, quick):
    rows, repeats = (400_000, 2) if quick else (4 * 10**6, 3)
    scalar_race(spark, folder, "small", 1000)
    for shape in tables.SHAPES:
        scalar_race(spark, folder, shape, rows // 2 if shape == "long strings" else rows, shape=shape, repeats=repeats)
    scalar_race(spark, folder, "pairwise", rows, repeats=repeats, scheme="pairwise")
    if not quick:
        scalar_race(spark, folder, "threshold", rows, repeats=repeats, scheme="threshold")
        scalar_race(spark, folder, "400 small files", 400_000, files=400)


def vectors(spark, folder, quick):
    rows = 100_000 if quick else 10**6
    for dimensions, size in ((128, rows),) if quick else ((128, rows), (768, 100_000), (1536, 50_000)):
        _embeddings(spark, folder, dimensions, size)


def longest_vectors(spark, folder, quick):
    _embeddings(spark, folder, 4096, 4000 if quick else 20_000)


def sets(spark, folder, quick):
    rows = 50_000 if quick else 10**6
    frame = tables.saved(spark, folder / "sets", tables.token_sets, rows)
    policy = tables.plain_policy(tables.token_sets(10), [sd.Set("v", hashes=16)])
    sparse = HashingTF(inputCol="v", outputCol="vector", numFeatures=2**18).transform(frame)
    minhash = MinHashLSH(inputCol="vector", outputCol="hashes", numHashTables=16).fit(sparse)
    simhash = tables.plain_policy(sparse.limit(10), [sd.Vector("vector", bits=64)])
    contenders = {
        "ours": drained(lambda: policy.label(frame, keep=[])),
        "as a pandas UDF": as_pandas_udf(lambda: policy.label(frame, keep=[])),
        "scan": drained(lambda: frame),
        "MLlib": drained(lambda: hashed_and_compared(minhash.transform(sparse), 16)),
    }
    race(f"sets of 30 tokens, 16 hashes, {rows:,} rows", contenders, 2)
    contenders = {"ours": drained(lambda: simhash.label(sparse, keep=[])), "making them": drained(lambda: sparse)}
    race(f"sparse vectors of 2^18, 64 bits, {rows:,} rows", contenders | {"MLlib": mllib_projections(sparse, 64)}, 1)


def _embeddings(spark, folder, dimensions, rows):
    frame = tables.saved(
        spark, folder / f"v{dimensions}", lambda size, seed: tables.embeddings(size, dimensions, seed), rows
    )
    policy = tables.plain_policy(tables.embeddings(10, dimensions), [sd.Vector("v", bits=64)])
    contenders = {"ours": drained(lambda: policy.label(frame, keep=[])), "scan": drained(lambda: frame)}
    if dimensions == 4096:
        with peak_memory("  Python worker, batch included", "pyspark.daemon"):
            race(f"4,096 dimensions, {rows:,} rows", contenders, 1)
        return
    contenders["as a pandas UDF"] = as_pandas_udf(lambda: policy.label(frame, keep=[]))
    # The least that any rule in Python can cost. As in ours, a column between keeps the scan on Spark's quicker way.
    spaced = frame.withColumn("spacer", F.isnull("v"))
    contenders["idle UDF"] = idle_udf(spaced, ["v", F.least("spacer", "spacer")])
    contenders["MLlib"] = mllib_projections(frame.withColumn("vector", array_to_vector("v")), 64)
    if dimensions == 128:
        euclidean = tables.plain_policy(tables.embeddings(10, dimensions), [sd.Vector("v", metric="euclidean")])
        contenders["Euclidean, 8 hashes"] = drained(lambda: euclidean.label(frame, keep=[]))
    race(f"{dimensions} dimensions, 64 bits, {rows:,} rows", contenders, 2 if dimensions == 128 else 3)
