"""egglog in a thread of its own, so that Python can encode meanwhile.

One of its e-graphs may only be touched by the thread that made it. It releases the interpreter lock while it runs.
"""

import math
import sys
import time
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from queue import SimpleQueue
from threading import Thread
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
    """A program that is under way cannot be stopped, but none is begun after the deadline."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._programs: SimpleQueue[list[str] | None] = SimpleQueue()
        self._errors: SimpleQueue[BaseException | None] = SimpleQueue()
        self._unfinished = 0
        self._thread = Thread(target=self._serve, args=[_bindings()], daemon=True)
        self._thread.start()

    def submit(self, program: list[str]) -> None:
        self._unfinished += 1
        self._programs.put(program)

    def wait(self) -> None:
        """Until all that was submitted has run. Raises TimeoutError if that was not by the deadline."""
        while self._unfinished:
            self._unfinished -= 1
            if error := self._errors.get():
                raise error
        if time.monotonic() > self._deadline:
            raise TimeoutError

    def close(self) -> None:
        """Drops the programs that wait. One under way must end first: egglog aborts if its files or Python vanish."""
        self._deadline = -math.inf
        self._programs.put(None)
        self._thread.join()

    def _serve(self, bindings: Any) -> None:
        egraph = bindings.EGraph()
        if hasattr(egraph, "set_no_decomp"):  # egglog 14
            egraph.set_no_decomp(True)
        while (program := self._programs.get()) is not None:
            try:
                if time.monotonic() > self._deadline:
                    raise TimeoutError
                # In pieces, because egglog 13 copies the whole text into every node of its syntax tree.
                egraph.run_program(*[command for piece in program for command in egraph.parse_program(piece)])
                self._errors.put(None)
            except BaseException as error:  # a panic in Rust is no Exception
                self._errors.put(error.with_traceback(None))
