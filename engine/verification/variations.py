"""Variants of a left side: at other types, at other sizes, and with other attributes.

Each is typed by its ops' own `infer`, which also decides what a rule may match. So these reach every kind of input that
a rule can meet, whatever the samplers favour and whatever an `example` fixes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from random import Random
from typing import Any

import numpy as np

from congrue.engine.generation.constants import draw_constant
from congrue.engine.generation.op_samples import MISFIT
from congrue.engine.generation.term_factory import TermFactory
from congrue.engine.heads import Body, Decoder, Head, build_op, constant_head, make_head
from congrue.engine.ir import types
from congrue.engine.ir.attributes import REQUIRED, Attribute, Struct
from congrue.engine.ir.constants import LONGEST_DECODED, Constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.scalable import fixed_type
from congrue.engine.ir.types import I1, Type, parse_type
from congrue.engine.ops import Attrs, IllTyped, require
from congrue.engine.terms import Term, postorder

Retype = Callable[[Type], Type]
Variant = dict[Term, Term]  # the new term for each old one


def _rebuild(
    roots: Term | Sequence[Term],
    random: Random,
    retype: Retype = lambda type: type,
    among: Sequence[Term] | None = None,
    attributes: Callable[[Term], Attrs | None] = lambda _: None,
    operands: Callable[[Term], Sequence[Term]] = lambda term: term.args,
) -> Variant:
    """The terms `among` ask for new types; all others keep theirs where they can. Raises one of MISFIT."""
    factory, chosen = TermFactory(random), None if among is None else set(among)
    made: Variant = {}
    for each in postorder([roots] if isinstance(roots, Term) else roots):
        wanted = _each_member(retype, each.type) if chosen is None or each in chosen else each.type
        require(wanted.kind != "vector" or "?" not in wanted.text, "a scalable size has lost its least length")
        if each.key == "leaf":
            made[each] = each if wanted is each.type else factory.leaf(wanted)
        elif each.constant:
            made[each] = factory.term(_constant_at(each.head, wanted, random))
        else:
            args = [made.get(arg, arg) for arg in operands(each)]
            made[each] = factory.term(_head_at(each.head, attributes(each) or {}, [a.type for a in args], wanted), args)
    return made


def _each_member(retype: Retype, type: Type) -> Type:
    return types.results(map(retype, type.members)) if type.kind == "results" else retype(type)


def _constant_at(head: Head, type: Type, random: Random) -> Head:
    old = head.attrs["value"]
    if type is old.type or not (type.is_static or type.kind == "vector"):
        return head
    if old.value is not None and type.is_integer and type.width != old.type.width and random.random() < 0.3:
        value = Constant.of(type, type.width - 1)  # the longest shift
    elif old.value is not None and type.element.kind != "complex":
        value = Constant.of(type, old.value)
    elif not 0 < (type.size or 0) <= LONGEST_DECODED or not old.type.size:
        raise IllTyped(f"a constant of {type} is not drawn")
    elif type.element.kind == "complex":
        with np.errstate(invalid="ignore"):
            value = Constant.of(type, np.resize(old.array(), type.shape).astype(complex) + random.choice((0, 1j)))
    elif type.is_integer and not old.type.is_integer:
        value = draw_constant(type, random, splat=False)
    else:
        value = Constant.of(type, np.resize(old.array().real, type.shape))
    return constant_head(value, "arith.constant" if head.op.name == "complex.constant" else head.op.name)


def _head_at(head: Head, changed: Attrs, operand_types: Sequence[Type], wanted: Type) -> Head:
    op = head.op
    attrs = {name: value for name, value in {**head.attrs, **changed}.items() if name not in op.derived}
    elements = {old.element: new.element for old, new in zip(head.operand_types, operand_types)}
    if any(old is not new for old, new in elements.items()):
        attrs = {name: _body_at(value, elements) if type(value) is Body else value for name, value in attrs.items()}
    for body in (each for each in attrs.values() if type(each) is Body and each.captures):
        captured = [each.type for each in body.block.arguments[-body.captures :]]
        require(captured == list(operand_types[-body.captures :]), "a captured value has changed its type")
    with suppress(*MISFIT):
        return make_head(op, attrs, operand_types, wanted)
    return make_head(op, attrs, operand_types, head.type if op.explicit_type else None)


def _body_at(body: Body, elements: Mapping[Type, Type]) -> Body:
    def retype(type: Type) -> Type:
        return type.with_element(elements.get(type.element, type.element))

    values = {old: Value(retype(old.type)) for old in body.block.arguments}
    block, decoder = Block(list(values.values()), []), Decoder()
    *steps, end = body.block.ops
    for op in steps:
        head, args = decoder.head(op), [values[each] for each in op.operands]
        if head is None:
            raise IllTyped(f"{op.name} is not described")
        wanted = _each_member(retype, head.type)
        if head.constant:
            head = _constant_at(head, wanted, Random(0))
        else:
            head = _head_at(head, {}, [each.type for each in args], wanted)
        block.ops.append(build_op(head, args))
        values.update(zip(op.results, block.ops[-1].results))
    block.ops.append(Op(end.name, [values[each] for each in end.operands]))
    return Body(block, body.captures)


def _types(root: Term) -> list[Type]:
    return list(dict.fromkeys(type for each in postorder([root]) for type in each.head.types))


def _some_terms(root: Term, random: Random) -> list[Term]:
    """One term, or one with all below it, or all that lies below one, or every input, or any."""
    terms = postorder([root])
    chosen = random.choice(terms)
    below = postorder(chosen.args or [chosen])
    inputs, some = [each for each in terms if not each.args], [each for each in terms if random.random() < 0.6]
    return random.choice(([chosen], [*below, chosen], below, inputs, some))


def _replacing(old: Type, new: Type) -> Retype:
    return lambda type: type.with_element(new) if type.element is old else type


def _favourite_element(root: Term, random: Random, like: Type) -> Type:
    """The element type to vary. Booleans and indices are seldom chosen, since most ops need them as they are."""
    present = list(dict.fromkeys(each.element for each in _types(root)))
    weights = [0.1 if each is I1 or each.is_index else 3 if each.is_float == like.is_float else 1 for each in present]
    return random.choices(present, weights)[0]


def at_element(root: Term, random: Random, name: str) -> Variant:
    new = parse_type(name)
    return _rebuild(root, random, _replacing(_favourite_element(root, random, new), new))


def at_mixed_precision(root: Term, random: Random, names: Sequence[str]) -> Variant:
    """One element type on one side of an op, and another on the other."""
    inner, outer = map(parse_type, names)
    present = list(dict.fromkeys(each.element for each in _types(root)))
    if len(present) > 1 and random.random() < 0.5:
        new = dict(zip(random.sample(present, 2), (inner, outer)))
        return _rebuild(root, random, lambda type: type.with_element(new.get(type.element, type.element)))
    root_at = at_element(root, random, outer.text)
    mixed = _rebuild(root_at[root], random, _replacing(outer, inner), _some_terms(root_at[root], random))
    require({inner, outer} <= {each.element for each in _types(mixed[root_at[root]])}, "nothing is mixed")
    return {old: mixed[new] for old, new in root_at.items()}


def with_dynamic_sizes(root: Term, random: Random, everywhere: bool) -> Variant:
    sizes = sorted({size for each in _types(root) for size in each.shape if size is not None})
    require(sizes, "no size is static")
    hidden = set(sizes) if random.random() < 0.3 else {random.choice(sizes)}

    def blur(type: Type) -> Type:
        return type.with_shape(None if n in hidden else n for n in type.shape) if type.kind == "tensor" else type

    return _rebuild(root, random, blur, None if everywhere else _some_terms(root, random))


def unranked(root: Term, random: Random, everywhere: bool) -> Variant:
    def forget(type: Type) -> Type:
        return types.tensor(None, type.element) if type.kind == "tensor" else type

    return _rebuild(root, random, forget, None if everywhere else _some_terms(root, random))


def encoded(root: Term, random: Random, everywhere: bool) -> Variant:
    def encode(type: Type) -> Type:
        is_plain = type.kind == "tensor" and type.is_ranked and not type.encoding
        return parse_type(f'{type.text[:-1]}, "encoding">') if is_plain else type

    return _rebuild(root, random, encode, None if everywhere else _some_terms(root, random))


def in_container(root: Term, random: Random, spelling: str) -> Variant:
    """Every scalar, or every value of one shape, as the container that `spelling` formats."""
    shape = random.choice(_types(root)).shape

    def contain(type: Type) -> Type:
        return parse_type(spelling.format(type.element)) if type.shape == shape and type.kind != "tuple" else type

    return _rebuild(root, random, contain)


def at_vector_length(sides: Sequence[Term], scale: int) -> Variant:
    """The terms on a machine whose scalable vectors are this many times their least length."""
    return _rebuild(sides, Random(0), lambda type: fixed_type(type, scale))


def at_size(root: Term, random: Random, new: int) -> Variant:
    """One size becomes another: wherever it stands, or only along one axis."""
    places = [(axis, size) for each in _types(root) for axis, size in enumerate(each.shape) if size is not None]
    axis, old = random.choice(places)
    along = random.choice((axis, axis, None))

    def resize(sizes: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(new if size == old and along in (at, None) else size for at, size in enumerate(sizes))

    def follow(term: Term) -> Attrs:
        """A list with an entry for each axis may hold the size too."""
        lists = {name: value for name, value in term.attrs.items() if type(value) is tuple and old in value}
        return {name: resize(value) for name, value in lists.items() if random.random() < 0.5}

    return _rebuild(
        root, random, lambda type: type.with_shape(resize(type.shape)) if type.shape else type, None, follow
    )


def at_element_and_size(root: Term, random: Random, option: tuple[str, int]) -> Variant:
    first = at_element(root, random, option[0])
    second = at_size(first[root], random, option[1])
    return {old: second[new] for old, new in first.items()}


def at_rank(root: Term, random: Random, rank: int) -> Variant:
    """Axes of size 1 are put in front. Each attribute is guessed, and its op rejects a bad guess."""
    added = rank - max(len(each.shape) for each in _types(root))
    require(added > 0, "the rank is reached")
    guesses: dict[str, Any] = {}

    def moved(name: str, value: Any) -> Any:
        if type(value) is int:
            return value + added * guesses.setdefault(name, random.getrandbits(1))
        later = tuple(each + added for each in value)
        options = later, later, (*range(added), *later), (0,) * added + value, (1,) * added + value
        return options[guesses.setdefault(name, random.randrange(len(options)))]

    def follow(term: Term) -> Attrs:
        kinds = term.head.op.attributes
        numeric = {name: term.attrs[name] for name in kinds if _is_integers(term.attrs[name])}
        return {name: _as_read(moved(name, value), kinds[name]) for name, value in numeric.items()}

    return _rebuild(
        root, random, lambda type: type.with_shape((1,) * added + type.shape) if type.shape else type, None, follow
    )


def _is_integers(value: Any) -> bool:
    return type(value) is int or (type(value) is tuple and all(type(each) is int for each in value))


def _as_read(value: Any, kind: Attribute) -> Any:
    """The value as it would be read from a program. Raises one of MISFIT or TypeError if none can."""
    return kind.read(kind.write(value))


def with_operands(root: Term, random: Random, count: int) -> Variant:
    """A variadic op gets more of one of its operands, or of inputs like it, until it has this many."""
    chosen = random.choice([each for each in postorder([root]) if each.head.op.variadic and each.args])
    at, factory = random.randrange(len(chosen.args)), TermFactory(random)
    model = chosen.args[at]
    added = [factory.leaf(model.type) if model.key == "leaf" else model for _ in range(count - len(chosen.args))]
    more = (*chosen.args[:at], *added, *chosen.args[at:])
    return _rebuild(root, random, operands=lambda term: more if term is chosen else term.args)


def with_other_attributes(
    root: Term, random: Random, literals: Sequence[int | str], takes_steps: bool
) -> Iterator[Variant]:
    """Each well-typed change of one attribute, to a literal or by a step, shuffled. Equal ones may change too."""
    changes = [
        (each, name, other)
        for each in postorder([root])
        for name, value in each.attrs.items()
        if name in each.head.op.attributes and name not in each.head.op.derived and not each.constant
        for other in _other_values(value, each.head.op.attributes[name], literals)
        if takes_steps or _holds_more(other, value, literals)
    ]
    for chosen, name, other in random.sample(changes, len(changes)):
        twins = [each for each in postorder([root]) if each.attrs.get(name, REQUIRED) == chosen.attrs[name]]
        changed = {each: {name: other} for each in (twins if random.random() < 0.6 else [chosen])}
        with suppress(*MISFIT, TypeError):
            yield _rebuild(root, random, attributes=changed.get)


def _holds_more(new: Any, old: Any, literals: Sequence[int | str]) -> bool:
    def count(value: Any) -> int:
        return sum(map(count, value)) if type(value) is tuple else type(value) is int and value in literals

    return count(new) > count(old)


def _other_values(value: Any, kind: Attribute, literals: Sequence[int | str]) -> list[Any]:
    others = [] if kind.default is REQUIRED else [kind.default]
    for each in () if kind.resolve else kind.choices or (*kind.samples, *_steps(value, literals)):
        with suppress(*MISFIT, TypeError):
            others.append(each if kind.choices else _as_read(each, kind))
    return [each for each in others if each != value]


def _steps(value: Any, literals: Sequence[int | str]) -> Iterator[Any]:
    words, numbers = ([each for each in literals if type(each) is kind] for kind in (str, int))
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield from (value + 1, value - 1, *numbers)
    elif isinstance(value, str):
        yield from words
    elif isinstance(value, Constant) and value.value is not None:
        yield from (Constant.of(value.type, each) for each in (value.value + 1, 0, -1, *numbers))
    elif isinstance(value, Struct):
        yield from (value.replace(**{name: other}) for name in value for other in _steps(value[name], ()))
    elif type(value) is tuple:
        for at, entry in enumerate(value):
            yield from ((*value[:at], other, *value[at + 1 :]) for other in _steps(entry, numbers[:1]))
        for at, (first, second) in enumerate(pairwise(value)):
            yield (*value[:at], second, first, *value[at + 2 :])
        yield from (
            (value[:-1], *((*value, each) for each in (len(value), *numbers[:1]))) if _is_integers(value) else ()
        )
