"""Spreads work on many files over processes, and keeps the results in order."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Starting a process costs about as much as this many small files.
_FILES_PER_PROCESS = 40
_LARGEST_BATCH = 25


def ordered_map(
    work: Callable[[T], R], items: Sequence[T], jobs: int | None = None, are_long: bool = False
) -> Iterator[R]:
    """`work` and its results must be picklable: a module's function, or a `partial` of one.

    Items that `are_long` take seconds each, so that even two are worth a process each.
    """
    processes = min(jobs or _usable_cores(), len(items) if are_long else len(items) // _FILES_PER_PROCESS)
    if processes < 2:
        yield from map(work, items)
        return
    if not are_long:
        # Done here so that forked workers inherit the imported stages and the parser's tables.
        yield work(items[0])
        items = items[1:]
    from concurrent.futures import ProcessPoolExecutor

    try:
        pool = ProcessPoolExecutor(processes, initializer=_follow_parent)
    except (OSError, NotImplementedError):
        # Some sandboxes have no semaphores.
        yield from map(work, items)
        return
    batch = 1 if are_long else min(_LARGEST_BATCH, len(items) // processes // 4)
    try:
        yield from pool.map(work, items, chunksize=batch)
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """A worker leaves Ctrl-C to its parent and ends with it, even if the parent is killed.

    One that lived on would hold standard output open, and whatever reads that would wait for ever.
    """
    import signal
    from multiprocessing import parent_process
    from threading import Thread

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=end_with_parent, daemon=True).start()


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
