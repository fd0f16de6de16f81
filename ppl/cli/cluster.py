"""`--cluster`: a Dask scheduler as an executor."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor

from ppl.errors import PplError

_PATIENCE = 10  # seconds


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        cause = "--cluster needs Dask"
        raise PplError("missing-extra", cause, fix="install ppl with its `cluster` extra") from None
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError):
        fix = "start one with `dask scheduler` and `dask worker ADDRESS`, and give its address, as in tcp://host:8786"
        raise PplError("no-cluster", f"no Dask scheduler answers at {address}", fix=fix) from None
    with client:
        try:
            yield client.get_executor(pure=False)
        except (KilledWorker, CancelledError):
            cause = "the cluster lost a task: its workers kept dying, or the scheduler went away"
            raise PplError("cluster-failed", cause, fix="look at the workers' logs and memory") from None
