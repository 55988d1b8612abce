"""A collective, whatever its dialect: within each group it may reduce, then split, then concatenate.

A dialect says which of its attributes play these parts. Types, costs, samples, the simulator and the rules all
follow from that one description.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from congrue.engine.communication.groups import Groups
from congrue.engine.heads import Head
from congrue.engine.ir.types import Shape, Type
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import Attrs, Work, elements, require, size_in_bytes, traffic
from congrue.engine.ops.axes import AxisMap, working_along

if TYPE_CHECKING:
    from random import Random


# What costs assume for a group whose size is not known.
ASSUMED_GROUP = 8


class Scheme(NamedTuple):
    """How to read one op as a collective. `reducer`, `split` and `concat` name its attributes, if it has them."""

    groups: Callable[[Attrs], Groups]
    reducer: str = ""
    split: str = ""
    concat: str = ""
    rooted: bool = False  # one device of each group is the only sender, or the only receiver

    @property
    def dimensions(self) -> list[str]:
        return [name for name in (self.split, self.concat) if name]

    def shape(self, attrs: Attrs, operand: Shape) -> Shape:
        """The result's shape; a size that depends on an unknown number of devices is None."""
        shape, size = list(operand), self.groups(attrs).size
        require(all(0 <= attrs[name] < len(shape) for name in self.dimensions), "no such dimension")
        if self.split:
            whole = shape[attrs[self.split]]
            require(whole is None or size is None or whole % size == 0, "the group's size must divide the dimension")
            if self.concat and attrs[self.concat] == attrs[self.split]:
                return operand
            shape[attrs[self.split]] = None if whole is None or size is None else whole // size
        if self.concat:
            part = shape[attrs[self.concat]]
            shape[attrs[self.concat]] = None if part is None or size is None else part * size
        return tuple(shape)

    def operand_shape(self, attrs: Attrs, result: Shape) -> Shape:
        return self._replace(split=self.concat, concat=self.split).shape(attrs, result)

    def axes(self, head: Head) -> AxisMap | None:
        """Only the dimensions that are split or joined are needed whole. Any operand after the first names a root."""
        rank = len(head.type.shape)
        return working_along(head.attrs, self.dimensions, [rank], rank) if len(head.types) == 1 else None

    def work(self, head: Head) -> Work:
        """Bytes sent as a ring sends them."""
        size = self.groups(head.attrs).size or ASSUMED_GROUP
        tensors = head.operand_types[: len(head.types)]
        share = (size - 1) / size
        whole = max(size_in_bytes(head.type), sum(map(size_in_bytes, tensors)))
        is_local = self.split and not (self.reducer or self.concat or self.rooted)
        trips = 0 if is_local else 2 if self.reducer and not (self.split or self.rooted) else 1
        flops = share * sum(map(elements, tensors)) if self.reducer else 0
        return Work(flops, traffic(head), trips * share * whole)


SCHEMES: dict[str, Scheme] = {}


def simulated(name: str, module: str = "collectives") -> Callable[..., Any]:
    """A meaning from the simulator, which needs NumPy and so is loaded when the op first runs."""
    return lambda *arguments: getattr(import_module(f"congrue.engine.semantics.{module}"), name)(*arguments)


def sends_everything(head: Head) -> Work:
    return Work(0, traffic(head), size_in_bytes(head.type))


def combiner(name: Any, type: Type) -> str | None:
    """The `arith` op that combines elements as this monoid op or `shard` reduction does; None if there is none.

    `shard` does not say how its minimum and maximum read a signless integer. They are taken as signed.
    """
    if not isinstance(name, str) or not (type.is_integer or type.is_float):
        return None
    monoid = MONOIDS.get(name)
    if monoid and name.startswith("arith."):
        return name
    kind = monoid.kind if monoid else name.removeprefix("bitwise_")
    if type.is_float:
        return _FLOAT_COMBINERS.get(kind)
    if name.startswith("stablehlo.") and type.is_bool:
        kind = {"sum": "or", "max": "or", "product": "and", "min": "and"}.get(kind, kind)
    unsigned = type.is_unsigned or (monoid is not None and monoid.signedness == "unsigned")
    return f"arith.{kind}{'ui' if unsigned else 'si'}" if kind in ("min", "max") else _INTEGER_COMBINERS.get(kind)


_FLOAT_COMBINERS = {"sum": "arith.addf", "product": "arith.mulf", "min": "arith.minimumf", "max": "arith.maximumf"}
_INTEGER_COMBINERS = {
    "sum": "arith.addi",
    "product": "arith.muli",
    "and": "arith.andi",
    "or": "arith.ori",
    "xor": "arith.xori",
}


def habitual[Choice](random: Random, topic: Any, draw: Callable[[], Choice], loyalty: float) -> Choice:
    """Mostly what was drawn last on this topic: rules are about collectives that agree, and chance makes few."""
    last = vars(random).setdefault("habits", {})  # the verifier clears them for each instance
    if topic not in last or random.random() > loyalty:
        last[topic] = draw()
    return last[topic]


def sample_axes(random: Random, rank: int) -> tuple[int, ...]:
    count = min(rank, random.choice((0, 1, 1, 1, 1, 2, 2, 3)))
    return habitual(random, ("axes", rank), lambda: tuple(random.sample(range(rank), count)), 0.4)


def sample_types(
    random: Random, scheme: Scheme, attrs: dict[str, Any], result: Type, is_free: bool
) -> tuple[Type, Type]:
    """Adds the dimensions to `attrs`, and gives the operand's and the result's type. A free result may grow."""
    shape = list(result.shape)
    for name in scheme.dimensions:
        attrs[name] = habitual(random, ("dimension", len(shape)), lambda: random.randrange(len(shape)), 0.5)
    if scheme.concat and is_free and shape[attrs[scheme.concat]] is not None:
        shape[attrs[scheme.concat]] = random.choice((1, 1, 2)) * (scheme.groups(attrs).size or 1)
    operand = scheme.operand_shape(attrs, tuple(shape))
    require(math.prod(size or 1 for size in operand) <= 512)
    return result.with_shape(operand), result.with_shape(shape)
