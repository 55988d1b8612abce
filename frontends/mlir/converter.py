"""A `*-opt` program, run to turn custom syntax into the generic form and back.

It works on files, not pipes, so it runs to its end while Congrue does something else. It runs in a session of its
own, so that stopping a wrapper script also stops what the script started.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from congrue.engine.errors import CongrueError

ENVIRONMENT_VARIABLE = "CONGRUE_MLIR_OPT"
INPUT_NAME = "congrue-converter-input.mlir"  # marks the locations and diagnostics that point into our text
SECONDS_ALLOWED = 60.0
SECONDS_PER_MEGABYTE = 2.0

_FLAGS = ("--allow-unregistered-dialect", "--mlir-disable-threading", "--mlir-print-assume-verified")
_NOT_IN_IREE = frozenset({"index", "interpreter", "mesh", "mhlo", "sdy", "shard"})


class ConverterError(CongrueError):
    """The converter could not be run, crashed or hung."""

    def __str__(self) -> str:
        return f"error: {self.args[0]}"


@dataclass(frozen=True)
class Outcome:
    output: str
    diagnostics: str
    succeeded: bool


@dataclass(frozen=True)
class Converter:
    name: str
    command: tuple[str, ...]
    is_default: bool = False

    def start(self, pieces: Sequence[str], flags: Sequence[str] = ()) -> Run:
        return Run(self, pieces, [*_FLAGS, *flags])

    def knows(self, dialect: str) -> bool:
        if self.is_default:
            return dialect not in _NOT_IN_IREE
        return dialect in re.findall(r"\w+", _ask(self, "--show-dialects"))

    def accepts(self, attribute: str) -> bool:
        return _accepts(self, attribute)

    def description(self) -> str:
        version = re.search(r"(?:LLVM|jaxlib) version \S+", _ask(self, "--version"))
        return f"{self.name} ({version[0]})" if version else self.name


class Run:
    """A conversion under way. Dropping it stops the process."""

    def __init__(self, converter: Converter, pieces: Sequence[str], flags: Sequence[str]) -> None:
        self._name = converter.name
        self._seconds = SECONDS_ALLOWED + SECONDS_PER_MEGABYTE * sum(map(len, pieces)) / 1e6
        self._processes: list[subprocess.Popen[bytes]] = []
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="congrue-"))
            self.close = weakref.finalize(self, clean_up, self._processes, self._folder)
            with open(self._folder / INPUT_NAME, "w", encoding="utf-8", errors="replace", newline="") as source:
                source.writelines(pieces)
            with open(self._folder / "output", "wb") as output:
                command = [*converter.command, str(self._folder / INPUT_NAME), *flags]
                self._processes.append(
                    subprocess.Popen(
                        command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, start_new_session=True
                    )
                )
        except OSError as error:
            raise ConverterError(f"cannot run the converter {self._name}: {error.strerror}") from None

    def finish(self) -> Outcome:
        process = self._processes[0]
        try:
            diagnostics = process.communicate(timeout=self._seconds)[1].decode(errors="replace")
            output = (self._folder / "output").read_text(encoding="utf-8", errors="replace")
        except subprocess.TimeoutExpired:
            raise ConverterError(f"the converter {self._name} did not finish in {self._seconds:.0f} s") from None
        finally:
            self.close()
        if process.returncode < 0:
            cause = signal.strsignal(-process.returncode)
            raise ConverterError(f"the converter {self._name} crashed ({cause}); input in generic form needs none")
        return Outcome(output, diagnostics, process.returncode == 0)


def find_converter(mlir_opt: str | os.PathLike[str] | None = None) -> Converter:
    """The user's own, by argument or environment, or else the default."""
    chosen = os.fspath(mlir_opt or os.environ.get(ENVIRONMENT_VARIABLE, ""))
    if not chosen:
        return default_converter()
    path = shutil.which(os.path.expanduser(chosen))
    if path is None:
        source = "--mlir-opt" if mlir_opt else ENVIRONMENT_VARIABLE
        raise ConverterError(f"the converter '{chosen}', named by {source}, is missing or not executable")
    return Converter(chosen, (os.path.abspath(path),))


@cache
def default_converter() -> Converter:
    # Finding `iree` imports nothing, while importing `iree.compiler` would load all of LLVM.
    package = find_spec("iree")
    for folder in (package.submodule_search_locations or ()) if package else ():
        if path := shutil.which("iree-opt", path=os.path.join(folder, "compiler", "_mlir_libs")):
            return Converter("iree-opt", (path,), is_default=True)
    raise ConverterError(
        "custom syntax needs a converter: run `pip install iree-base-compiler`, or name your own with --mlir-opt"
    )


def jaxlib_converter() -> Converter | None:
    """jaxlib's bindings behind the command line of `mlir-opt`, if the `jax` extra is installed."""
    return Converter("jaxlib", (sys.executable, "-P", "-m", "congrue.mlir.jaxlib_opt")) if find_spec("jaxlib") else None


@cache
def _ask(converter: Converter, flag: str) -> str:
    return Run(converter, (), [flag]).finish().output


@cache
def _accepts(converter: Converter, attribute: str) -> bool:
    return converter.start([f'"probe.op"() {{value = {attribute}}} : () -> ()']).finish().succeeded


def clean_up(processes: list[subprocess.Popen[bytes]], folder: Path) -> None:
    for process in processes:
        if process.returncode is None:
            with suppress(ProcessLookupError), process:
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)
