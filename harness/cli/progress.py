"""What a command says on stderr while it works: a bar on a terminal, and a line now and then in a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

_DELAY, _TICK = 2.0, 0.25  # seconds
_LOG_EVERY = 30.0  # seconds
_drawing = threading.Lock()


class _Bar:
    def __init__(self, doing: str) -> None:
        self._state = doing, 0, 0
        self._started = time.monotonic()
        self.finished = threading.Event()

    def update(self, doing: str, done: int, total: int) -> None:
        self._state = doing, done, total

    def show(self) -> None:
        """In a thread of its own, so that it also appears while a framework is being imported."""
        if self.finished.wait(_DELAY):
            return
        from rich.console import Console
        from rich.live import Live

        live = Live(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
        with contextlib.suppress(OSError), live:  # the terminal may be closed
            while not self.finished.is_set():
                with _drawing:
                    live.update(self._line(live.console.width), refresh=True)
                self.finished.wait(_TICK)

    def log(self) -> None:
        while not self.finished.wait(_LOG_EVERY):
            doing, done, total = self._state
            say(f"{self._elapsed} {doing}" + (f", {done / total:.0%}" if total else ""))

    @property
    def _elapsed(self) -> timedelta:
        return timedelta(seconds=int(time.monotonic() - self._started))

    def _line(self, width: int) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        from ...reports.words import printable

        doing, done, total = self._state
        share = f"{done / total:4.0%}" if total else ""
        line = Table.grid(padding=(0, 1))
        text = Text(printable(doing), no_wrap=True)
        text.truncate(max(width - 30, 1), overflow="ellipsis")
        line.add_row(ProgressBar(total or None, done, width=15), share, str(self._elapsed), text)
        return line


@contextlib.contextmanager
def progress_bar(doing: str = "starting") -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function of what is going on, how much is done, and the total (0 if unknown)."""
    bar = _Bar(doing)
    thread = threading.Thread(target=bar.show if sys.stderr.isatty() else bar.log, daemon=True)
    thread.start()
    try:
        yield bar.update
    finally:
        bar.finished.set()
        thread.join()


def say(line: str) -> None:
    """On stderr, so that stdout holds only the report. A reader that has left changes no verdict."""
    from ...reports.words import printable

    with contextlib.suppress(OSError), bar_erased():
        print(printable(line), file=sys.__stderr__, flush=True)


@contextlib.contextmanager
def bar_erased() -> Iterator[None]:
    """So that lines can be printed. It comes back below them."""
    with _drawing:
        if sys.__stderr__ and sys.__stderr__.isatty():  # `sys.stderr` is the bar's own while that shows
            print("\r\x1b[2K", end="", file=sys.__stderr__, flush=True)
        yield
