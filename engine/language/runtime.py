"""What a compiled rule calls while it runs."""

import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from congrue.engine.errors import did_you_mean
from congrue.engine.heads import Head, make_head
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.constants import Constant, to_bits
from congrue.engine.ir.types import Type
from congrue.engine.language.prelude import LONGEST, TooLarge
from congrue.engine.ops import IllTyped, OpDef, lookup, require
from congrue.engine.pruning import pruned
from congrue.engine.terms import RESULT, Term, constant

# A guard that divides by zero, or adds to a dynamic size, does not hold.
NO_MATCH = (ValueError, ArithmeticError, LookupError, TypeError)
# A pattern with several stars can match a wide op in very many ways. It tries this many, and fewer past 1,024 operands.
MOST_SPLITS = 4096


class Untyped:
    """A term that takes its type from where it is used: `make(type, constant op)`."""

    __slots__ = ("make", "type")

    def __init__(self, make: Callable[[Type, str], Term], type: Type | None = None) -> None:
        self.make, self.type = make, type


def find_op(name: Any) -> OpDef | None:
    return RESULT if name == "result" else lookup(name) if isinstance(name, str) else None


def const(value: Any) -> Untyped:
    require(value is not None, "the constant is None")
    return Untyped(lambda type, op_name: constant(type, value, op_name))


def typed(subject: Term | Untyped, type: Type | Term) -> Term | Untyped:
    if isinstance(subject, Term) and subject.head.type is type:
        return subject
    type = type.type if isinstance(type, Term) else type
    if not isinstance(type, Type):
        raise IllTyped(f"{reprlib.repr(type)} is not a type")
    if isinstance(subject, Untyped):
        return Untyped(subject.make, type)
    return settle(subject, type, "")


def settle(subject: Any, type: Type, constant_op: str) -> Term:
    """The subject as a term of this type."""
    made = subject.make(subject.type or type, constant_op) if isinstance(subject, Untyped) else subject
    if not isinstance(made, Term):
        raise IllTyped(f"expected a term, found {reprlib.repr(made)}")
    if made.head.type is not type:
        raise IllTyped(f"expected the type {type}, found {made.type}")
    return made


def build(
    name: str,
    operands: Sequence[Any],
    attrs: dict[str, Any],
    wanted: Type | Term | None,
    again: Callable[..., Term | Untyped] | None = None,
) -> Term | Untyped:
    """An op whose type is not known yet is built `again` once it is."""
    op = find_op(name)
    if op is None:
        raise IllTyped(f"unknown op {reprlib.repr(name)}")
    wanted = wanted.type if isinstance(wanted, Term) else wanted
    if (wanted or not op.explicit_type) and all([isinstance(operand, Term) for operand in operands]):
        return Term(make_head(op, attrs, [operand.head.type for operand in operands], wanted), tuple(operands))
    if not all(isinstance(operand, Term | Untyped) for operand in operands):
        raise IllTyped(f"an operand of {name} is not a term")
    known = [operand.type for operand in operands]
    types: list[Any] = [each or _guess(op, position, known, wanted) for position, each in enumerate(known)]
    if wanted is None and (op.explicit_type or None in types):
        return Untyped(lambda type, _: settle((again or build)(name, operands, attrs, type), type, ""))
    require(None not in types, f"an operand of {name} needs a type")
    args = tuple([settle(operand, type, op.constant_op) for operand, type in zip(operands, types)])
    return Term(make_head(op, attrs, types, wanted), args)


def _guess(op: OpDef, position: int, known: list[Type | None], wanted: Type | None) -> Type | None:
    if op.constant_type:
        return op.constant_type(position, known, wanted)
    return next((each for each in reversed(known) if each), wanted)


def is_number(subject: Constant, number: Any) -> bool:
    """Whether every element is this number: -0 is not 0, any NaN is NaN, and 255 is an `i8`'s -1."""
    value, type = subject.value, subject.type
    if value is None or not isinstance(number, int | float):
        return False
    if type.is_integer:
        span = 1 << type.width
        # A literal such as 0.0 must not make this a subtraction of floats, which would round.
        return -span <= 2 * number < 2 * span and number == int(number) and (value - int(number)) % span == 0
    if math.isnan(number) or math.isnan(value):
        return math.isnan(number) and math.isnan(value)
    # A literal such as 0.1 is read in the type, unless that would overflow or vanish.
    faithful = (value == 0) == (number == 0) and math.isinf(value) == math.isinf(number)
    return faithful and subject.bits == to_bits(type.element, number)


