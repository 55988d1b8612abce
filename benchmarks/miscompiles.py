"""Confirms each program of examples/miscompiles, and prints the table of docs/miscompiles.md.

    uv run python benchmarks/miscompiles.py [FILE.mlir…]

A program counts if a fresh check refutes its pass on ordinary inputs with every permission granted, and if on its
recorded input mlir-runner gives Congrue's expected results without the pass, and others with it.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import congrue
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.parser import parse
from congrue.engine.ir.types import Type, parse_type
from congrue.engine.verification.verdicts import Counterexample, Datum
from harness import print_table, tool
from soaking.oracles import Answer, Job, Refused, lowered_to_linalg, mlir_runner

FOLDER = Path(__file__).resolve().parents[1] / "examples/miscompiles"

_STRICT: dict[str, Any] = {"ordinary_inputs": True, "fast_math": True, "index_width": 64}
_GENERIC = ("--mlir-print-op-generic", "--mlir-print-local-scope")
_TOSA = "func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith{include-apply-rescale},tosa-to-tensor),"
_TENSOR_CONSTANT = re.compile(r'(%\w+) = ("(?:arith\.constant|tosa\.const)".* -> (tensor<[^>]*>))$', re.M)
_SCHEDULE = re.compile(r'(?ms)^  "builtin\.module".*?^  \}\) \{transform\.with_named_sequence\}[^\n]*')


class Unconfirmed(Exception):
    """Says which condition fails."""


class Example(NamedTuple):
    path: Path
    text: str

    @staticmethod
    def read(path: Path) -> Example:
        return Example(path, path.read_text())

    def field(self, name: str) -> str:
        found = re.search(rf"(?m)^// {name}: (.*)", self.text)
        return found[1] if found else ""

    def check(self, **options: Any) -> congrue.PipelineVerdict:
        command = _words(self.field("RUN"))
        return congrue.check_passes(self.text, command, file=self.path.name, **_STRICT, **options)

    def replayed(self) -> Counterexample | None:
        passes = len(_words(self.field("RUN"))) - 1
        return self.check(replay=self.field("Replay"), only=(1, passes)).counterexample


def examples() -> list[Example]:
    return [Example.read(path) for path in sorted(FOLDER.glob("*.mlir"))]


def confirm(example: Example) -> str:
    """The name of the wrong pass. Raises Unconfirmed."""
    verdict = example.check()
    found = example.replayed()
    if not verdict.guilty or not found:
        raise Unconfirmed(f"not refuted{' on its recorded input' if verdict.guilty else f': {verdict.summary}'}")
    name, *_ = _words(example.field("RUN"))
    source = _transformed(example.text, [name])
    target = _transformed(example.text, _words(example.field("RUN")))
    signature = parse_type(parse(source).op.symbols()[found.function].get("function_type"))
    without = _run(source, signature, found, example.field("Reference"))
    expected = [np.array(each.devices[0]) for each in found.source]
    if not _are_alike([each.astype(right.dtype) for each, right in zip(without, expected, strict=True)], expected):
        raise Unconfirmed(f"without the pass the runner gives {without}, and Congrue expects {expected}")
    if _are_alike(without, _run(target, signature, found)):
        raise Unconfirmed(f"the runner gives {without} with the pass too")
    return verdict.guilty.name


def _are_alike(first: Answer, second: Answer) -> bool:
    """Floats are compared as f32, since the runner's are widened and Congrue's are the shortest decimals."""
    narrowed = [[each.astype("f4") if each.dtype.kind == "f" else each for each in side] for side in (first, second)]
    return all(np.array_equal(*pair) for pair in zip(*narrowed, strict=True))


def _words(command: str) -> list[str]:
    name, *rest = shlex.split(command)
    return [tool(name), *(word for word in rest if word != "%s")]


def _transformed(text: str, command: list[str]) -> str:
    done = subprocess.run([*command, *_GENERIC], input=text, capture_output=True, text=True)
    if done.returncode:
        raise Unconfirmed(done.stderr)
    return done.stdout


def _functions(module: str) -> str:
    return _SCHEDULE.sub("", module).strip().removeprefix('"builtin.module"() ({').rpartition("})")[0]


def _run(module: str, signature: Type, found: Counterexample, route: str = "") -> Answer:
    """The results, and then the buffers. `route` is a command that avoids the pass where the lowering needs it."""
    text = _functions(module)
    if '"stablehlo.' in text:
        (lowered,) = lowered_to_linalg([text])
        if isinstance(lowered, Refused):
            raise Unconfirmed(str(lowered))
        text = lowered
    caller, outputs = _caller(signature, found)
    text = _with_hidden_constants(text) + caller
    if route:
        text = _functions(_transformed(text, _words(route)))
    # What a pass has bufferised is bufferised again with the caller, which takes only such tensors.
    text = re.sub(r'("bufferization\.to_tensor"\(%\w+\)) :', r"\1 <{restrict}> :", text)
    job = Job(text, ["run"], parse_type(f"() -> ({outputs})"), [[]])
    (answer,) = mlir_runner([job], first=_TOSA if '"tosa.' in text else "")
    if isinstance(answer, Refused):
        raise Unconfirmed(f"the runner fails: {answer}")
    return answer


def _with_hidden_constants(text: str) -> str:
    """Each goes through a call, since a lowering would otherwise run the folder that is in question."""
    identities = {}

    def hide(constant: re.Match[str]) -> str:
        name, op, type = constant.groups()
        identities[type] = f'func.func @"hide {type}"(%x: {type}) -> {type} {{ return %x : {type} }}\n'
        plain = f"%plain{name[1:]}"
        return f'{plain} = {op}\n{name} = func.call @"hide {type}"({plain}) : ({type}) -> {type}'

    return _TENSOR_CONSTANT.sub(hide, text) + "\n" + "".join(identities.values())


def _caller(signature: Type, found: Counterexample) -> tuple[str, str]:
    """A function `@run` that makes the call and returns scalars and tensors only, and the types of those."""
    lines: list[str] = []

    def emit(op: str, results: str = "") -> str:
        lines.append(f"%v{len(lines)}{results} = {op}")
        return f"%v{len(lines) - 1}"

    def tensor(type: Type, shape: tuple[int, ...]) -> Type:
        return parse_type(f"tensor<{''.join(f'{size}x' for size in shape)}{type.element}>")

    def argument(type: Type, datum: Datum) -> str:
        held = tensor(type, datum.shape) if type.kind in ("tensor", "memref") else type
        value = emit(f"arith.constant {Constant.of(held, datum.devices[0]).text}")
        if type.kind != "memref":
            return value if held is type else emit(f"tensor.cast {value} : {held} to {type}")
        buffer = emit(f"memref.alloc() : {type}")
        lines.append(f"bufferization.materialize_in_destination {value} in writable {buffer} : ({held}, {type}) -> ()")
        return buffer

    def shown(value: str, type: Type) -> tuple[str, Type]:
        if type.kind not in ("memref", "vector"):
            return value, type
        held = tensor(type, type.shape)
        if type.kind == "memref":
            return emit(f"bufferization.to_tensor {value} restrict : {type} to {held}"), held
        lanes = [
            emit(f"vector.extract {value}{list(at)} : {type.element} from {type}") for at in np.ndindex(type.shape)
        ]
        return emit(f"tensor.from_elements {', '.join(lanes)} : {held}"), held

    given = [argument(*each) for each in zip(signature.members, found.inputs, strict=True)]
    call = f"func.call @{found.function}({', '.join(given)}) : {signature}"
    got = emit(call, f":{len(signature.outputs)}") if signature.outputs else lines.append(call)
    results = [shown(f"{got}#{place}", type) for place, type in enumerate(signature.outputs)]
    results += [shown(value, type) for value, type in zip(given, signature.members) if type.kind == "memref"]
    values, types = (", ".join(map(str, each)) for each in zip(*results))
    return "\n".join([f"func.func @run() -> ({types}) {{", *lines, f"return {values} : {types}", "}"]), types


def main(paths: list[str]) -> int:
    chosen = [Example.read(Path(path)) for path in paths] or examples()
    rows: list[list[object]] = []
    for example in chosen:
        try:
            name = confirm(example).partition("{")[0]
        except Unconfirmed as reason:
            print(f"{example.path}: {reason}", file=sys.stderr, flush=True)
            continue
        link = f"[{example.path.stem}](../examples/miscompiles/{example.path.name})"
        route = example.field("Reference")
        confirmed = f"against `{route}`" if route else "with and without it"
        where = f"`{example.field('RUN').split()[0]}` `{name}`"
        fuzzed = f"`{options}`" if (options := example.field("Fuzzed")) else ""
        rows.append([link, where, example.field("Cause"), example.field("Found"), fuzzed, confirmed])
    print_table(["program", "pass", "what goes wrong", "first found by", "the fuzzer finds it with", "confirmed"], rows)
    print(f"{len(rows)} of {len(chosen)} confirmed")
    return int(len(rows) < len(chosen))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
