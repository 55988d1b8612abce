"""Constants, interned by bit pattern so that -0 and each NaN stay themselves.

Elements read as Python numbers: unsigned types as they are, all other integers as signed (a true `i1` is -1).
"""

import math
import re
import struct
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import I1, Type, parse_type

if TYPE_CHECKING:
    import numpy as np

# A longer literal is a weight: it passes through as text unless the interpreter asks for it.
LONGEST_DECODED = 100_000
# So does an integer of more bits than this. MLIR allows millions, and then takes minutes to print one number.
WIDEST = 1 << 13

_PACKED = {"f16": "<e", "f32": "<f", "f64": "<d"}
_ELEMENT = re.compile(r"[^\s,\[\]()]+")
_interned: WeakValueDictionary[tuple[Type, Any], Constant] = WeakValueDictionary()


class Constant:
    """A scalar or a static array. Make one with `Constant.of` or `parse_constant`."""

    __slots__ = ("__weakref__", "_content", "_value", "bits", "type")

    def __init__(self, type: Type, content: int | bytes | str) -> None:
        self.type = type
        self._content = content  # a splat's bits, an array's little-endian bytes, or text not yet decoded
        self.bits = content if isinstance(content, int) else None  # None unless all elements are alike
        self._value: int | float | None = None

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern, (self.type, self._content)

    def repeated(self, type: Type) -> Constant | None:
        """For a splat, the same bits in every element of another shape."""
        fits = self.bits is not None and type.is_static and type.element is self.type.element
        return _intern(type, self._content) if fits else None

    @staticmethod
    def of(type: Type, value: Any) -> Constant:
        """A number as a splat, or an array. Integers wrap and floats round; ValueError if nothing fits."""
        if not type.is_static and not (type.kind == "vector" and isinstance(value, int | float)):
            raise ValueError(f"{type} has no constants")
        if isinstance(value, int | float):
            _require_in_range(type.element, value)
            return _intern(type, to_bits(type.element, value))
        import numpy as np

        array = np.broadcast_to(value, type.shape)
        if type.is_integer and array.dtype.kind in "iu" and type.width in (8, 16, 32, 64) and not type.is_index:
            return _from_bytes(type, array.astype(f"<u{type.width // 8}").tobytes())
        if type.is_integer:
            return _from_elements(type, [to_bits(type.element, each) for each in array.ravel().tolist()])
        return _from_bytes(type, _float_bytes(type.element, array))

    @staticmethod
    def of_bits(type: Type, bits: int) -> Constant:
        """A splat of this bit pattern, which keeps the payload of a NaN."""
        return _intern(type, bits)

    @property
    def value(self) -> int | float | None:
        """The number in every element; None unless this is a splat."""
        if self._value is None and self.bits is not None:
            if self.type.is_index:  # it depends on the width in force
                return from_bits(self.type.element, self.bits)
            self._value = from_bits(self.type.element, self.bits)
        return self._value

    @property
    def is_decoded(self) -> bool:
        """False for weights, resources and formats that Congrue does not compute with."""
        return not isinstance(self._content, str)

    @property
    def is_elided(self) -> bool:
        """Whether a printer left its data out."""
        return isinstance(self._content, str) and self._content.startswith("dense_resource<__elided__>")

    def array(self) -> np.ndarray:
        """Floats in their own dtype; integers as int64, uint64 if unsigned, or objects beyond 64 bits.

        Raises ValueError for a resource or an unknown format.
        """
        import numpy as np

        element, content = self.type.element, self._content
        if isinstance(content, str):
            return _decode(self.type, content).array()
        step = _bytes_per_element(element)
        data = content.to_bytes(step, "little") if isinstance(content, int) else content
        flat: np.ndarray
        if not element.is_integer:
            flat = np.frombuffer(data, float_dtype(element))
        elif element.width in (8, 16, 32, 64) and not element.is_index:
            sign = "u" if element.is_unsigned else "i"
            flat = np.frombuffer(data, f"<{sign}{step}").astype(f"{sign}8")
        else:
            dtype = object if element.width > 64 else "u8" if element.is_unsigned else "i8"
            flat = np.array([from_bits(element, bits) for bits in _unpack(data, step)], dtype)
        shape = self.type.shape
        return flat.reshape(shape) if flat.size != 1 else np.broadcast_to(flat.reshape(()), shape)

    @property
    def text(self) -> str:
        element, content = self.type.element, self._content
        if isinstance(content, str):
            return f"{content} : {self.type}"
        if isinstance(content, int):
            literal = _literal(element, content)
            if not self.type.is_shaped:
                return literal if self.type is I1 else f"{literal} : {self.type}"
            return f"dense<{literal}> : {self.type}"
        rows = [_literal(element, bits) for bits in _unpack(content, _bytes_per_element(element))]
        for size in reversed(self.type.shape if len(rows) > 1 else ()):
            rows = [f"[{', '.join(rows[start : start + size])}]" for start in range(0, len(rows), size)]
        return f"dense<{''.join(rows)}> : {self.type}"


