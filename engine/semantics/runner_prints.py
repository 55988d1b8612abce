"""The printing functions of MLIR's runner libraries, which a program declares without a body and calls."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from congrue.engine.ir.text import escaped
from congrue.engine.ir.types import integer
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer, row_major

if TYPE_CHECKING:
    from congrue.engine.semantics.interpreter import Machine

_MEMREF = re.compile(r"print_?memref_?(shape_?)?(\dd_?)?(?:i\d+|b?f\d+|ind|index)", re.I)
_NUMBER = re.compile(r"print_?(?:([iu])\d+|b?f\d+)", re.I)
_PUNCTUATION = {"printopen": "( ", "printclose": " )", "printcomma": ", ", "printnewline": "\n"}


def printer(name: str) -> Callable[..., list[Any]] | None:
    """What calling the function of this name does, given the machine and the arguments; None if it is no printer."""
    name = name.removeprefix("_mlir_ciface_")
    if found := _MEMREF.fullmatch(name):
        return partial(_print, name, partial(_memref, shape_only=bool(found[1]), is_ranked=bool(found[2])))
    if found := _NUMBER.fullmatch(name):
        unsigned = found[1] in ("u", "U")
        return lambda machine, x: print_number(machine, x.unsigned() if unsigned else x)
    text = _PUNCTUATION.get(name.replace("_", "").lower())
    return None if text is None else lambda machine: print_text(machine, text.encode())


def print_number(machine: Machine, x: Array) -> list[Any]:
    """The outside sees an integer's value, whatever type held it, so a print may be lowered to one of 64 bits."""
    text = "" if machine.symbolic else str(_words(x))
    if x.element.is_integer:
        machine.event([x.convert(integer(max(x.element.width, 64) + 1))], text, "a print of an integer")
    else:
        machine.event([x], text, f"a print of an {x.element}")
    return []


def print_text(machine: Machine, text: bytes) -> list[Any]:
    if text:
        machine.event((), text.decode(errors="replace"), f'a print of "{escaped(text)}"')
    return []


def _print(name: str, show: Callable[..., str], machine: Machine, *arguments: Any) -> list[Any]:
    machine.event(arguments, "" if machine.symbolic else show(machine, *arguments), f"a call of @{name}")
    return []


def _words(x: Array) -> np.ndarray:
    """The elements in the first lane, as C++ prints them."""
    if x.symbolic or x.is_poison().symbolic:
        raise CannotRun("a compiled loop prints nothing")
    words = [str(int(each)) if x.element.is_integer else f"{float(each):g}" for each in x.data[0:1].flat]
    return np.where(x.is_poison().data[0], "poison", np.array(words, str).reshape(x.shape))


def _memref(machine: Machine, value: Buffer | Array, shape_only: bool, is_ranked: bool) -> str:
    offset, strides = (value.offset, value.strides) if isinstance(value, Buffer) else (0, row_major(value.shape))
    header = (
        f"{'' if is_ranked else 'Unranked '}Memref base@ = 0x0 rank = {len(value.shape)} offset = {offset}"
        f" sizes = {list(value.shape)} strides = {list(strides)}"
    )
    if shape_only:
        return header + "\n"
    words = _words(machine.load(value) if isinstance(value, Buffer) else value)
    return f"{header} data = \n{_nested(words, 1) if words.ndim else f'[{words}]'}\n"


def _nested(words: np.ndarray, depth: int) -> str:
    if words.ndim == 1:
        return f"[{(', ' + ' ' * depth).join(words)}]"
    return "[" + (", \n" + " " * depth).join(_nested(row, depth + 1) for row in words) + "]"
