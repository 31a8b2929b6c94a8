"""Work in the background."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from ._errors import CancelledError
from ._options import Progress

Result = TypeVar("Result")


class Task(Future[Result]):
    """A future on a thread of its own, which the interpreter waits for before it exits."""

    def __init__(self, work: Callable[[Progress], Result], progress: Progress | None) -> None:
        super().__init__()
        self._is_stopped = False
        self.set_running_or_notify_cancel()
        threading.Thread(target=self._run, args=(work, progress), name="tensorferry", daemon=False).start()

    def _run(self, work: Callable[[Progress], Result], progress: Progress | None) -> None:
        def report(done: int, total: int) -> None:
            if self._is_stopped:
                raise CancelledError("cancelled")
            if progress is not None:
                progress(done, total)

        try:
            result = work(report)
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(result)

    def stop(self) -> None:
        """Ask it to stop. Its result is then a CancelledError, unless it was as good as done."""
        self._is_stopped = True
