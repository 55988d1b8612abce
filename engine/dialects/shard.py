"""The collectives of the `shard` dialect, once called `mesh`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.communication import collectives
from congrue.engine.communication.collectives import SCHEMES, Scheme, habitual, simulated
from congrue.engine.communication.groups import GridGroups
from congrue.engine.communication.meshes import Grid, find_grid
from congrue.engine.ir import attributes, types
from congrue.engine.ir.attributes import DYNAMIC, SYMBOL, UNIT, Attribute
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import Attrs, Effect, Sample, Work, define, require

if TYPE_CHECKING:
    from random import Random

REDUCTIONS = ("sum", "max", "min", "product", "average", "bitwise_and", "bitwise_or", "bitwise_xor", "generic")

GRID = Attribute(
    lambda text: Grid(SYMBOL.read(text)),
    lambda grid: SYMBOL.write(grid.name),
    resolve=lambda grid, module: find_grid(grid.name, module),
)
AXES = attributes.array("i16").optional(())
DIMENSION = attributes.integer("index")
# Its choices are left to the sampler, which makes neighbouring collectives agree.
REDUCTION = replace(attributes.named("#shard<partial {}>", *REDUCTIONS), default="sum", choices=())

_SAMPLED_GRIDS = ((2, 2), (2, 2), (2, 1, 2), (2, 1, 2), (2, 3), (3,), (1, 2), (2, 2, 2), (2, None))


def groups(attrs: Attrs) -> GridGroups:
    return GridGroups(attrs["grid"], attrs["grid_axes"])


def _infer(scheme: Scheme, attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source, *root = operands
    require(groups(attrs).is_valid, "the axes must be distinct axes of the grid")
    require(source.kind == "tensor" and source.is_ranked, "expected a ranked tensor")
    require("other" not in (source.element.kind, (wanted or source).element.kind), "expected numbers")
    require(attrs.get("reduction", "sum") in REDUCTIONS, "unknown reduction")
    if scheme.reducer:
        kind = "sum" if attrs["reduction"] == "average" else attrs["reduction"]
        require(source.is_integer or source.is_float, "expected real numbers")
        require(collectives.combiner(kind, wanted or source), "this reduction has no meaning on these elements")
    if "shift_axis" in attrs:
        require(source.shape and attrs["shift_axis"] in attrs["grid_axes"], "nothing to shift, or no such axis")
    if scheme.rooted:
        sizes = [attrs["grid"].shape[axis] for axis in attrs["grid_axes"]]
        require(len(attrs["root"]) == len(sizes) and root == [INDEX] * attrs["root"].count(DYNAMIC), "wrong root")
        require(
            all(at == DYNAMIC or 0 <= at < (size or at + 1) for at, size in zip(attrs["root"], sizes)), "wrong root"
        )
    shape = scheme.shape(attrs, source.shape)
    if wanted is None:
        return source.with_shape(shape)
    require(wanted.kind == "tensor" and wanted.rank == len(shape), "the rank must stay")
    require(all(size in (None, expected) for size, expected in zip(wanted.shape, shape)), f"expected the shape {shape}")
    require(scheme.reducer or wanted.element is source.element, "only a reduction converts")
    return wanted


def _sample_grid(random: Random) -> Grid:
    shape = habitual(random, "grid", lambda: random.choice(_SAMPLED_GRIDS), 0.9)
    return Grid("grid_" + "x".join(str(size or "n") for size in shape), shape)


def _sample(name: str, scheme: Scheme, random: Random, wanted: Type | None) -> Sample | None:
    result = sampling.tensor(random, wanted, ("int", "float"), dynamic=True, least_rank=bool(scheme.dimensions))
    if result is None:
        return None
    grid = _sample_grid(random)
    axes = collectives.sample_axes(random, len(grid.shape))
    attrs: dict[str, Any] = {"grid": grid, "grid_axes": axes}
    if scheme.rooted:
        attrs["root"] = [random.randrange(grid.shape[axis] or 1) for axis in axes]
    if name == "shift":
        attrs.update(shift_axis=random.choice(axes or (0,)), offset=random.choice((-2, -1, 0, 0, 1, 2, 3)))
    operand, result = collectives.sample_types(random, scheme, attrs, result, wanted is None)
    if scheme.reducer:
        kinds = REDUCTIONS[: 5 if result.is_float else 8]
        attrs["reduction"] = habitual(random, kinds, lambda: random.choice(("sum", *kinds)), 0.8)
        if random.random() < 0.1:
            operand = operand.with_element(sampling.element(random, [result.element.kind]))
    return Sample(attrs, [operand], result)


def _collective(name: str, scheme: Scheme, *classes: str, **own: Attribute) -> None:
    SCHEMES[f"shard.{name}"] = scheme
    own |= dict.fromkeys(scheme.dimensions, DIMENSION)
    if scheme.reducer:
        own["reduction"] = REDUCTION
    if scheme.rooted:
        own["root"] = attributes.array()
    define(
        f"shard.{name}",
        1,
        variadic=scheme.rooted,
        attributes={"grid": GRID, "grid_axes": AXES, **own},
        effect=Effect.PINNED,
        classes=("collective", *classes),
        infer=partial(_infer, scheme),
        axes=scheme.axes,
        work=collectives.sends_everything if name == "shift" else scheme.work,
        sample=partial(_sample, name, scheme),
        meaning=simulated("shard_shift" if name == "shift" else "shard_collective"),
    )


_collective("all_reduce", Scheme(groups, reducer="reduction"))
_collective("all_gather", Scheme(groups, concat="gather_axis"))
_collective("all_slice", Scheme(groups, split="slice_axis"))
_collective("all_to_all", Scheme(groups, split="split_axis", concat="concat_axis"))
_collective("reduce_scatter", Scheme(groups, reducer="reduction", split="scatter_axis"))
_collective("broadcast", Scheme(groups, rooted=True))
_collective("reduce", Scheme(groups, reducer="reduction", rooted=True))
_collective("gather", Scheme(groups, concat="gather_axis", rooted=True))
_collective("scatter", Scheme(groups, split="scatter_axis", rooted=True))
_collective("shift", Scheme(groups), shift_axis=DIMENSION, offset=attributes.integer(), rotate=UNIT)


def _one_per_axis(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(GridGroups(attrs["grid"], attrs["axes"]).is_valid, "the axes must be distinct axes of the grid")
    return types.results([INDEX] * len(attrs["axes"] or attrs["grid"].shape))


def _sample_query(random: Random, wanted: Type | None) -> Sample:
    grid = _sample_grid(random)
    return Sample({"grid": grid, "axes": [random.randrange(len(grid.shape))]}, [], INDEX)


for _name in ("process_multi_index", "grid_shape"):
    define(
        f"shard.{_name}",
        attributes={"grid": GRID, "axes": AXES},
        effect=Effect.PINNED,
        infer=_one_per_axis,
        work=lambda _: Work(1),
        sample=_sample_query,
        meaning=simulated("shard_query"),
    )
define(
    "shard.process_linear_index",
    attributes={"grid": GRID},
    effect=Effect.PINNED,
    infer=lambda *_: INDEX,
    work=lambda _: Work(1),
    sample=lambda random, _: Sample({"grid": _sample_grid(random)}, [], INDEX),
    meaning=simulated("shard_query"),
)
