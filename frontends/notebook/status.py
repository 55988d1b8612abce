"""Progress as an output of the running cell, which is emptied when the work ends."""

import threading
from contextvars import copy_context
from typing import Any

from congrue import progress
from congrue.views.markup import tag

_SECONDS_PER_FRAME = 2 * progress.SECONDS_PER_FRAME  # each is a message to the browser


class CellStatus:
    def start(self) -> None:
        self._stopped = threading.Event()
        # The context tells the kernel which cell the output belongs to.
        self._thread = threading.Thread(target=copy_context().run, args=(self._draw, self._stopped), daemon=True)
        self._thread.start()

    def erase(self) -> None:
        """Other output has a place of its own."""

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _draw(self, stopped: threading.Event) -> None:
        from IPython.display import display

        handle: Any = None
        while not stopped.wait(_SECONDS_PER_FRAME if handle else progress.QUIET_SECONDS) and (
            now := progress.current()
        ):
            task, seconds = now
            text = f"{seconds:.0f} s · {task}"
            bar = tag("progress", **({"value": task.done, "max": task.total} if task.total > 1 else {}))
            frame = {"text/plain": text, "text/html": str(tag("div", bar, " ", tag("small", text)))}
            if handle:
                handle.update(frame, raw=True)
            else:
                handle = display(frame, raw=True, display_id=True)
        if handle:
            handle.update({"text/plain": "", "text/html": ""}, raw=True)
