"""Drawn uses of linalg ops, and MLIR's own tools to hold them against."""

import subprocess
from contextlib import suppress
from random import Random

import numpy as np

from congrue.engine import ops
from congrue.engine import semantics as sem
from congrue.engine.heads import build_op, make_head
from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Module, Op, Value
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_module
from support import LLVM, tool

GENERIC = ("-mlir-print-op-generic", "-mlir-print-local-scope")
BUFFERIZE = "-one-shot-bufferize=bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map"
LOWER = [
    "-convert-linalg-to-loops", "-expand-strided-metadata", "-lower-affine", "-convert-scf-to-cf",
    "-convert-math-to-llvm", "-convert-math-to-libm", "-convert-vector-to-llvm", "-convert-to-llvm",
    "-reconcile-unrealized-casts",
]  # fmt: skip
SAMPLED = [
    op
    for op in ops.all_ops()
    if op.name.startswith("linalg.") and op.sample and op.name not in ("linalg.yield", "linalg.index", "linalg.softmax")
]


def mlir_opt(text, *arguments):
    done = subprocess.run([tool("mlir-opt"), *arguments], input=text, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout


def read(text):
    return parse(mlir_opt(text, *GENERIC), "<test>")


def draw(op, count, accept=lambda head: True):
    """Valid heads of the op."""
    random, heads = Random(op.name), []
    for _ in range(400 * count):
        with suppress(ops.IllTyped):
            if sample := op.sample(random, None):
                chosen = {name: random.choice(kind.choices) for name, kind in op.attributes.items() if kind.choices}
                head = make_head(op, chosen | sample.attrs, sample.operands, sample.result)
                heads += [head] * accept(head)
        if len(heads) == count:
            return heads
    raise AssertionError(f"too few samples of {op.name}")


def function_of(head, name):
    arguments = [Value(each) for each in head.operand_types]
    op = build_op(head, arguments)
    properties = (("function_type", types.function(head.operand_types, head.types).text), ("sym_name", f'"{name}"'))
    return Op("func.func", properties=properties, regions=[[Block(arguments, [op, Op("func.return", op.results)])]])


def module_text(heads):
    functions = [function_of(head, f"f{number}") for number, head in enumerate(heads)]
    return print_module(Module(Op("builtin.module", regions=[[Block((), functions)]])))


def data(random, type):
    """Small integers, and floats whose sum depends on its order."""
    values = random.integers(-9, 10, type.shape) if type.is_integer else random.uniform(-3, 9, type.shape)
    return Constant.of(type, np.asarray(values))


def interpret(module, name, constants):
    """The results of a function, or None after undefined behaviour."""
    arguments = [sem.Array.from_constant(each) for each in constants]
    (outcome,) = sem.interpret(module.op.symbols()[name], arguments, module.op, sem.Settings(unknown_ops=False))
    assert outcome.unfinished.never()
    return outcome.results if outcome.undefined.never() else None


def run_natively(text, calls, passes=()):
    """Under mlir-runner: for each (function, constants), its results as flat arrays of f64 or i64."""
    module, lines, kinds = read(text), [], []
    for call, (name, constants) in enumerate(calls):
        signature = types.parse_type(module.op.symbols()[name].get("function_type"))
        arguments = []
        for at, (constant, type) in enumerate(zip(constants, signature.members, strict=True)):
            arguments.append(f"%a{call}_{at}")
            if type is constant.type:
                lines.append(f"{arguments[-1]} = arith.constant {constant.text}")
            else:
                lines.append(f"%s{call}_{at} = arith.constant {constant.text}")
                lines.append(f"{arguments[-1]} = tensor.cast %s{call}_{at} : {constant.type} to {type}")
        lines.append(f"%r{call}:{len(signature.outputs)} = call @{name}({', '.join(arguments)}) : {signature}")
        lines += [_printing(f"%r{call}#{at}", type) for at, type in enumerate(signature.outputs)]
        kinds.append([type.is_float for type in signature.outputs])
    declarations = "".join(
        f"func.func private @{name}{op.get('function_type')}\n" for name, op in module.op.symbols().items()
    )
    driver = read(declarations + "func.func @main() {\n" + "\n".join(lines) + "\nreturn}")
    module.op.regions[0][0].ops.append(driver.op.symbols()["main"])
    lowered = mlir_opt(print_module(module), *passes, BUFFERIZE, *LOWER)
    library = next((LLVM / "lib").glob("libmlir_c_runner_utils.so*"))
    command = [tool("mlir-runner"), "--entry-point-result=void", f"--shared-libs={library}"]
    done = subprocess.run(command, input=lowered, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[:3000]
    printed = (np.array(each.split(), np.int64) for each in done.stdout.split("end"))
    return [[next(printed).view(np.float64 if is_float else np.int64) for is_float in each] for each in kinds]


def _printing(value, type):
    element = type.element
    widen = "arith.extf" if type.is_float else "arith.index_cast" if type.is_index else "arith.extsi"
    wide = "f64" if type.is_float else "i64"
    step = f"{'arith.bitcast' if element.text == wide else widen} %x : {element} to {wide}"
    return f"""linalg.map ins({value} : {type}) outs({value} : {type}) (%x: {element}, %unused: {element}) {{
        %wide = {step}
        %bits = arith.bitcast %wide : {wide} to i64
        vector.print %bits : i64
        linalg.yield %x : {element}
    }}
    vector.print str "end\\n" """
