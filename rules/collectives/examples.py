"""Left sides for the verifier, for rules whose guards look further into a term than their patterns do.

Each is drawn from a seed, and many narrowly miss the guard, so that a guard that is too generous is refuted.
"""

from random import Random
from typing import Any

from congrue.engine.communication.groups import PARTITIONS, GridGroups, TableGroups
from congrue.engine.dialects.linalg.loops import Nest
from congrue.engine.dialects.linalg.structured import generic_attrs
from congrue.engine.ir import affine
from congrue.engine.ir.types import Type
from congrue.engine.language.helpers import helper
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import IllTyped, lookup, require
from congrue.engine.terms import Term, constant, leaf, term
from congrue.rules.collectives.laws import groups_of, reducer, scheme_of

_ATTEMPTS = 20


def _sampled(name: str, random: Random, wanted: Type | None = None) -> Term:
    op = lookup(name)
    assert op and op.sample
    for _ in range(_ATTEMPTS):
        try:
            if sample := op.sample(random, wanted):
                return term(name, *map(leaf, sample.operands), type=sample.result, **sample.attrs)
        except IllTyped:
            continue
    raise IllTyped(f"no sample of {name}")


@helper
def after_agreeing(name: str, seed: int) -> Term:
    """This collective of a constant, of an all-reduce, all-gather or broadcast, or of arithmetic on one."""
    random, dialect = Random(seed), name.partition(".")[0]
    outer = _sampled(name, random)
    type = outer.args[0].type
    agreeing = ("all_reduce", "all_reduce", "all_gather", *(["broadcast"] if dialect == "shard" else []))
    x = _sampled(f"{dialect}.{random.choice(agreeing)}", random, type)
    add = "stablehlo.add" if dialect == "stablehlo" else "arith.addf" if type.is_float else "arith.addi"
    if type.is_static and random.random() < 0.6:
        number = constant(type, random.randint(1, 3), outer.head.op.constant_op)
        x = random.choice((number, term(add, x, number), term(add, x, leaf(type))))
    return Term(outer.head, (x,))


@helper
def with_two_operands(name: str, seed: int) -> Term:
    single = _sampled(name, Random(seed))
    return term(name, *single.args, leaf(single.args[0].type), **single.attrs)


@helper
def regathered(sliced: Term) -> Term:
    attrs = sliced.attrs
    return term("shard.all_gather", sliced, gather_axis=attrs["slice_axis"], **groups_of(sliced).attrs())


@helper
def reduced_again(name: str, local: str, seed: int) -> Term:
    """A local reduction of this collective along one dimension, mostly of the same kind and from a constant."""
    random = Random(seed)
    made = _sampled(name, random)
    type, kind = made.type, reducer(made)
    require(type.is_static and type.shape and kind)
    rank = len(type.shape)
    cut = random.randrange(rank)
    kept = [each for each in range(rank) if each != cut]
    start = random.choice((MONOIDS[kind or ""].neutral(type), 1))
    if local == "stablehlo.reduce":
        seeded = constant(type.with_shape(()), start, "stablehlo.constant")
        return term(local, made, seeded, dimensions=[cut], body=made.attrs[scheme_of(made).reducer])
    init = constant(type.with_shape([type.shape[each] for each in kept]), start)
    if local == "linalg.reduce":
        return term(local, made, init, dimensions=[cut], body=kind)
    nest = Nest((affine.identity(rank), affine.projection(rank, kept)), 1, frozenset({cut}))
    return term(local, made, init, body=kind, **generic_attrs(nest))


def _place_on_grid(groups: GridGroups, random: Random) -> Term:
    place: Any = None
    for axis in random.sample(groups.axes, len(groups.axes)):
        index = term("shard.process_multi_index", grid=groups.grid, axes=[axis])
        size = constant(index.type, groups.grid.shape[axis] or 1)
        place = term("arith.addi", term("arith.muli", place, size), index) if place else index
    return place if place and random.random() < 0.9 else term("shard.process_linear_index", grid=groups.grid)


def _place_in_table(groups: TableGroups, random: Random) -> Term:
    likely = groups.mode == PARTITIONS or groups.listed.layout.replicas == 1
    number = term("stablehlo.partition_id" if likely == (random.random() < 0.9) else "stablehlo.replica_id")
    row = sorted(groups.table[0])
    stride = row[1] - row[0] if len(row) > 1 else 1
    step, size, last = (constant(number.type, each, "stablehlo.constant") for each in (stride, len(row), len(row) - 1))
    place = term("stablehlo.remainder", term("stablehlo.divide", number, step), size)
    return place if random.random() < 0.7 else term("stablehlo.subtract", last, place)


@helper
def own_piece_example(name: str, seed: int) -> Term:
    """A slice of this collective at an offset that follows from the device's number."""
    random = Random(seed)
    made = _sampled(name, random)
    groups, scheme = groups_of(made), scheme_of(made)
    count, sizes = groups.size or 0, list(made.type.shape)
    require(count > 1 and sizes and made.type.is_static)
    cut = made.attrs[scheme.concat] if scheme.concat and random.random() < 0.9 else random.randrange(len(sizes))
    if not scheme.concat:
        sizes[cut] *= count
        made = term(name, leaf(made.args[0].type.with_shape(sizes)), type=made.type.with_shape(sizes), **made.attrs)
    sizes[cut] //= count
    if isinstance(groups, GridGroups):
        place = _place_on_grid(groups, random)
        start = term("arith.muli", place, constant(place.type, sizes[cut]))
        offsets = [None if each == cut else 0 for each in range(len(sizes))]
        strides = [1] * len(sizes)
        return term(
            "tensor.extract_slice", made, start, static_offsets=offsets, static_sizes=sizes, static_strides=strides
        )
    assert isinstance(groups, TableGroups)
    place = _place_in_table(groups, random)
    zero, size = (constant(place.type, each, "stablehlo.constant") for each in (0, sizes[cut]))
    starts = [term("stablehlo.multiply", place, size) if each == cut else zero for each in range(len(sizes))]
    return term("stablehlo.dynamic_slice", made, *starts, slice_sizes=sizes)