def parse_constant(text: str) -> Constant:
    """The constant that an attribute spells, such as `3 : i32`, `true` or `dense<[1, 2]> : tensor<2xi8>`."""
    literal, _, spelled = text.rpartition(" : ") if len(text) > LONGEST_DECODED else _literal_and_type(text)
    type = parse_type(spelled)
    if len(literal) <= LONGEST_DECODED and type.width <= WIDEST:
        try:
            return _decode(type, literal)
        except ValueError:
            pass
    return _intern(type, literal)


def float_dtype(element: Type) -> np.dtype[Any]:
    import numpy as np

    if element.text in _PACKED:
        return np.dtype(_PACKED[element.text])
    if element.text in ("complex<f32>", "complex<f64>"):
        return np.dtype(f"c{element.width // 8}")
    import ml_dtypes

    name = "bfloat16" if element.text == "bf16" else f"float{element.width}_{element.text[2:].lower()}"
    if not element.is_float or not hasattr(ml_dtypes, name):
        raise ValueError(f"Congrue does not compute with {element}")
    return np.dtype(getattr(ml_dtypes, name))


def float_info(dtype: np.dtype[Any]) -> Any:
    """`finfo` for any float. ml_dtypes takes longer to import than NumPy, so it is asked only about its own."""
    import numpy as np

    if issubclass(dtype.type, np.inexact):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def to_bits(element: Type, value: int | float) -> int:
    if element.is_integer:
        if isinstance(value, float) and not value.is_integer():
            raise ValueError(f"{value} is not an integer")
        # An index is stored at 64 bits, whatever width is in force.
        return int(value) & (1 << (64 if element.kind == "index" else element.width)) - 1
    if not element.is_float:
        raise ValueError(f"Congrue does not compute with {element}")
    if element.text in _PACKED:
        try:
            data = struct.pack(_PACKED[element.text], float(value))
        except OverflowError:
            data = struct.pack(_PACKED[element.text], math.inf if value > 0 else -math.inf)
    else:
        data = _narrowed(element, struct.pack("<d", float(value)))
    return int.from_bytes(data, "little")


@lru_cache(1 << 10)
def _narrowed(element: Type, double: bytes) -> bytes:
    """Rules ask for the same few numbers again and again. As bytes, -0 is not 0 and a NaN is itself."""
    return _float_bytes(element, struct.unpack("<d", double)[0])


def _float_bytes(element: Type, values: Any) -> bytes:
    import numpy as np

    from congrue.engine.ir.rounding import rounded

    with np.errstate(all="ignore"):
        return rounded(np.asarray(values), float_dtype(element)).tobytes()


def _require_in_range(element: Type, value: int | float) -> None:
    if element.is_float and element.width <= 8:
        # For a number that a format lacks, such as zero in `f8E8M0FNU`, MLIR and XLA put different ones.
        held = from_bits(element, to_bits(element, value))
        if math.isnan(held) != math.isnan(value) or (math.isinf(value) and held != value):
            raise ValueError(f"{element} cannot hold {value}")
    elif element.width > WIDEST and int(from_bits(element, to_bits(element, value))).bit_length() > WIDEST:
        raise ValueError(f"a constant of {element} has too many digits")


def from_bits(element: Type, bits: int) -> int | float:
    if element.is_integer:
        width = element.width
        bits &= (1 << width) - 1
        return bits - (1 << width) if width and bits >> width - 1 and not element.is_unsigned else bits
    data = bits.to_bytes(_bytes_per_element(element), "little")
    if element.text in _PACKED:
        return struct.unpack(_PACKED[element.text], data)[0]
    import numpy as np

    return float(np.frombuffer(data, float_dtype(element))[0])


def _intern(type: Type, content: int | bytes | str) -> Constant:
    found = _interned.get((type, content))
    if found is None:
        found = _interned[type, content] = Constant(type, content)
    return found


def _literal_and_type(text: str) -> tuple[str, str, str]:
    literal, *rest = split(text, ":")
    if rest:
        return literal, ":", rest[-1]
    return literal, "", "i1" if literal in ("true", "false") else "f64" if "." in literal else "i64"


