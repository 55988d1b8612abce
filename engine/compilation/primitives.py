"""The element primitives in LLVM IR: the data is an object array of operands, as text.

They give the very bits that those on NumPy give. A float of under 32 bits is held as its bits, and converted by tables
that NumPy fills. NumPy also has the last word on functions that are not correctly rounded.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from congrue.engine.compilation.assembly import CURRENT
from congrue.engine.ir.types import F32, F64, I1, Type, integer
from congrue.engine.semantics import CannotRun, numeric
from congrue.engine.semantics.numeric import Data

_PER_CALLBACK, _PER_C_CALL = 60_000, 300  # instructions that take as long
_DOUBT = 2.0**-46  # far more than the relative error of either library
_IN_THE_C_LIBRARY = frozenset(
    "exp exp2 expm1 log log2 log10 log1p pow sin cos tan sinh cosh tanh asin acos atan atan2 erf".split()  # noqa: SIM905
)
_WIDEST = 512  # bits; the code for a product grows with their square
_SPARE_BITS = 11  # of an f32, of which a narrower float needs to know only whether any is set
_NEUTRAL = {"add": "0", "mul": "1", "or": "false"}
_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rem": "frem"}
_INTRINSICS = {
    "sqrt": "sqrt", "abs": "fabs", "floor": "floor", "ceil": "ceil", "trunc": "trunc", "round_even": "rint",
    "round_away": "round", "fma": "fma",
}  # fmt: skip


def sort(element: Type) -> str:
    if element in (F32, F64):
        return "float" if element is F32 else "double"
    if 0 < element.width <= _WIDEST and (element.is_integer or (element.is_float and element.width <= 16)):
        return f"i{element.width}"
    raise CannotRun(f"compiled loops have no {element}")


def _emit(instruction: str) -> str:
    return CURRENT.get().emit(instruction)


def _map(function: Callable[..., str], *data: Data) -> Data:
    return np.frompyfunc(function, len(data), 1)(*data)


def _is_unsigned(element: Type) -> bool:
    return element is I1 or element.is_unsigned


def _literal(element: Type, bits: int) -> str:
    width, bits = element.width, int(bits)
    if width == 1:
        return "true" if bits else "false"
    signed = bits - (bits >> width - 1 << width) if bits >= 0 else bits
    return f"bitcast (i{width} {signed} to {sort(element)})" if element in (F32, F64) else str(signed)


def lift(element: Type, data: Data) -> Data:
    """Numbers as terms."""
    sort(element)
    bits = data if element.is_integer else numeric.bitcast(element, integer(element.width, "u"), data)
    return _map(partial(_literal, element), bits)


def _select(type: str, condition: str, a: str, b: str) -> str:
    if condition in ("true", "false") or a == b:
        return b if condition == "false" else a
    return _emit(f"select i1 {condition}, {type} {a}, {type} {b}")


def where(element: Type, condition: Data, a: Data, b: Data) -> Data:
    return _map(partial(_select, sort(element)), condition, a, b)


def _integer(name: str, element: Type, a: str, b: str = "") -> str:
    type, sign, literal = sort(element), "u" if _is_unsigned(element) else "s", partial(_literal, element)
    if b == _NEUTRAL.get(name) or (b == "true" and name == "and"):  # frequent enough to slow LLVM down
        return a
    if name in ("eq", "lt", "le"):
        return _emit(f"icmp {name if name == 'eq' else sign + name} {type} {a}, {b}")
    if name in ("neg", "not"):
        return _emit(f"sub {type} 0, {a}" if name == "neg" else f"xor {type} {a}, {literal(-1)}")
    if name in ("shl", "shr"):
        last = literal(element.width - 1)
        is_far = _emit(f"icmp ugt {type} {b}, {last}")
        if name == "shr" and sign == "s":
            return _emit(f"ashr {type} {a}, {_select(type, is_far, last, b)}")
        return _select(type, is_far, "0", _emit(f"{'shl' if name == 'shl' else 'lshr'} {type} {a}, {b}"))
    if name in ("div", "rem"):
        _require_word(element)
        is_zero = _emit(f"icmp eq {type} {b}, 0")
        negates = _emit(f"icmp eq {type} {b}, {literal(-1)}") if sign == "s" else "false"
        made = _emit(f"{sign}{name} {type} {a}, {_select(type, _emit(f'or i1 {is_zero}, {negates}'), literal(1), b)}")
        if name == "rem":
            return _select(type, is_zero, a, made)
        return _select(type, negates, _integer("neg", element, a), made)
    return _emit(f"{name} {type} {a}, {b}")


def _require_word(element: Type) -> None:
    if element.width > 64:
        raise CannotRun(f"this use of {element} would need LLVM's run-time library")


@cache
def _table(element: Type, name: str) -> Data:
    """For a narrow float: each one as a double, its negation or magnitude, or the nearest to each cut-off f32."""
    bits = integer(element.width, "u")
    with np.errstate(all="ignore"):
        if name == "narrow":
            every = np.arange(1 << 32 - _SPARE_BITS, dtype=np.uint32) << _SPARE_BITS
            made = numeric.round_to(element, every.view(np.float32))
        else:
            made = numeric.bitcast(bits, element, np.arange(1 << element.width, dtype=np.uint64))
            if name == "widen":
                return made.astype(np.float64)
            made = numeric.apply(name, element, made)
    return numeric.bitcast(element, bits, made).astype(np.uint16)


def _look_up(element: Type, name: str, index_type: str, index: str) -> str:
    entry, table = "double" if name == "widen" else "i16", CURRENT.get().pointer_to(_table(element, name))
    place = _emit(f"getelementptr {entry}, ptr {table}, i64 {_emit(f'zext {index_type} {index} to i64')}")
    found = _emit(f"load {entry}, ptr {place}")
    return found if name == "widen" else resized(found, 16, element.width)


def _as_double(element: Type, x: str) -> str:
    if element in (F32, F64):
        return x if element is F64 else _emit(f"fpext float {x} to double")
    return _look_up(element, "widen", sort(element), x)


def _rounded(element: Type, x: str) -> str:
    """A double in this type. On the way to a narrow one it is rounded to odd, which loses nothing that matters."""
    if element is F64:
        return x
    single = _emit(f"fptrunc double {x} to float")
    if element is F32:
        return single
    sizes = _float("abs", F64, _as_double(F32, single)), _float("abs", F64, x)
    grew, differs = (_emit(f"fcmp {test} double {sizes[0]}, {sizes[1]}") for test in ("ogt", "one"))
    bits = _emit(f"sub i32 {_bitcast(F32, integer(32), single)}, {resized(grew, 1, 32)}")
    spare = _emit(f"icmp ne i32 {_emit(f'and i32 {bits}, {(1 << _SPARE_BITS) - 1}')}, 0")
    sticky = resized(_emit(f"or i1 {differs}, {spare}"), 1, 32)
    return _look_up(element, "narrow", "i32", _emit(f"or i32 {_emit(f'lshr i32 {bits}, {_SPARE_BITS}')}, {sticky}"))


def _by_numpy(function: Callable[..., Data], operands: list[str], cost: int = _PER_CALLBACK) -> str:
    assembly, cells = CURRENT.get(), np.zeros((len(operands), 1))
    rows, start = list(cells), assembly.pointer_to(cells)
    for number, each in enumerate(operands):
        assembly.do(f"store double {each}, ptr {_emit(f'getelementptr double, ptr {start}, i64 {number}')}")
    assembly.call_python(lambda: cells.__setitem__(0, function(*rows)))
    assembly.count += cost
    return _emit(f"load double, ptr {start}")


def _by_the_c_library(name: str, element: Type, doubles: list[str]) -> str:
    """Its double and NumPy's may differ in the last bits, so NumPy is asked where those decide the rounding."""
    assembly, type = CURRENT.get(), sort(element)
    near, result, end = (
        assembly.call(name, "double", *(("double", x) for x in doubles)),
        assembly.slot(type),
        assembly.label(),
    )
    low, high = (_rounded(element, _emit(f"fmul double {near}, {factor!r}")) for factor in (1 - _DOUBT, 1 + _DOUBT))
    assembly.do(f"store {type} {low}, ptr {result}")
    assembly.leave_if(_float("same", element, low, high), end)
    exact = _rounded(element, _by_numpy(numeric.FUNCTIONS[name], doubles, _PER_C_CALL))
    assembly.do(f"store {type} {exact}, ptr {result}")
    assembly.jump(end)
    assembly.begin(end)
    return _emit(f"load {type}, ptr {result}")


