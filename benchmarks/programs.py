"""Generated inputs of any size."""

import random
import re
from itertools import islice, product

BINARY = ("addi", "subi", "muli", "andi", "ori", "xori", "addi", "subi", "xori", "maxsi", "minui")


def _function(name: str, arguments: list[str], body: list[str], results: list[str], type: str = "i32") -> str:
    types = ", ".join([type] * len(results))
    header = f"func.func @{name}({', '.join(f'{each}: {type}' for each in arguments)}) -> ({types}) {{"
    return "\n".join([header, *body, f"  return {', '.join(results)} : {types}", "}\n"])


def integer_dag(ops: int, seed: int = 0, name: str = "dag", with_constant: float = 0.2) -> str:
    """Random i32 arithmetic on recent values, with a constant in this share of the ops. Nothing is dead."""
    chance = random.Random(seed)
    arguments = [f"%a{n}" for n in range(8)]
    constants = [0, 1, -1, 2, 3, 7, 8, 255, 1000]
    body = [f"  %c{n} = arith.constant {value} : i32" for n, value in enumerate(constants)]
    values, unused = list(arguments), dict.fromkeys(arguments)
    for n in range(ops):
        left = next(iter(unused)) if len(unused) > 8 else chance.choice(values[-30:])
        roll = chance.random()
        right = f"%c{chance.randrange(len(constants))}" if roll < with_constant else chance.choice(values[-30:])
        right = chance.choice(arguments) if roll > 0.9 else right
        body.append(f"  %v{n} = arith.{chance.choice(BINARY)} {left}, {right} : i32")
        unused.pop(left, None)
        unused.pop(right, None)
        values.append(f"%v{n}")
        unused[f"%v{n}"] = None
    return _function(name, arguments, body, list(unused))


def cascade(ops: int) -> str:
    """`((v ^ y) - y) ^ y …` with `v = x - x`: each step collapses only once the one before has."""
    body = ["  %v0 = arith.subi %x, %x : i32"]
    body += [f"  %v{n} = arith.{'xori' if n % 2 else 'subi'} %v{n - 1}, %y : i32" for n in range(1, ops)]
    return _function("cascade", ["%x", "%y"], body, [f"%v{ops - 1}"])