def _bytes_per_element(element: Type) -> int:
    return 8 if element.kind == "index" else max(1, (element.width + 7) // 8)


def _unpack(data: bytes, step: int) -> list[int]:
    return [int.from_bytes(data[start : start + step], "little") for start in range(0, len(data), step)]


def _from_elements(type: Type, elements: list[int]) -> Constant:
    step = _bytes_per_element(type.element)
    return _from_bytes(type, b"".join(bits.to_bytes(step, "little") for bits in elements))


def _from_bytes(type: Type, data: bytes) -> Constant:
    step = _bytes_per_element(type.element)
    if len(data) not in (step, step * (type.size or 0)):
        raise ValueError(f"the data does not fill {type}")
    if data and data == data[:step] * (len(data) // step):
        # A complex splat is one element too, but has no `bits`: rules read those as a real number.
        return _intern(type, data[:step] if type.element.kind == "complex" else int.from_bytes(data[:step], "little"))
    return _intern(type, data)


def _decode(type: Type, literal: str) -> Constant:
    element = type.element
    if not type.is_static and type.kind != "vector":  # a scalable vector has splats
        raise ValueError(f"{type} is not static")
    if not element.is_integer and element.text not in _PACKED:
        float_dtype(element)
    if literal.startswith("#complex.number<"):
        literal = f"dense<{literal.partition(' ')[2]}"
    elif not type.is_shaped:
        return _intern(type, _read_element(element, literal))
    if literal.startswith("sparse<"):
        return _decode_sparse(type, split(inside(literal)))
    if not literal.startswith("dense<"):
        raise ValueError(f"the data of {literal[:40]} is not in the attribute")
    content = inside(literal).strip()
    if content.startswith('"0x'):
        data, size = bytes.fromhex(content[3:-1]), type.size or 0
        if element.width == 1:  # booleans are packed eight to a byte before MLIR 23
            packed = len(data) == (size + 7) // 8 != size
            bits = [data[i // 8] >> i % 8 & 1 for i in range(size)] if packed else map(bool, data)
            data = bytes(bits)
        elif element.width % 8 and element.kind != "index":  # MLIR ignores the bits that fill up the last byte
            step = _bytes_per_element(element)
            data = b"".join((bits % 2**element.width).to_bytes(step, "little") for bits in _unpack(data, step))
        return _from_bytes(type, data)
    part = element.members[0] if element.kind == "complex" else element
    step = _bytes_per_element(part)
    words = _ELEMENT.findall(content)
    data_of = {word: _read_element(part, word).to_bytes(step, "little") for word in set(words)}
    return _from_bytes(type, b"".join([data_of[word] for word in words]))


def _decode_sparse(type: Type, parts: list[str]) -> Constant:
    if (type.size or 0) > LONGEST_DECODED:
        raise ValueError(f"{type} is too large to fill in")
    elements = [0] * (type.size or 0)
    if parts:
        rank = len(type.shape)
        indices = [int(word) for word in _ELEMENT.findall(parts[0])]
        indices *= 1 if parts[0].startswith("[") else rank
        values = [_read_element(type.element, word) for word in _ELEMENT.findall(parts[1])]
        for entry in reversed(range(len(indices) // rank)):
            position = 0
            for size, index in zip(type.shape, indices[entry * rank : (entry + 1) * rank]):
                position = position * size + index
            elements[position] = values[entry % len(values)]
    return _from_elements(type, elements)


def _read_element(element: Type, word: str) -> int:
    if word in ("true", "false"):
        return int(word == "true")
    if "0x" in word:
        if element.is_float and int(word, 16) >> element.width:
            raise ValueError(f"{word} does not fit {element}")
        return int(word, 16) if element.is_float else to_bits(element, int(word, 16))
    if element.is_integer:
        return to_bits(element, int(word))
    _require_in_range(element, value := float(word))
    return to_bits(element, value)


def _literal(element: Type, bits: int) -> str:
    if element is I1:
        return "true" if bits else "false"
    if element.kind == "index":
        return str(bits - (bits >> 63 << 64))
    if element.kind == "complex":
        part = element.members[0]
        imaginary, real = divmod(bits, 1 << part.width)
        return f"({_literal(part, real)},{_literal(part, imaginary)})"
    value = from_bits(element, bits)
    if element.is_integer:
        # Python refuses to write very long decimals.
        return str(value) if int(value).bit_length() <= WIDEST else hex(int(value))
    if not math.isfinite(value):
        return f"0x{bits:0{(element.width + 3) // 4}X}"
    candidates = (f"{value:.{digits}e}" for digits in (6, 8, 16))
    return next(text for text in candidates if to_bits(element, float(text)) == bits)
