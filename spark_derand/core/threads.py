"""Work side by side. NumPy, Arrow and a call to Spark all let go of the interpreter."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import call
from typing import Any, TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """On as many threads as Arrow uses. The results come in order. Of several errors, the first item's is raised."""
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return list(threads.map(function, items))


def together(*passes: Callable[[], Any], in_process: bool) -> list[Any]:
    """The results of passes that do not depend on each other. Of several errors, the first pass's is raised.

    On Spark the driver plans one query while the executors run another. In process, each has all the threads already.
    """
    if in_process:
        return list(map(call, passes))
    with ThreadPoolExecutor(len(passes)) as threads:
        return list(threads.map(call, passes))
