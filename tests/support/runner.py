"""`mlir-runner` as an oracle: a program is lowered to LLVM and run on this machine."""

import subprocess

from congrue.engine.ir.parser import parse
from congrue.engine.ir.types import parse_type
from soaking.oracles import run_natively
from support import tool


def output_of(text):
    """What the program's `@main`, which takes and returns nothing, prints."""
    tool("mlir-runner")
    return run_natively(text)


def results_of(text, inputs):
    """Call functions of scalars. `inputs` maps a name to rows of arguments; so does the answer, to rows of results.

    Every value is its bit pattern, as an unsigned integer of at most 64 bits.
    """
    printing = ["--mlir-print-op-generic", "--mlir-print-local-scope"]  # without aliases, which must come first
    generic = subprocess.check_output([tool("mlir-opt"), *printing], input=text, text=True)
    functions = parse(generic).op.symbols()
    signatures = {name: parse_type(functions[name].get("function_type")) for name, rows in inputs.items() if rows}
    drivers = [_driver(number, name, type, inputs[name]) for number, (name, type) in enumerate(signatures.items())]
    calls = [f"func.call @drive.{number}() : () -> ()" for number in range(len(drivers))]
    main = "\n".join(["func.func @main() {", *calls, "return", "}"])
    body = generic.strip().removeprefix('"builtin.module"() ({').rpartition("})")[0]
    printed = (int(word) % 2**64 for word in output_of("\n".join([body, *drivers, main])).split())
    return {
        name: [tuple(next(printed) for _ in signatures[name].outputs) for _ in rows] for name, rows in inputs.items()
    }


def _casts(name, value, steps):
    lines = []
    for number, (op, source, target) in enumerate(step for step in steps if step[1] != step[2]):
        lines.append(f"%{name}.{number} = arith.{op} {value} : {source} to {target}")
        value = f"%{name}.{number}"
    return lines, value


def _driver(number, name, signature, rows):
    table = f"memref<{len(rows)}x{len(signature.members) + 1}xi64>"
    lines = [
        f'memref.global "private" constant @rows.{number} : {table} = dense<{[[*row, 0] for row in rows]}>',
        f"func.func @drive.{number}() {{",
        f"%rows = memref.get_global @rows.{number} : {table}",
        f"affine.for %row = 0 to {len(rows)} {{",
    ]
    arguments = []
    for place, type in enumerate(signature.members):
        bits, cast = f"i{type.width}", "index_cast" if type.is_index else "bitcast"
        made, value = _casts(f"in{place}", f"%word{place}", [("trunci", "i64", bits), (cast, bits, type.text)])
        lines += [f"%word{place} = affine.load %rows[%row, {place}] : {table}", *made]
        arguments.append(value)
    lines.append(f"%got:{len(signature.outputs)} = func.call @{name}({', '.join(arguments)}) : {signature}")
    for place, type in enumerate(signature.outputs):
        bits, cast = f"i{type.width}", "index_cast" if type.is_index else "bitcast"
        made, value = _casts(f"out{place}", f"%got#{place}", [(cast, type.text, bits), ("extui", bits, "i64")])
        lines += [*made, f"vector.print {value} : i64"]
    return "\n".join([*lines, "}", "return", "}"])
