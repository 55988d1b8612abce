"""Left sides for the verifier that the sampler of `linalg.generic` does not draw."""

from congrue.engine.dialects.linalg.bodies import BodyBuilder
from congrue.engine.heads import Body
from congrue.engine.ir import affine, types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import I1, I8, INDEX
from congrue.engine.language.helpers import helper
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.terms import Term, constant, leaf, term


@helper
def some_lookup() -> Term:
    """A generic that extracts from a matrix by its counters, some of them behind a test for a size of 1."""
    random = EXAMPLE_RANDOM.get()
    x = leaf(types.tensor([random.choice((None, None, 1, 2)) for _ in range(2)], I8))
    sizes = [term("tensor.dim", x, constant(INDEX, axis)) for axis in range(2)]
    order = random.sample(range(2), 2)
    extents = [sizes[axis] if random.random() < 0.8 else random.choice([*sizes, leaf(INDEX)]) for axis in order]
    body = BodyBuilder([I8, x.type, INDEX, INDEX])
    _, matrix, *lengths = body.arguments
    zero, one = (body.emit("arith.constant", [], INDEX, value=Constant.of(INDEX, n).text) for n in (0, 1))
    indices = []
    for axis in range(2):
        counter = body.emit("linalg.index", [], INDEX, dim=f"{order.index(axis)} : i64")
        is_unequal = random.random() < 0.3
        length = lengths[axis if random.random() < 0.8 else 1 - axis]
        test = body.emit("arith.cmpi", [length, one], I1, predicate=f"{int(is_unequal)} : i64")
        chosen = body.emit("arith.select", [test, *((counter, zero) if is_unequal else (zero, counter))], INDEX)
        indices.append(random.choice((chosen, chosen, counter, zero)))
    block = body.finish(body.emit("tensor.extract", [matrix, *indices], I8)).block
    init = term("tensor.empty", *extents, type=types.tensor([None, None], I8))
    maps, kinds = [affine.identity(2)], ["parallel"] * 2
    return term("linalg.generic", init, x, *sizes, body=Body(block, 3), indexing_maps=maps, iterator_types=kinds)
