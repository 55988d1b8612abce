"""Outside programs that run many calls of a module's functions in one process."""

import math
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from multiprocessing import forkserver, get_context
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext
from pathlib import Path
from subprocess import PIPE
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import Type
from harness import tool

LOWERING = (
    "lower-affine,"  # first, since MLIR 22 folds a loop's bound `min(i mod 2, 3)` wrongly
    "func.func(remove-shape-constraints,shape-to-shape-lowering),convert-shape-to-std,convert-elementwise-to-linalg,"
    "one-shot-bufferize{allow-return-allocs-from-loops "
    "bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},"
    "convert-bufferization-to-memref,convert-linalg-to-loops,scf-forall-to-for,convert-vector-to-scf,"
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,convert-complex-to-standard,convert-math-to-funcs,"
    "convert-vector-to-llvm,convert-complex-to-llvm,"
    "convert-math-to-llvm,convert-math-to-libm,convert-arith-to-llvm,convert-index-to-llvm,convert-ub-to-llvm,"
    "finalize-memref-to-llvm,convert-func-to-llvm,convert-cf-to-llvm,reconcile-unrealized-casts"
)
TOSA_LOWERING = (
    "func.func(tosa-optional-decompositions,tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg,"
    "tosa-to-arith{include-apply-rescale},tosa-to-tensor),"
)
VECTOR_LOWERING = (
    "func.func(lower-vector-mask,lower-vector-multi-reduction,test-vector-scan-lowering),"
    "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},"
    "convert-vector-to-scf,lower-affine,convert-vector-to-llvm{vector-contract-lowering=outerproduct},"
)
# Some lowerings leave this attribute on ops that the runner then cannot read. It only grants liberties.
_FAST_MATH = re.compile(r"fastmath = #arith\.fastmath<[^>]*>, |(, )?fastmath = #arith\.fastmath<[^>]*>")
_COMPLEX_OP = re.compile(r'"complex\.(add|sub|mul)"(\([^)]*\)).* -> (complex<\w+>)')
# Even at -O0 the runner's code generator optimises, which takes most of its time.
_UNOPTIMISED = ("--opt-bisect-limit=0", "--opt-bisect-verbose=false", "--optimize-regalloc=0", "--regalloc=fast")
_DYING = re.compile(rb"PLEASE submit|malloc|free\(\)|corrupt|munmap")
_CPU_SECONDS = 2  # for one job; counted so that a busy machine does not matter


class Job(NamedTuple):
    """Functions of one signature, each to be called on each row of arguments."""

    text: str  # their definitions
    names: Sequence[str]
    signature: Type
    rows: Sequence[Sequence[Constant]]


Answer = list[np.ndarray]  # the results of all calls, by row and then by name: integers, or floats widened to f64


class Refused(Exception):
    """The oracle cannot run it."""


class Crashed(Refused):
    """It was compiled, and then trapped or did not end."""


Oracle = Callable[[Sequence[Job]], list[Answer | Refused]]


def run_natively(text: str, seconds: int = 300, first: str = "", flags: Sequence[str] = ()) -> str:
    """What the program's `@main`, which takes and returns nothing, prints under mlir-runner. Raises Refused."""
    lowering = [tool("mlir-opt"), "--mlir-disable-threading", "--verify-each=0"]
    lowered = _pipe(
        [*lowering, "--emit-bytecode", f"--pass-pipeline=builtin.module({first}{LOWERING})"], text.encode(), seconds
    )
    folder = Path(tool("mlir-runner")).resolve().parents[1] / "lib"
    libraries = [min(folder.glob(f"libmlir_{name}_utils.so*")) for name in ("c_runner", "runner")]
    options = ["-O0", "-e", "main", "--entry-point-result=void", *(f"--shared-libs={each}" for each in libraries)]
    return _pipe([tool("mlir-runner"), *options, *flags], lowered, seconds).decode()


