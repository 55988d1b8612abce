"""TOSA's control flow and variables."""

from functools import partial

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.tosa import common
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ops import Effect


def _if(m: sem.Machine, head: Head, condition: sem.Array, *inputs: sem.Array) -> sem.Datum:
    return m.branch(common.scalar(m, condition), *(partial(m.call, region, inputs) for region in m.regions))


def _while(m: sem.Machine, head: Head, *initial: sem.Array) -> list[sem.Datum]:
    condition, body = m.regions

    def is_going(carried: list[sem.Datum]) -> sem.Array:
        return m.defined(common.scalar(m, m.call(condition, carried)[0]), "a branch condition")

    def step(carried: list[sem.Datum]) -> list[sem.Datum]:
        following = m.call(body, carried)
        return [is_going(following), *following]

    return m.repeat(is_going(list(initial)), step, list(initial))


define_fixed("tosa.yield", 0, Effect.WRITES, variadic=True)
define_fixed("tosa.cond_if", 1, Effect.NESTED, variadic=True, meaning=_if)
define_fixed("tosa.while_loop", 0, Effect.WRITES, variadic=True, meaning=_while)


def _read(m: sem.Machine, head: Head) -> sem.Array:
    return m.defined(m.load(sem.global_buffer(m, head.attrs["name"])), "the contents of a variable")


def _write(m: sem.Machine, head: Head, x: sem.Array) -> list[sem.Array]:
    variable = sem.global_buffer(m, head.attrs["name"])
    common.need_sizes(m, x.shape == variable.shape)
    m.store(variable, x)
    return []


common.define("variable_read", 0, _read, Effect.READS, attributes={"name": attributes.STRING})
common.define("variable_write", 1, _write, Effect.WRITES, attributes={"name": attributes.STRING})