def _float(name: str, element: Type, *terms: str) -> str:
    type, is_narrow = sort(element), element not in (F32, F64)
    if name in ("neg", "abs") and is_narrow:
        return _look_up(element, name, type, terms[0])
    if name == "same":
        same = _integer("eq", integer(element.width), *(_bitcast(element, integer(element.width), x) for x in terms))
        either = _emit("or i1 {}, {}".format(*(_float("eq", element, x, x) for x in terms)))
        return _select("i1", either, same, "true")
    if name in numeric.FUNCTIONS or is_narrow:
        doubles = [_as_double(element, each) for each in terms]
        if name == "rsqrt":  # NumPy's two steps are both correctly rounded
            return _rounded(element, _float("div", F64, "1.0", _float("sqrt", F64, *doubles)))
        if name in _IN_THE_C_LIBRARY and element is not F64:
            return _by_the_c_library(name, element, doubles)
        if name in numeric.FUNCTIONS or name == "fma":
            return _rounded(element, _by_numpy(numeric.FUNCTIONS.get(name, partial(numeric.fused, element)), doubles))
        made = _float(name, F64, *doubles)
        return made if name in ("eq", "lt", "le", "sign_bit") else _rounded(element, made)
    if name in ("eq", "lt", "le"):
        return _emit(f"fcmp o{name} {type} {terms[0]}, {terms[1]}")
    if name == "sign_bit":
        return _emit(f"icmp slt i{element.width} {_bitcast(element, integer(element.width), terms[0])}, 0")
    if name in _INTRINSICS:
        return CURRENT.get().call(f"llvm.{_INTRINSICS[name]}.{element}", type, *((type, each) for each in terms))
    return _emit(f"{'fneg' if name == 'neg' else _ARITHMETIC[name]} {type} {', '.join(terms)}")