def _pipe(command: list[str], given: bytes, seconds: int) -> bytes:
    environment = {**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"}  # which would make each crash slow
    limited = ["sh", "-c", f'ulimit -t {seconds}; exec "$@"', "sh", *command]
    is_runner = command[0] == tool("mlir-runner")
    with tempfile.TemporaryFile() as source:
        source.write(given)
        source.seek(0)
        with subprocess.Popen(limited, stdin=source, stdout=PIPE, stderr=PIPE, env=environment) as process:
            output, errors = _finish(process, is_runner)
    if process.returncode:
        kind = Crashed if process.returncode < 0 and is_runner else Refused
        raise kind(errors.decode(errors="replace") or f"{Path(command[0]).name} exits with {process.returncode}")
    return output


def _finish(process: subprocess.Popen[bytes], is_runner: bool) -> tuple[bytes, bytes]:
    """A runner that has damaged its heap says so, and then waits for ever in its crash handler, using no CPU time."""
    while True:
        try:
            return process.communicate(timeout=1)
        except subprocess.TimeoutExpired as waiting:
            if is_runner and _DYING.search(waiting.stderr or b""):
                process.kill()


def mlir_runner(jobs: Sequence[Job], first: str = "") -> list[Answer | Refused]:
    """All in one module. If that is refused, the jobs that its errors point to are tried apart, or else each half."""
    callees: dict[str, str] = {}
    texts = (_COMPLEX_OP.sub(partial(_outlined, callees), _FAST_MATH.sub("", job.text)) for job in jobs)
    parts = [f"{text}\n{_driver(number, job)}\n" for number, (text, job) in enumerate(zip(texts, jobs))]
    shown = dict.fromkeys(_blurred(each) for job in jobs for each in job.signature.outputs)
    calls = "".join(f"call @drive{number}() : () -> ()\n" for number in range(len(jobs)))
    text = "".join([*parts, *callees.values(), *map(_printer, shown), f"func.func @main() {{\n{calls}return\n}}"])
    try:
        output = run_natively(text, _CPU_SECONDS + len(text) // 100_000, first, () if first else _UNOPTIMISED)
    except Refused as refusal:
        if len(jobs) <= 1:
            return [refusal] * len(jobs)
        lines = [int(each) for each in re.findall(r'<stdin>"?:([1-9]\d*):\d+\)?: error', str(refusal))]
        blamed = set(np.searchsorted(np.cumsum([part.count("\n") for part in parts]), lines).tolist()) - {len(jobs)}
        apart = blamed if 0 < len(blamed) < len(jobs) else set(range(len(jobs) // 2))
        groups = [sorted(apart), [number for number in range(len(jobs)) if number not in apart]]
        found = {n: each for group in groups for n, each in zip(group, mlir_runner([jobs[n] for n in group], first))}
        return [found[number] for number in range(len(jobs))]
    words = iter(map(int, output.split()))

    def read(type: Type) -> np.ndarray:
        shape = [next(words) for _ in type.shape]
        dtype = np.dtype({"float": "f8", "complex": "c16"}.get(type.element.kind, "i8"))
        return np.fromiter(words, np.int64, math.prod(shape) * dtype.itemsize // 8).view(dtype).reshape(shape)

    return [[read(each) for _ in job.rows for _ in job.names for each in job.signature.outputs] for job in jobs]


def _outlined(callees: dict[str, str], op: re.Match[str]) -> str:
    """A call in its place, since the lowering folds `z + 0` and `a + (b - a)` as if they were real numbers."""
    verb, operands, type = op.groups()
    name, body = f'@"{verb} {type}"', f"%c = complex.{verb} %a, %b : {type}\nreturn %c : {type}"
    callees[name] = f"func.func {name}(%a: {type}, %b: {type}) -> {type} {{\n{body}\n}}\n"
    return f"func.call {name}{operands} : ({type}, {type}) -> {type}"


def _blurred(type: Type) -> Type:
    type = type.element.with_shape(type.shape) if type.kind == "vector" else type
    return type.with_shape((None,) * len(type.shape)) if type.is_shaped else type


def _driver(number: int, job: Job) -> str:
    lines = [f"func.func @drive{number}() {{"]

    def emit(op: str, results: str = "") -> str:
        lines.append(f"%{len(lines)}{results} = {op}")
        return f"%{len(lines) - 1}"

    def cast(value: str, old: Type, new: Type) -> str:
        return value if old is new else emit(f"tensor.cast {value} : {old} to {new}")

    def constant(value: Constant) -> str:
        if value.type.kind != "complex":
            return emit(f"arith.constant {value.text}")
        parts = (Constant.of(value.type.members[0], each).text for each in (value.array().real, value.array().imag))
        return emit(f"complex.constant [{', '.join(parts)}] : {value.type}")

    def as_tensor(vector: str, type: Type) -> str:
        parts = [
            emit(f"vector.extract {vector}{list(at)} : {type.element} from {type}") for at in np.ndindex(type.shape)
        ]
        return emit(f"tensor.from_elements {', '.join(parts)} : {type.element.with_shape(type.shape)}")

    def argument(value: Constant, type: Type) -> str:
        if type.kind == "vector":
            return constant(Constant.of(type, value.array()))
        return cast(constant(value), value.type, type)

    outputs = job.signature.outputs
    for row in job.rows:
        given = list(map(argument, row, job.signature.members))
        for name in job.names:
            got = emit(f"call @{name}({', '.join(given)}) : {job.signature}", f":{len(outputs)}")
            for place, type in enumerate(outputs):
                value = f"{got}#{place}"
                if type.kind == "vector":
                    value, type = as_tensor(value, type), type.element.with_shape(type.shape)
                value = cast(value, type, _blurred(type))
                lines.append(f'call @"show {_blurred(type)}"({value}) : ({_blurred(type)}) -> ()')
    return "\n".join([*lines, "return\n}"])


def _printer(type: Type) -> str:
    """A function that prints the sizes, and then each element, or each of its two parts, as 64 bits."""
    is_complex = type.element.kind == "complex"
    element = type.element.members[0] if is_complex else type.element
    wide = "f64" if element.is_float else "i64"
    widen = "extf" if element.is_float else "index_cast" if type.is_index else "extsi"
    lines = [f'func.func @"show {type}"(%x: {type}) {{', "%one = arith.constant 1 : index"]
    axes = range(len(type.shape))
    for axis in axes:
        lines += [f"%k{axis} = arith.constant {axis} : index", f"%n{axis} = tensor.dim %x, %k{axis} : {type}"]
        lines += [f"vector.print %n{axis} : index"]
    lines += [f"scf.for %i{axis} = %k0 to %n{axis} step %one {{" for axis in axes]
    lines += [f"%e = tensor.extract %x[{', '.join(f'%i{axis}' for axis in axes)}] : {type}"] * type.is_shaped
    step = "bitcast" if element.text == wide else widen
    value = "%e" if type.is_shaped else "%x"
    lines += [f"%{part} = complex.{part} {value} : {type.element}" for part in ("re", "im") if is_complex]
    for part in ("%re", "%im") if is_complex else (value,):
        lines += [f"{part}.wide = arith.{step} {part} : {element} to {wide}"]
        lines += [f"{part}.bits = arith.bitcast {part}.wide : {wide} to i64", f"vector.print {part}.bits : i64"]
    return "\n".join([*lines, "}" * len(axes), "return\n}\n"])


def reference_interpreter(jobs: Sequence[Job]) -> list[Answer | Refused]:
    return _in_jaxlib("interpret", jobs)


def xla(jobs: Sequence[Job]) -> list[Answer | Refused]:
    return _in_jaxlib("compile_and_run", jobs)


def lowered_to_linalg(texts: Sequence[str]) -> list[str | Refused]:
    return _in_jaxlib("lower_to_linalg", texts)


def is_out_of_bounds(job: Job) -> bool:
    """Whether MLIR's own checks at run time fail, on a job that `mlir_runner` runs without them."""
    (answer,) = mlir_runner([job], first="generate-runtime-verification,")
    return isinstance(answer, Crashed)


def second_opinion(oracle: Oracle) -> Oracle:
    """Another way to run the same jobs, for oracles have faults too.

    Never ask it about a crash: once the arguments are inlined, an op that traps for nothing is dead code.
    """
    if oracle is mlir_runner:
        return partial(mlir_runner, first="inline,canonicalize,")
    if isinstance(oracle, partial):
        return partial(mlir_runner, first=f"inline,canonicalize,{oracle.keywords['first']}")
    return xla if oracle is reference_interpreter else reference_interpreter


@cache
def _forking_with_jax() -> ForkServerContext:
    """A server that has imported JAX, and not started its threads. It does not inherit `sys.path`."""
    context = get_context("forkserver")
    context.set_forkserver_preload(["soak", "soaking.jaxlib_tasks"])
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        forkserver.ensure_running()
    return context


def _in_jaxlib(task: str, items: Sequence[Any]) -> list[Any]:
    """A function of `jaxlib_tasks` on each item, in a process that is started again whenever jaxlib aborts."""
    context, answers = _forking_with_jax(), list[Any]()
    while len(answers) < len(items):
        ours, theirs = context.Pipe(duplex=False)
        with ours, tempfile.NamedTemporaryFile("r", errors="replace") as log:
            worker = context.Process(target=_serve, args=(task, items[len(answers) :], theirs, log.name))
            worker.start()
            theirs.close()
            try:
                while len(answers) < len(items):
                    answers.append(ours.recv())
            except EOFError:
                answers.append(Refused(log.read().strip() or "jaxlib crashes, or does not finish"))
            finally:
                worker.kill()
                worker.join()
    return answers


def _serve(task: str, items: Sequence[Any], answers: Connection, log: str) -> None:
    from soaking import jaxlib_tasks

    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    with jaxlib_tasks.CONTEXT:
        for item in items:
            os.ftruncate(2, 0)
            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
            try:
                answers.send(getattr(jaxlib_tasks, task)(item))
            except Exception as error:  # jaxlib has several kinds of its own
                answers.send(Refused(f"{Path(log).read_text(errors='replace')}{error}"))
