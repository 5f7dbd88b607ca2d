"""Sums and products of small integers, worked out in doubles, which hold them exactly.

In ANSI mode Spark guards each integer operation with a closure. In a long sum the JVM stops inlining those, and they
cost more than all of a policy's comparisons.
"""

from typing import Any

from spark_derand.core.ops.base import Value
from spark_derand.core.ops.sql import Sql, call
from spark_derand.core.values.kinds import EXACT_FLOAT_LIMIT


class SmallInteger(Sql):
    """A BIGINT from 0 to `most`. Its own sums and multiples stay in doubles until something else reads them."""

    most: int

    def __init__(self, whole: Sql, real: Sql, most: int) -> None:
        super().__init__(whole.bare, whole.rank, most=most)
        self.real = real

    @classmethod
    def of(cls, value: Sql) -> Sql:
        return value if value.most is None else cls(value, call("double", value), value.most)

    @classmethod
    def _from_real(cls, real: Sql, most: int) -> "SmallInteger":
        return cls(call("bigint", real), real, most)

    def __mul__(self, other: Value) -> Any:
        if isinstance(other, int) and 0 <= (most := self.most * other) < EXACT_FLOAT_LIMIT:
            return self._from_real(self.real * float(other), most)
        return super().__mul__(other)

    def __add__(self, other: Value) -> Any:
        if isinstance(other, SmallInteger) and (most := self.most + other.most) < EXACT_FLOAT_LIMIT:
            return self._from_real(self.real + other.real, most)
        return super().__add__(other)