def small_functions(ops: int) -> str:
    return "".join(integer_dag(20, seed, f"f{seed}") for seed in range(max(1, ops // 20)))


def tensor_code(ops: int, seed: int = 0) -> str:
    """StableHLO layers as a framework emits them: products, biases, scalings, and layouts that partly cancel."""
    chance = random.Random(seed)
    square, flat, row, scalar = "tensor<16x16xf32>", "tensor<256xf32>", "tensor<16xf32>", "tensor<f32>"
    body: list[str] = []

    def emit(text: str) -> str:
        body.append(f"  %v{len(body)} = stablehlo.{text}")
        return f"%v{len(body) - 1}"

    def spread(value: str, type: str, dimensions: str, to: str = square) -> str:
        return emit(f"broadcast_in_dim {value}, dims = [{dimensions}] : ({type}) -> {to}")

    x, earlier = "%x", ["%x"]
    while len(body) < ops:
        kind = chance.randrange(6)
        if kind == 0:
            x = emit(f"dot_general {x}, %w, contracting_dims = [1] x [0] : ({square}, {square}) -> {square}")
        elif kind == 1:
            x = emit(f"reshape {x} : ({square}) -> {flat}")
            x = emit(f"reshape {emit(f'tanh {x} : {flat}')} : ({flat}) -> {square}")
        elif kind == 2:
            factor = emit(f"constant dense<{chance.choice((1.0, 0.5, 3.0))}> : {scalar}")
            x = emit(f"multiply {x}, {spread(factor, scalar, '')} : {square}")
        elif kind == 3:
            seed_value = emit(f"constant dense<0xFF800000> : {scalar}")
            reduced = f"applies stablehlo.maximum across dimensions = [1] : ({square}, {scalar}) -> {row}"
            column = spread(emit(f"reduce({x} init: {seed_value}) {reduced}"), row, "0", "tensor<16x1xf32>")
            x = emit(f"subtract {x}, {spread(column, 'tensor<16x1xf32>', '0, 1')} : {square}")
        elif kind == 4:
            x = emit(f"transpose {x}, dims = [1, 0] : ({square}) -> {square}")
        else:
            x = emit(f"add {x}, {chance.choice(earlier[-4:])} : {square}")
        earlier.append(x)
    return _function("layers", ["%x", "%w"], body, [x], square)


def deep_regions(ops: int, depth: int = 40) -> str:
    """Nests of loops and branches, one after another, each level with an invariant op and an identity."""
    body, carried = ["  %c0 = arith.constant 0 : i32", "  %c1 = arith.constant 1 : i32"], "%x"
    for nest in range(max(1, ops // (6 * depth))):
        closings, result = [], f"%r{nest}_0"
        for level in range(depth):
            n = f"{nest}_{level}"
            if level % 2:
                body += [f"  %p{n} = arith.cmpi slt, {carried}, %n : i32", f"  %r{n} = scf.if %p{n} -> i32 {{"]
                closings.append((f"  }} else {{ scf.yield {carried} : i32 }}", f"%r{n}"))
            else:
                body.append(
                    f"  %r{n} = scf.for %i{n} = %c0 to %n step %c1 iter_args(%a{n} = {carried}) -> i32 : i32 {{"
                )
                closings.append(("  }", f"%r{n}"))
                carried = f"%a{n}"
            body += [f"  %k{n} = arith.muli %n, %x : i32", f"  %z{n} = arith.addi {carried}, %c0 : i32"]
            body.append(f"  %s{n} = arith.xori %z{n}, %k{n} : i32")
            carried = f"%s{n}"
        for closing, outer in reversed(closings):
            body += [f"  scf.yield {carried} : i32", closing]
            carried = outer
        carried = result
    return _function("nests", ["%x", "%n"], body, [carried])


def large_constants(size: int) -> str:
    """A weight of `size` elements, transposed twice."""
    type = f"tensor<{size // 100}x100xf32>"
    row = random.Random(0).randbytes(400).hex().upper()
    turned = f"tensor<100x{size // 100}xf32>"
    body = [
        f'  %w = stablehlo.constant dense<"0x{row * (size // 100)}"> : {type}',
        f"  %t = stablehlo.transpose %w, dims = [1, 0] : ({type}) -> {turned}",
        f"  %u = stablehlo.transpose %t, dims = [1, 0] : ({turned}) -> {type}",
        f"  %r = stablehlo.add %x, %u : {type}",
    ]
    return _function("weights", ["%x"], body, ["%r"], type)


def sums_of_products(ops: int) -> str:
    """`((a + b) * b + c) * a …`, which has no end of forms under EXPLOSIVE."""
    body = ["  %v0 = arith.addi %a, %b : i32"]
    body += [f"  %v{n} = arith.{('addi', 'muli')[n % 2]} %v{n - 1}, %{'abc'[n % 3]} : i32" for n in range(1, ops)]
    return _function("f", ["%a", "%b", "%c"], body, [f"%v{ops - 1}"])


EXPLOSIVE = """
rule associate for op in [arith.addi, arith.muli]: op(op(a, b), c) <=> op(a, op(b, c))
rule distribute: arith.muli(a, arith.addi(b, c)) <=> arith.addi(arith.muli(a, b), arith.muli(a, c))
"""


# The bits of -inf and NaN, which are all that the models spell in hexadecimal.
_SPECIAL = {
    "f32": ("0xFF800000", "0x7FC00000"),
    "f64": ("0xFFF0000000000000", "0x7FF8000000000000"),
    "bf16": ("0xFF80", "0x7FC0"),
    "f16": ("0xFC00", "0x7E00"),
}


def model_variants(models: list[str], count: int) -> str:
    """One module of the models in turn. Each turn has another type of float, so that no two functions are alike."""
    bodies = []
    for number, (element, model) in enumerate(islice(product(_SPECIAL, models), count)):
        body = re.search(r"^module\b[^\n]*\n(.*)^}", model, re.M | re.S)[1]
        for old, new in zip(("f32", *_SPECIAL["f32"]), (element, *_SPECIAL[element])):
            body = body.replace(old, new)
        bodies.append(re.sub(r"@(\w+)", rf"@\1_{number}", body))
    return "module {\n" + "".join(bodies) + "}\n"