def field(subject: Any, name: str) -> Any:
    """Data only: a method is never handed to a rule. A term also has its attributes and its type's fields."""
    if isinstance(subject, Term):
        head = subject.head
        if name in ("type", "args", "constant"):
            return subject.args if name == "args" else getattr(head, name)
        if name == "op" or name in head.attrs:
            return head.attrs.get(name, head.key)
        if name == "head":
            return head
        subject = head.type
    elif subject is None:
        raise ValueError(f"None has no field '{name}'")
    elif type(subject) is Struct and name in subject:
        return subject[name]
    found = getattr(subject, name, field)
    if callable(found):
        public = [each for each in dir(subject) if each[0] != "_" and not callable(getattr(subject, each, field))]
        known = list(subject) if isinstance(subject, Struct) else public
        shown = reprlib.repr(subject) if isinstance(subject, tuple | frozenset) else repr(subject)
        raise AttributeError(f"{shown} has no field '{name}'{did_you_mean(name, known)}")
    return found


def tupled(value: Any) -> Any:
    return tuple(map(tupled, value)) if type(value) is list else value


def bounded(operator: str, left: Any, right: Any) -> Any:
    """The operators with which one line could fill the memory."""
    if operator == "*":
        for sequence, count in ((left, right), (right, left)):
            if isinstance(sequence, tuple | str) and len(sequence) * int(count) > LONGEST:
                raise TooLarge("the sequence is too long")
        return left * right
    if isinstance(left, int) and isinstance(right, int) and bits_of(operator, left, right) > LONGEST:
        raise TooLarge("the number is too large")
    return left**right if operator == "**" else left << right


def bits_of(operator: str, left: int, right: int) -> int:
    """At most how many bits a power or a shift has."""
    return left.bit_length() * right if operator == "**" else left.bit_length() + right


def splits(operands: tuple[Term, ...], keys: tuple[str | None, ...]) -> Iterable[tuple[Any, ...]]:
    """The ways to deal the operands to patterns. A pattern's key is its op, None for any, or "*" to take any number."""
    if len(operands) < len(keys) - (stars := keys.count("*")):
        return ()
    if stars == 1:
        start = keys.index("*")
        stop = start + len(operands) - len(keys) + 1
        return ((*operands[:start], operands[start:stop], *operands[stop:]),)
    if len(keys) == 3 and stars == 2 and keys[1] != "*" and len(operands) <= 64:  # as in most laws
        places = [at for at, each in enumerate(operands) if keys[1] in (None, each.key)]
        return [(operands[:at], operands[at], operands[at + 1 :]) for at in places]
    most = MOST_SPLITS * 1024 // max(len(operands), 1024)
    if math.comb(len(operands) - len(keys) + 2 * stars - 1, stars - 1) > most:
        pruned("ways to match a wide op")
    return (
        tuple([operands[a:b] if key == "*" else operands[a] for key, a, b in zip(keys, (0, *ends), ends)])
        for ends in islice(filter(None, islice(_ends(operands, keys, 0), len(operands) + 16 * MOST_SPLITS)), most)
    )


def _ends(operands: tuple[Term, ...], keys: tuple[str | None, ...], start: int) -> Iterator[tuple[int, ...] | None]:
    """Where the share of each pattern ends. A dead end gives None, so that it can be counted too."""
    key, rest = keys[0], keys[1:]
    if key == "*":
        last = len(operands) - len(rest) + rest.count("*")
        ends = range(start if "*" in rest else last, last + 1)
    elif key is None or operands[start].key == key:
        ends = range(start + 1, start + 2)
    else:
        yield None
        return
    for end in ends:
        for later in _ends(operands, rest, end) if rest else [()]:
            yield None if later is None else (end, *later)


def has_floats(head: Head) -> bool:
    return any([type.element.kind in ("float", "complex") for type in (*head.types, *head.operand_types)])


def permitted(needs: frozenset[str], allow: frozenset[str], ops: tuple[Term, ...]) -> bool:
    """Integers need no permission; floats need the user's, or the flags of every matched op."""
    return all(needs <= allow | each.head.flags for each in ops) or not any(has_floats(each.head) for each in ops)
