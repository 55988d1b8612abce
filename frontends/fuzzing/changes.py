"""What passes did to a program, read from the lines of its generic form, which is far quicker than parsing it."""

import math
import re
from collections import Counter
from collections.abc import Iterable

_OP = re.compile(r'^ *(?:%[^=\n]*= )?"(\w+\.[\w.]+)"\(', re.M)
_CONSTANT = re.compile(r' *(%\w+) = ("\w+\.const(?:ant|_shape)?"\(\).*)')
_DEFINED = re.compile(r"^ *%\w+|%\w+(?=: )")
_VALUE = re.compile(r"%\w+")
_SHAPE = re.compile(r"<((?:(?:\d+|\?)x)+)")
_PLUMBING = re.compile(r"(builtin\.module|func\.func|transform\..*|.*\.(return|yield|const|constant|const_shape))")


def essence(text: str) -> list[str]:
    """The lines, with constants written where they are used. To move or merge constants is no change worth judging."""
    names: dict[str, str] = {}
    lines: list[str] = []
    for line in text.splitlines():
        if found := _CONSTANT.match(line):
            names[found[1]] = f"%{hash(found[2]) % (1 << 62)}"
            continue
        for place, name in enumerate(_DEFINED.findall(line)):
            names[name.strip()] = f"%v{len(lines)}_{place}"
        lines.append(_VALUE.sub(lambda use: names.get(use[0], use[0]), line))
    return lines


def ops_in(text: str) -> frozenset[str]:
    """The names of the ops, but for those that nearly every program has."""
    return frozenset(name for name in _OP.findall(text) if not _PLUMBING.fullmatch(name))


def lost_ops(before: Iterable[str], after: Iterable[str]) -> frozenset[str]:
    """The ops of which some use has gone, or has other attributes, types or depth."""
    old, new = (Counter(_VALUE.sub("%", line) for line in lines) for lines in (before, after))
    return ops_in("\n".join(old - new))


def most_elements(text: str) -> int:
    """In any one type, as far as it is static."""
    return max((math.prod(map(int, re.findall(r"\d+", each))) for each in set(_SHAPE.findall(text))), default=1)
