"""Runs independent tasks here, in worker processes or on a Dask cluster, with the results in order."""

import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.machinery import ModuleSpec
from typing import Any

from congrue.engine import cache, ops
from congrue.engine.errors import CongrueError, missing_extra
from congrue.engine.language.helpers import user_helpers
from congrue.engine.memory import one_run

SECONDS_TO_ANSWER = 10  # for a scheduler
SECONDS_WITHOUT_WORKERS = 20

_work: Callable[[Any], Any]  # in a worker process


def map_tasks[Task, Outcome](
    work: Callable[[Task], Outcome], tasks: Sequence[Task], jobs: int = 1, scheduler: str | None = None
) -> Iterator[Outcome]:
    """`work` may be any closure: it travels with the helpers and ops that the user has registered."""
    if jobs < 1:
        raise CongrueError(f"error: jobs may not be {jobs}")
    if scheduler:
        return _on_cluster(work, tasks, scheduler)
    return map(work, tasks) if jobs == 1 or len(tasks) < 2 else _in_processes(work, tasks, min(jobs, len(tasks)))


def _in_processes[Task, Outcome](
    work: Callable[[Task], Outcome], tasks: Sequence[Task], jobs: int
) -> Iterator[Outcome]:
    from concurrent.futures import ProcessPoolExecutor
    from concurrent.futures.process import BrokenProcessPool
    from multiprocessing import active_children, current_process, get_context

    def by_position(position: int) -> Outcome:
        return work(tasks[position])

    if current_process().daemon:  # a worker of another pool, which may not start any
        yield from map(work, tasks)
        return
    # A fork starts at once and inherits the tasks, but is unsafe once JAX or a notebook has threads.
    can_fork = sys.platform == "linux" and threading.active_count() == 1 and "jaxlib" not in sys.modules
    others = set(active_children())
    start = by_position if can_fork else partial(_run_packed, _pack(work))
    scratch = tempfile.TemporaryDirectory(prefix="congrue")  # a worker that is ended may not get to clear up
    pool = ProcessPoolExecutor(jobs, get_context("fork" if can_fork else "spawn"), _start_worker, (start, scratch.name))
    try:
        with _without_main_script():
            outcomes = pool.map(_run_in_worker, range(len(tasks)) if can_fork else map(pickle.dumps, tasks))
        yield from outcomes
    except BrokenProcessPool:
        raise CongrueError("error: a worker process died, perhaps for want of memory") from None
    except BaseException:
        for worker in set(active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        scratch.cleanup()


@contextmanager
def _without_main_script() -> Iterator[None]:
    """A spawned worker runs the user's script again, unless it looks like a package's `__main__`.

    The workers need none of it, since their work travels by value, and a script without a main guard would recurse.
    """
    main = sys.modules["__main__"]
    usual, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = usual


def _start_worker(work: Callable[[Any], Any], scratch: str) -> None:
    global _work
    _work, tempfile.tempdir = work, scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers


def _run_in_worker(task: Any) -> Any:
    resting = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _work(task)
    except KeyboardInterrupt:  # on its way here it has stopped converters and removed scratch folders
        os._exit(1)
    finally:
        signal.signal(signal.SIGTERM, resting)


def _on_cluster[Task, Outcome](
    work: Callable[[Task], Outcome], tasks: Sequence[Task], address: str
) -> Iterator[Outcome]:
    from concurrent.futures import CancelledError

    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise missing_extra("--scheduler", "dask") from None

    try:
        client = Client(address, timeout=SECONDS_TO_ANSWER, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CongrueError(f"error: cannot reach the scheduler at {address}: {error}") from None
    # The scheduler runs a task again elsewhere if its worker is lost.
    with _closing_quietly(client):
        packed = _pack(work)
        try:
            for future in [client.submit(_run_packed, packed, pickle.dumps(task), pure=False) for task in tasks]:
                _wait_while_there_are_workers(client, future, address)
                yield future.result()
        except KilledWorker as error:
            raise CongrueError(f"error: {error}") from None
        except CancelledError:
            raise _lost(address) from None


@contextmanager
def _closing_quietly(client: Any) -> Iterator[None]:
    """A client that has lost its scheduler logs the tracebacks of its attempts to write and to reconnect."""
    from logging import LogRecord, getLogger

    def has_no_traceback(record: LogRecord) -> bool:
        return not record.exc_info

    with ExitStack() as stack:
        for logger in map(getLogger, ("distributed.client", "distributed.batched")):
            logger.addFilter(has_no_traceback)
            stack.callback(logger.removeFilter, has_no_traceback)
        stack.callback(client.close)
        yield


def _wait_while_there_are_workers(client: Any, future: Any, address: str) -> None:
    """Dask itself waits for ever, for a worker or for a scheduler that has fallen silent."""
    finished, last_seen = threading.Event(), time.monotonic()
    future.add_done_callback(lambda _: finished.set())
    while not future.done() and not finished.wait(1):
        if client.scheduler is None:
            raise _lost(address)
        try:
            if client.sync(client.scheduler.ncores, callback_timeout=SECONDS_TO_ANSWER):
                last_seen = time.monotonic()
        except OSError:
            raise _lost(address) from None
        if time.monotonic() - last_seen > SECONDS_WITHOUT_WORKERS:
            raise CongrueError(f"error: the cluster at {address} has had no workers for {SECONDS_WITHOUT_WORKERS} s")


def _lost(address: str) -> CongrueError:
    return CongrueError(f"error: lost the scheduler at {address}")


def _pack(work: Callable[[Any], Any]) -> tuple[str, bytes, bytes]:
    import cloudpickle

    return cache.installation_stamp(), cloudpickle.dumps((user_helpers(), ops.user_ops())), cloudpickle.dumps(work)


_unpacked: dict[tuple[str, bytes, bytes], Callable[[Any], Any]] = {}
_one_at_a_time = threading.Lock()  # a Dask worker has threads, and interned types and heads are not locked


@one_run()
def _run_packed(packed: tuple[str, bytes, bytes], task: bytes) -> Any:
    stamp, registered, work = packed
    if stamp != cache.installation_stamp():
        raise CongrueError("error: a worker has another version of Congrue installed")
    with _one_at_a_time:
        if packed not in _unpacked:
            _unpacked.clear()
            helpers, described = pickle.loads(registered)
            user_helpers().update(helpers)
            for op in described:
                ops.registry.define_for_user(**vars(op))
            _unpacked[packed] = pickle.loads(work)  # after those, since rules are read again and name them
        return _unpacked[packed](pickle.loads(task))
