"""Wide ops and long chains of writes take work in proportion to their size, and the time limit holds on them."""

import itertools
import random
import sys
import time

import pytest

import congrue
from congrue.engine.ir.types import I32
from congrue.engine.terms import leaf, term
from congrue.engine.views.writes import Writes


def row(size: int) -> str:
    return f"tensor<{size}xf32>"


def op(result: str, name: str, operands: dict[str, str], properties: str, type: str) -> str:
    return f'{result} = "{name}"({", ".join(operands)}) <{{{properties}}}> : ({", ".join(operands.values())}) -> {type}'


def window(start: int, size: int, tensors: str) -> str:
    lists = {"static_offsets": start, "static_sizes": size, "static_strides": 1}
    spelled = ", ".join(f"{name} = array<i64: {value}>" for name, value in lists.items())
    return f"operandSegmentSizes = array<i32: {tensors}, 0, 0, 0>, {spelled}"


def joined(dialect: str, parts: dict[str, str], whole: str) -> list[str]:
    name, axis = ("tensor.concat", "dim") if dialect == "tensor" else ("stablehlo.concatenate", "dimension")
    return [op(f"%w{len(parts)}", name, parts, f"{axis} = 0 : i64", whole)]


def written(dialect: str, parts: dict[str, str], whole: str) -> list[str]:
    lines = []
    for n, (part, type) in enumerate(parts.items()):
        if dialect == "tensor":
            operands = {part: type, f"%w{n}": whole}
            lines.append(op(f"%w{n + 1}", "tensor.insert_slice", operands, window(3 * n, 3, "1, 1"), whole))
        else:
            lines.append(op(f"%i{n}", "stablehlo.constant", {}, f"value = dense<{3 * n}> : tensor<i32>", "tensor<i32>"))
            operands = {f"%w{n}": whole, part: type, f"%i{n}": "tensor<i32>"}
            lines.append(op(f"%w{n + 1}", "stablehlo.dynamic_update_slice", operands, "", whole))
    return lines


def program(dialect: str, fill, count: int, span=lambda n: (3 * n + 1, 2)) -> str:
    """So many parts are put into one tensor, of which as many slices are taken."""
    parts, whole = {f"%p{n}": row(3) for n in range(count)}, row(3 * count)
    lines, results = fill(dialect, parts, whole), {}
    for n in range(count):
        start, size = span(n)
        bounds = {"start_indices": start, "limit_indices": start + size, "strides": 1}
        spelled = ", ".join(f"{name} = array<i64: {value}>" for name, value in bounds.items())
        name, properties = ("extract_slice", window(start, size, "1")) if dialect == "tensor" else ("slice", spelled)
        lines.append(op(f"%s{n}", f"{dialect}.{name}", {f"%w{count}": whole}, properties, row(size)))
        results[f"%s{n}"] = row(size)
    arguments, types = {**parts, "%w0": whole}, ", ".join(results.values())
    return "\n".join([
        f'"func.func"() <{{sym_name = "f", function_type = ({", ".join(arguments.values())}) -> ({types})}}> ({{',
        f"^bb0({', '.join(f'{name}: {type}' for name, type in arguments.items())}):",
        *lines,
        f'"func.return"({", ".join(results)}) : ({types}) -> ()',
        "}) : () -> ()",
    ])  # fmt: skip


def calls_to_optimize(text: str) -> tuple[int, str]:
    counter = itertools.count()
    sys.setprofile(lambda *_: next(counter))
    try:
        output = str(congrue.optimize(text, time_limit=3600))
    finally:
        sys.setprofile(None)
    return next(counter), output


@pytest.mark.parametrize("fill", [joined, written])
@pytest.mark.parametrize("dialect", ["stablehlo", "tensor"])
def test_many_slices_of_many_parts_take_linear_work(dialect, fill):
    assert congrue.optimize(program(dialect, fill, 5), check=True).verdict
    (few, _), (many, output) = (calls_to_optimize(program(dialect, fill, count)) for count in (100, 300))
    assert many < 3.6 * few
    assert not any(word in output for word in ("concat", "insert", "update"))


def test_long_slices_of_a_concatenation_are_spelled_out_only_for_few_users():
    output = str(congrue.optimize(program("stablehlo", joined, 300, lambda n: (0, 3 * n + 3))))
    assert output.count("%arg") < 300 * 300 // 10
    text = program("stablehlo", joined, 300, lambda n: (0, 600))
    assert "slice" not in str(congrue.optimize(text))


def test_the_time_limit_stops_the_rules_that_run_while_encoding(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    result = congrue.optimize(program("stablehlo", joined, 200, lambda n: (3 * n, 3)), time_limit=300)
    monkeypatch.undo()
    assert result.report.limits == ["time"]
    assert 0 < str(result).count("stablehlo.slice") < 200
    assert result.check()


def test_a_search_skips_exactly_the_writes_beside_the_read():
    draw, boxes = random.Random(0), {}
    writes = Writes("arith.subi", 0, boxes.get)
    chain = [leaf(I32)]
    for n in range(200):
        chain.append(term("arith.subi", chain[-1], chain[0]))
        start = n + draw.randrange(-9, 9)
        if draw.random() < 0.98:
            boxes[chain[-1]] = ((start, start + draw.randrange(3)), (n % 2, n % 2))
    for _ in range(2000):
        top, at, column = draw.randrange(len(chain)), draw.randrange(200), draw.randrange(2)
        last = chain[top]
        while last in boxes and not (boxes[last][0][0] <= at <= boxes[last][0][1] and boxes[last][1][0] == column):
            last = last.args[0]
        assert writes.skip(chain[top], ((at, at), (column, column))) is last
