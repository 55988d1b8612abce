"""egglog in a thread of its own, so that Python can encode meanwhile.

One of its e-graphs may only be touched by the thread that made it. It releases the interpreter lock while it runs.
"""

import sys
import time
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from queue import Empty, SimpleQueue
from threading import TIMEOUT_MAX, Thread
from typing import Any


@cache
def _bindings() -> Any:
    """egglog's compiled module alone: the package around it takes twenty times as long to import."""
    name, package = "egglog.bindings", find_spec("egglog")
    if name not in sys.modules:
        assert package
        spec = PathFinder.find_spec(name, package.submodule_search_locations)
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


class EgglogThread:
    def __init__(self) -> None:
        self._programs: SimpleQueue[list[str] | None] = SimpleQueue()
        self._errors: SimpleQueue[BaseException | None] = SimpleQueue()
        self._unfinished = 0
        self._is_closed = False
        self._thread = Thread(target=self._serve, args=[_bindings()], daemon=True)
        self._thread.start()

    def submit(self, program: list[str]) -> None:
        self._unfinished += 1
        self._programs.put(program)

    def wait(self, deadline: float) -> None:
        """Until all that was submitted has run. Raises TimeoutError at the deadline."""
        while self._unfinished:
            try:
                error = self._errors.get(timeout=min(max(deadline - time.monotonic(), 0), TIMEOUT_MAX))
            except Empty:
                raise TimeoutError from None
            self._unfinished -= 1
            if error:
                raise error

    def close(self) -> None:
        """Drops the programs that wait. One under way must end first: egglog aborts if its files or Python vanish."""
        self._is_closed = True
        self._programs.put(None)
        self._thread.join()

    def _serve(self, bindings: Any) -> None:
        egraph = bindings.EGraph()
        if hasattr(egraph, "set_no_decomp"):  # egglog 14
            egraph.set_no_decomp(True)
        while (program := self._programs.get()) is not None and not self._is_closed:
            try:
                # In pieces, because egglog 13 copies the whole text into every node of its syntax tree.
                egraph.run_program(*[command for piece in program for command in egraph.parse_program(piece)])
                self._errors.put(None)
            except BaseException as error:  # a panic in Rust is no Exception
                self._errors.put(error.with_traceback(None))
