"""`--watch`: run again whenever a file is saved."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Sequence

from ppl.api.guard import OptionError
from ppl.errors import PplError, printable
from ppl.io.data import DataFile

_POLL = 0.15  # seconds


def _state(paths: Sequence[str]) -> list[tuple[int, int, int] | None]:
    def of(path: str) -> tuple[int, int, int] | None:
        try:
            status = os.stat(DataFile.named(path).path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    return list(map(of, paths))


def keep_running(run: Callable[[], None], paths: Sequence[str]) -> None:
    """Until Ctrl-C. A mistake in a file is shown, and the next save gets a fresh try."""
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            before = _state(paths)  # taken first, so that a save during the run is not missed
            if sys.stdout.isatty():
                print("\x1b[2J\x1b[H", end="", flush=True)
            try:
                run()
            except OptionError:
                raise  # no edit will mend it
            except PplError as error:
                print(error, file=sys.stderr)
            sys.stdout.flush()
            waiting = f"[{time.strftime('%X')}] watching {', '.join(paths)}; press Ctrl-C to stop"
            print(printable(waiting), file=sys.stderr, flush=True)
            while (now := _state(paths)) == before:
                time.sleep(_POLL)
            while now != before:  # an editor may save in several steps
                time.sleep(_POLL)
                before, now = now, _state(paths)
