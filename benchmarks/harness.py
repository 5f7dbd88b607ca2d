"""Interleaved timing, and memory."""

import threading
import time
from contextlib import contextmanager

import psutil


def race(title, contenders, repeats=3, per=1):
    """Runs the contenders in turn, `repeats` times over, and prints each one's best time against the first's."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(repeats):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], (time.perf_counter() - start) / per)
    first = next(iter(best.values()))
    shown = (f"{name} {_duration(seconds)} ({seconds / first:.2f}x)" for name, seconds in best.items())
    print(f"{title}: {'; '.join(shown)}", flush=True)
    return best


def _duration(seconds):
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.3g} {unit}"


@contextmanager
def peak_memory(title, command_has):
    """Prints the largest resident size of any descendant process whose command line has this text."""
    done, peak = threading.Event(), [0]

    def watch():
        while not done.wait(0.1):
            for process in psutil.Process().children(recursive=True):
                try:
                    if any(command_has in word for word in process.cmdline()):
                        peak[0] = max(peak[0], process.memory_info().rss)
                except psutil.Error:
                    continue

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    print(f"{title}: peak {peak[0] / 2**20:.0f} MB", flush=True)