def apply(name: str, element: Type, *data: Data) -> Data:
    return _map(partial(_integer if element.is_integer else _float, name, element), *data)


def resized(term: str, source: int, target: int, extension: str = "zext") -> str:
    if source == target:
        return term
    return _emit(f"{'trunc' if target < source else extension} i{source} {term} to i{target}")


def _convert(source: Type, target: Type, term: str) -> str:
    sort(target)
    if source.is_integer and target.is_integer:
        return resized(term, source.width, target.width, "zext" if _is_unsigned(source) else "sext")
    if source.is_integer:
        _require_word(source)
        step = F32 if target is F32 else F64
        if source.width > 53 and step is not target:
            raise CannotRun(f"{source} would be rounded twice on its way to {target}")
        made = _emit(f"{'u' if _is_unsigned(source) else 's'}itofp {sort(source)} {term} to {sort(step)}")
        return made if step is target else _rounded(target, made)
    if not target.is_integer:
        return _rounded(target, _as_double(source, term))
    _require_word(target)
    name = f"llvm.fpto{'u' if _is_unsigned(target) else 's'}i.sat.{sort(target)}.f64"
    return CURRENT.get().call(name, sort(target), ("double", _as_double(source, term)))


def convert(source: Type, target: Type, data: Data) -> Data:
    return _map(partial(_convert, source, target), data)


def _bitcast(source: Type, target: Type, term: Any) -> str:
    return term if sort(source) == sort(target) else _emit(f"bitcast {sort(source)} {term} to {sort(target)}")


def bitcast(source: Type, target: Type, data: Data) -> Data:
    return _map(partial(_bitcast, source, target), data)
