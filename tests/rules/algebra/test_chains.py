"""Matrix chains reach the optimum of the textbook's dynamic programme."""

import re
from functools import cache, reduce
from itertools import pairwise
from random import Random

import numpy as np
import pytest

import congrue
from support import shared_files


def optimum(sizes):
    @cache
    def least(i, j):
        return min((least(i, k) + least(k, j) + sizes[i] * sizes[k] * sizes[j] for k in range(i + 1, j)), default=0)

    return least(0, len(sizes) - 1)


class Writer:
    """A chain in any bracketing, in which a product may be spelled as the transpose of its mirror image."""

    def __init__(self, dialect, element, sizes, random, turns=0.0):
        self.dialect, self.element, self.sizes, self.random, self.turns = dialect, element, sizes, random, turns
        self.lines, self.arguments = [], []

    def type(self, value):
        return f"tensor<{value[1]}x{value[2]}x{self.element}>"

    def emit(self, text, rows, columns):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}", rows, columns

    def empty(self, rows, columns):
        return self.emit(f"tensor.empty() : {self.type(('', rows, columns))}", rows, columns)

    def transposed(self, x):
        old, new = self.type(x), self.type(("", x[2], x[1]))
        if self.dialect == "stablehlo":
            return self.emit(f"stablehlo.transpose {x[0]}, dims = [1, 0] : ({old}) -> {new}", x[2], x[1])
        init = self.empty(x[2], x[1])[0]
        return self.emit(f"linalg.transpose ins({x[0]} : {old}) outs({init} : {new}) permutation = [1, 0]", x[2], x[1])

    def product(self, a, b):
        types, type = f"{self.type(a)}, {self.type(b)}", self.type(("", a[1], b[2]))
        if self.dialect == "stablehlo":
            text = f"stablehlo.dot_general {a[0]}, {b[0]}, contracting_dims = [1] x [0] : ({types}) -> {type}"
            return self.emit(text, a[1], b[2])
        init = self.empty(a[1], b[2])[0]
        init = self.emit(f"linalg.fill ins(%zero : {self.element}) outs({init} : {type}) -> {type}", 0, 0)[0]
        return self.emit(f"linalg.matmul ins({a[0]}, {b[0]} : {types}) outs({init} : {type}) -> {type}", a[1], b[2])

    def chain(self, i, j):
        if j == i + 1:
            value = f"%m{i}", self.sizes[i], self.sizes[j]
            self.arguments.append(f"%m{i}: {self.type(value)}")
            return value
        k = self.random.choice((j - 1, self.random.randrange(i + 1, j)))
        a, b = self.chain(i, k), self.chain(k, j)
        if self.random.random() < self.turns:
            return self.transposed(self.product(self.transposed(b), self.transposed(a)))
        return self.product(a, b)

    def text(self):
        result = self.chain(0, len(self.sizes) - 1)
        zero = f"%zero = arith.constant {'0.0' if self.element == 'f32' else 0} : {self.element}"
        body = "\n".join([zero, *self.lines, f"return {result[0]} : {self.type(result)}"])
        return f"func.func @chain({', '.join(self.arguments)}) -> {self.type(result)} {{\n{body}\n}}"


@pytest.mark.parametrize("dialect", ["linalg", "stablehlo"])
@pytest.mark.parametrize(("length", "turns"), [(3, 0), (5, 0.5), (7, 0), (8, 0.3), (20, 0.3), (80, 0), (80, 0.2)])
def test_a_chain_reaches_its_optimum(dialect, length, turns):
    random = Random(length)
    sizes = [random.randint(5, 100) for _ in range(length + 1)]
    element = "f32" if turns else "i32"
    result = congrue.optimize(Writer(dialect, element, sizes, random, turns).text(), allow="reassoc" if turns else ())
    assert result.after.work.flops == 2 * optimum(sizes)
    assert not result.report.limits


@pytest.mark.parametrize("dialect", ["linalg", "stablehlo"])
@pytest.mark.parametrize("sizes", [(9, 1, 8, 7, 2), (6, 2, 7, 5, 1, 6, 7, 2, 8, 5, 3)])
def test_a_reordered_chain_gives_the_same_integers(dialect, sizes):
    text = Writer(dialect, "i32", sizes, Random(1), 0.3).text()
    result = congrue.optimize(text)
    assert result.after.work.flops < result.before.work.flops
    arguments = [np.random.default_rng(0).integers(-(2**31), 2**31, shape, np.int32) for shape in pairwise(sizes)]
    (run,) = congrue.run(result.text, "chain", arguments)
    assert np.array_equal(run.results[0], reduce(np.matmul, arguments))


@pytest.mark.parametrize("dialect", ["linalg", "stablehlo"])
def test_floats_keep_their_order_without_permission(dialect):
    result = congrue.optimize(Writer(dialect, "f32", [50, 2, 60, 3, 70, 2], Random(3)).text())
    assert result.after.work.flops == result.before.work.flops
    (suggestion,) = result.suggest()
    assert suggestion.allow == ("reassoc",)
    assert suggestion.granted.work.flops == 2 * optimum([50, 2, 60, 3, 70, 2])


@pytest.mark.parametrize("path", shared_files("corpus/chains/*.mlir"))
def test_the_shared_chains_reach_their_stated_optimum(path):
    text = path.read_text()
    assert congrue.optimize(text).after.work.flops == 2 * int(re.findall(r"\d+", text.partition("\n")[0])[1])
