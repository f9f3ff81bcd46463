"""Rows computed on a Dask cluster, and handed back in order."""

import logging
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

from lib.errors import InputError

if TYPE_CHECKING:
    from distributed import Client, Future

MAX_WORKERS = 256
#: Batches handed out ahead for each worker. With more, a slow row holds up the others less.
QUEUED_BATCHES = 16

Result = TypeVar("Result")

# On a worker: the function of each run. Its rows take turns, as models need not be thread-safe.
_functions: dict[str, Callable[[list[int]], object]] = {}
_turn = threading.Lock()


def _compute(run: str, batch: list[int]) -> object:
    with _turn:
        return _functions[run](batch)


def require_cluster(workers: int, scheduler: str | None) -> None:
    if workers > MAX_WORKERS:
        raise InputError(f"workers is {workers:,}; the limit is {MAX_WORKERS}.")
    if scheduler and workers > 1:
        raise InputError("Give workers for a local cluster or scheduler for your own, not both.")
    if (scheduler or workers > 1) and not find_spec("distributed"):
        raise InputError("workers and scheduler need Dask: pip install 'dpbook[cluster]'")


def _connect(stack: ExitStack, workers: int, scheduler: str | None) -> "Client":
    from distributed import Client, LocalCluster

    if scheduler:
        try:
            return stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach the scheduler {scheduler}: {error}") from None
    # Every port stays on loopback, since whoever reaches a Dask port can run code through it.
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))


def in_order(
    compute: Callable[[list[int]], Result],
    batches: Sequence[list[int]],
    *,
    workers: int,
    scheduler: str | None,
) -> Iterator[Result]:
    """`compute` of each batch of row numbers. If its worker dies, another takes it over."""
    if not batches or (workers == 1 and not scheduler):
        yield from map(compute, batches)
        return
    import cloudpickle
    from distributed import KilledWorker, WorkerPlugin

    run = f"dpbook-{uuid.uuid4().hex}"
    payload = cloudpickle.dumps(compute)

    class Function(WorkerPlugin):
        """Dask gives a plugin to every worker, also to one that joins or restarts later."""

        def setup(self, worker: object) -> None:
            from dpbook.workers import _functions

            _functions[run] = cloudpickle.loads(payload)

        def teardown(self, worker: object) -> None:
            from dpbook.workers import _functions

            _functions.pop(run, None)

    with ExitStack() as stack:
        client = _connect(stack, workers, scheduler)
        stack.callback(client.unregister_worker_plugin, run)
        try:
            client.register_plugin(Function(), name=run)
        except ImportError as error:
            raise InputError(f"Each worker needs the same dpbook installed: {error}.") from None
        ahead = QUEUED_BATCHES * max(1, len(client.nthreads()))
        left = deque(batches)
        pending: deque[Future] = deque()
        for batch in batches:
            while left and len(pending) < ahead:
                pending.append(client.submit(_compute, run, left.popleft()))
            try:
                yield pending.popleft().result()
            except KilledWorker:
                raise InputError(
                    f"Row {batch[0]} ended every worker that tried it, perhaps for lack of memory. "
                    "The rows before it are saved."
                ) from None
