"""Left sides for the verifier: short chains of `linalg` products."""

from collections.abc import Sequence
from random import Random
from typing import Any

from congrue.engine.analysis.uses import note_uses
from congrue.engine.einsum.factors import NAMED
from congrue.engine.ir import affine
from congrue.engine.ir.types import parse_type, tensor
from congrue.engine.language.helpers import helper
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.terms import Term, constant, leaf, postorder, term
from congrue.rules.algebra.drawing import SIZES

_LINES = {**NAMED, "linalg.batch_reduce_matmul": "bmk bkn mn", "linalg.contract": "km nk mn"}


@helper
def some_chain(name: str, is_shared: bool) -> Term:
    """Products of products, some transposed, and some added to what is not zero."""
    random = EXAMPLE_RANDOM.get(Random(0))
    element = parse_type(random.choice(("i32", "i8", "f64", "f32", "bf16")))

    def product(name: str, shape: Sequence[int], depth: int) -> Term:
        *operands, result = _LINES[name].split(" ")
        sizes = {letter: random.choice(SIZES) for letter in "bmnk"} | dict(zip(result, shape))
        init = leaf(tensor([sizes[letter] for letter in result], element))
        init = (
            term("linalg.fill", constant(element, random.choice((0,) * 7 + (1,))), init)
            if random.random() < 0.9
            else init
        )
        maps = [affine.projection(3, map("mnk".index, each)) for each in (*operands, result) if "b" not in each]
        attrs: dict[str, Any] = {"indexing_maps": maps} if name == "linalg.contract" else {}
        return term(name, *[operand([sizes[letter] for letter in each], depth - 1) for each in operands], init, **attrs)

    def operand(shape: Sequence[int], depth: int) -> Term:
        if len(shape) > 1 and random.random() < 0.25:
            order = random.sample(range(len(shape)), len(shape))
            source = operand([shape[order.index(at)] for at in range(len(shape))], depth)
            return term("linalg.transpose", source, leaf(tensor(shape, element)), permutation=order)
        if not depth or random.random() < 0.3:
            return leaf(tensor(shape, element))
        names = [name for name, line in _LINES.items() if len(line.split(" ")[2]) == len(shape)]
        return product(random.choice(names), shape, depth)

    root = product(name, (), random.choice((2, 3, 4)))
    note_uses(postorder([root]), [root, *root.args[:2] * is_shared])
    return root
