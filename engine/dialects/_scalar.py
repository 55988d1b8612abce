"""What `arith`, `math` and `index` share: ops that work alike on scalars, vectors and tensors."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.dialects._flags import define
from congrue.engine.ir.types import I1, Type
from congrue.engine.ops import Attrs, IllTyped, OpDef, Sample, require

if TYPE_CHECKING:
    from random import Random

INT, INDEX, FLOAT = frozenset({"int"}), frozenset({"index"}), frozenset({"float"})
INTEGERS = INT | INDEX

_ATTEMPTS = 30


def require_numbers(type: Type, kinds: frozenset[str], scalar_only: bool = False) -> None:
    require(type.element.kind in kinds, f"{type} has the wrong kind of element")
    require(type.is_float or type.is_signless, f"{type} is not signless")
    require(not type.is_shaped or (type.kind != "memref" and not scalar_only), f"{type} is the wrong kind of container")


def sample_type(random: Random, wanted: Type | None, kinds: frozenset[str], scalar_only: bool = False) -> Type | None:
    if wanted is None and scalar_only:
        return sampling.element(random, kinds)
    return sampling.scalar_or_tensor(random, wanted, kinds)


def define_uniform(name: str, arity: int, kinds: frozenset[str], *classes: str, **description: Any) -> OpDef:
    """An op whose operands and result have one type."""
    scalar_only = name.startswith("index.")

    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        require(all(each is operands[0] for each in operands), "the operands differ in type")
        require_numbers(operands[0], kinds, scalar_only)
        return operands[0]

    def sample(random: Random, wanted: Type | None) -> Sample | None:
        type = sample_type(random, wanted, kinds, scalar_only)
        return Sample({}, [type] * arity, type) if type else None

    return define(
        name, arity, takes=kinds, infer=infer, sample=sample, classes=("elementwise", *classes), **description
    )


def define_test(name: str, arity: int, kinds: frozenset[str], **description: Any) -> OpDef:
    """An op that gives a boolean per element."""
    scalar_only = name.startswith("index.")

    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        require(all(each is operands[0] for each in operands), "the operands differ in type")
        require_numbers(operands[0], kinds, scalar_only)
        return operands[0].with_element(I1)

    def sample(random: Random, wanted: Type | None) -> Sample | None:
        if wanted is not None and not wanted.is_bool:
            return None
        type = wanted.with_element(sampling.element(random, kinds)) if wanted else None
        type = sample_type(random, type, kinds, scalar_only)
        return Sample({}, [type] * arity, type.with_element(I1)) if type else None

    return define(
        name, arity, takes=kinds, gives=INT, infer=infer, sample=sample, classes=("elementwise",), **description
    )


def define_cast(
    name: str, takes: frozenset[str], gives: frozenset[str], fits: Callable[[Type, Type], bool], **description: Any
) -> OpDef:
    """An op that changes the element type. `fits` is asked about the two element types."""
    scalar_only = name.startswith("index.")

    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        assert wanted is not None
        require_numbers(operands[0], takes, scalar_only)
        require_numbers(wanted, gives, scalar_only)
        require(operands[0].with_element(wanted.element) is wanted, "a cast keeps the shape")
        require(fits(operands[0].element, wanted.element), f"{name} cannot go from {operands[0]} to {wanted}")
        return wanted

    def sample(random: Random, wanted: Type | None) -> Sample | None:
        for _ in range(_ATTEMPTS):
            if result := sample_type(random, wanted, gives, scalar_only):
                source = result.with_element(sampling.element(random, takes))
                try:
                    return Sample({}, [source], infer({}, [source], result))
                except IllTyped:
                    continue
        return None

    description.update(takes=takes, gives=gives, infer=infer, sample=sample, classes=("elementwise",))
    return define(name, 1, explicit_type=True, **description)
