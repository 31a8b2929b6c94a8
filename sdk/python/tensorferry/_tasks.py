"""Work in the background."""

import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from ._errors import CancelledError, InvalidArgumentError
from ._options import Progress

Result = TypeVar("Result")


def _settle(future: Future[Result], work: Callable[[], Result]) -> None:
    try:
        result = work()
    except BaseException as error:
        future.set_exception(error)
        del future  # The error holds this frame, and a cycle would put off the future's end.
    else:
        future.set_result(result)


def interruptibly(work: Callable[[], Result]) -> Result:
    """For work that cannot be cancelled and changes nothing. Ctrl-C leaves it to end by itself."""
    future: Future[Result] = Future()
    threading.Thread(target=_settle, args=(future, work), name="tensorferry", daemon=True).start()
    return future.result()


class Task(Future[Result]):
    """A future on a thread of its own, which the interpreter waits for before it exits."""

    def __init__(self, work: Callable[[Progress], Result], progress: Progress | None) -> None:
        super().__init__()
        self._stopped = stopped = threading.Event()
        self._was_asked = False
        self._process = os.getpid()

        def report(done: int, total: int) -> None:
            if stopped.is_set():
                raise CancelledError("cancelled")
            if progress is not None:
                progress(done, total)

        self.set_running_or_notify_cancel()
        threading.Thread(target=_settle, args=(self, lambda: work(report)), name="tensorferry", daemon=False).start()

    def result(self, timeout: float | None = None) -> Result:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if os.getpid() != self._process and not self.done():
            # A forked child does not have the thread, so it would wait for ever.
            raise InvalidArgumentError("the task belongs to the process that this one was forked from")
        error = super().exception(timeout)
        self._was_asked = True
        return error

    def __del__(self) -> None:
        if (
            os.getpid() == self._process
            and self.done()
            and not self._was_asked
            and not self._stopped.is_set()
            and (error := self.exception()) is not None
        ):
            logging.getLogger("tensorferry").error("a task failed, and nobody asked for its result: %s", error)

    def stop(self) -> None:
        """Ask it to stop. Its result is then a CancelledError, unless it was as good as done."""
        self._stopped.set()
