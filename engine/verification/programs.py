"""A function with everything it refers to, and what its text says about the inputs worth trying."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from congrue.engine.communication.meshes import Grid
from congrue.engine.heads import Decoder, Head
from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Op, Value, references
from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import Type, llvm_member, parse_type
from congrue.engine.ops import elements, lookup
from congrue.engine.ops.interfaces import Loop, Parallel, While
from congrue.engine.passes.context import declared

C_INTERFACE = "_mlir_ciface_"

_MOST_CONSTANTS = 64
_DECIDES = re.compile(r"\.(cmp|compare|min|max|clamp|rem|and|\w*div|\w*switch|if$|apply)")
_CASTS = re.compile(r"^(arith\.index_cast|index\.cast)")
_COMPARES = re.compile(r"\.(cmp|compare)")
_WHOLE_NUMBER = re.compile(r"(?<![\w.])\d{1,18}(?![\w.])")
_LONGEST_SEARCHED = 400  # characters of an attribute
_BY_STEPS = ("vector.gather", "vector.scatter")  # before their mask comes a vector of indices
_COUNTED = ("scf.for", "affine.for")  # whose trips depend on their operands alone
_READING_SIZES = (".dim", ".shape_of", ".get_dimension_size")


def meant_name(name: str) -> str:
    """The name of an op's twin, or else its own."""
    entry = lookup(name)
    return entry.twin.name if entry and entry.twin else name


def is_parallel(op: Op) -> bool:
    return isinstance(declared(op), Parallel) or op.name == "affine.parallel"  # which the passes leave alone


def _may_loop(op: Op) -> bool:
    return bool(op.successors) or isinstance(declared(op), Loop) or is_parallel(op) or _is_while(op)


def is_loop(op: Op) -> bool:
    return bool(op.regions) and (_may_loop(op) or _is_while(op))


def _is_while(op: Op) -> bool:
    return isinstance(declared(op), While) or op.name.endswith((".while", ".while_loop"))


def numbers_in(op: Op) -> set[int]:
    """The whole numbers that an op's attributes spell, such as the limits of a slice or the terms of a map."""
    texts = (text for name, text in op.properties + op.attributes if name != "operandSegmentSizes")
    return {int(each) for text in texts if len(text) < _LONGEST_SEARCHED for each in _WHOLE_NUMBER.findall(text)}


def _elements(type: Type) -> int:
    if not type.is_static:
        return 32
    if type.kind == "memref" and type.encoding:
        from congrue.engine.semantics.buffers import extent

        return extent(type, type.shape)
    return elements(type)


def flattened(type: Type) -> list[Type]:
    return [leaf for member in type.members for leaf in flattened(member)] if type.kind == "tuple" else [type]


def signature_of(function: Op) -> Type:
    """As a built-in function type, whichever dialect's it is."""
    text = function.get("function_type") or "() -> ()"
    if not text.startswith("!llvm.func<"):
        return parse_type(text)
    result, parameters = _result_and_parameters(inside(text))
    inputs = [llvm_member(each) for each in split(parameters) if each != "..."]
    return types.function(inputs, [] if result == "void" else [llvm_member(result)])


def _result_and_parameters(text: str) -> tuple[str, str]:
    start = next(at for at, mark in enumerate(text) if mark == "(" and text.count("<", 0, at) == text.count(">", 0, at))
    return text[:start].strip(), text[start + 1 : text.rindex(")")]


def name_of(symbol: Op) -> str:
    return (symbol.get("sym_name") or '""')[1:-1]


def is_private(function: Op) -> bool:
    linkage = function.get("linkage") or ""
    return function.get("sym_visibility") == '"private"' or linkage.endswith(("<private>", "<internal>"))


class Scope:
    """One module, with what all of its functions share."""

    def __init__(self, module: Op, decoder: Decoder | None = None) -> None:
        self.module, self.decoder = module, decoder or Decoder(module)

    @cached_property
    def symbols(self) -> dict[str, list[Op]]:
        """The symbols at any depth, so that one name may stand for several."""
        found: dict[str, list[Op]] = {}
        for op in self.module.walk():
            if name := op.get("sym_name"):
                found.setdefault(name[1:-1], []).append(op)
        return found


class Program:
    def __init__(self, function: Op, scope: Scope) -> None:
        self.function, self.scope = function, scope
        self.name = name_of(function)
        self.parameters = function.regions[0][0].arguments
        self.roots = [function]  # it, and the symbols that it reaches
        self.ops: list[Op] = []
        for root in self.roots:
            within = list(root.walk())
            self.ops += within
            for name in dict.fromkeys(name for op in (root, *within) for name in references(op)):
                self.roots += [op for op in scope.symbols.get(name, ()) if op not in self.roots]
        self.names = [op.name for op in self.ops]
        self.spaced: set[int] = set()  # the parameters that it gets in a buffer with open strides, though they are none

    @property
    def signature(self) -> Type:
        return signature_of(self.function)

    @property
    def wrapped(self) -> Op | None:
        """The function that this one is the C interface of."""
        is_wrapper = self.name.startswith(C_INTERFACE) and self.roots[0].name == "llvm.func"
        found = self.scope.symbols.get(self.name.removeprefix(C_INTERFACE), ()) if is_wrapper else ()
        return next((op for op in found if op in self.roots and any(op.regions)), None)

    @cached_property
    def heads(self) -> list[Head]:
        return list(dict.fromkeys(filter(None, map(self.scope.decoder.meant, self.ops))))

    @cached_property
    def flags(self) -> frozenset[str]:
        return frozenset(flag for head in self.heads for flag in head.flags)

    @cached_property
    def types(self) -> set[Type]:
        values = (*self.parameters, *(value for op in self.ops for value in op.results))
        return {leaf for type in {value.type for value in values} for leaf in flattened(type)}

    @cached_property
    def weight(self) -> int:
        """About how many elements one run holds."""
        values = (*self.parameters, *(value for op in self.ops for value in op.results))
        sizes = (_elements(each.type) for each in values)
        return max(1, sum(sizes))

    @cached_property
    def trips(self) -> int:
        """Of its structured ops, where their shapes are static."""
        if not (nests := [head for head in self.heads if "structured" in head.op.classes]):
            return 0
        from congrue.engine.dialects.linalg.loops import nest_of

        extents = (nest_of(head).extents([each.shape for each in head.operand_types]) for head in nests)
        return sum(math.prod(each) for each in extents if None not in each)

    @cached_property
    def constants(self) -> list[int | float]:
        found: list[int | float] = []
        for constant in (each for head in self.heads for each in head.attrs.values() if type(each) is Constant):
            if constant.value is not None:
                found.append(constant.value)
            elif constant.is_decoded and constant.type.element.kind != "complex":
                found += constant.array().ravel()[:8].tolist()
        found = list(dict.fromkeys(found))
        return found[:: len(found) // _MOST_CONSTANTS + 1]

    @cached_property
    def thresholds(self) -> set[int]:
        """The whole numbers in its constants, attributes and shapes: a size may matter on either side of one."""
        from congrue.engine.dialects.stablehlo.run_time_checks import bounds

        found = {abs(each) for each in self.constants if isinstance(each, int)}
        found.update(size for type in self.types for size in (*type.shape, *bounds(type)) if size is not None)
        return found.union(*(numbers_in(op) for op in self.ops if op.operands or op.name.startswith("affine.")))

    @cached_property
    def wrapping_sizes(self) -> set[int]:
        """The sizes that no longer fit one of the program's narrow integers, if it reads any size."""
        if not any(name.endswith(_READING_SIZES) for name in self.names):
            return set()
        narrow = (type.element for type in self.types if type.element.kind == "int" and 4 <= type.width <= 16)
        return {1 << each.width - 1 for each in narrow}

    @cached_property
    def grids(self) -> set[Grid]:
        return {value for head in self.heads for value in head.attrs.values() if isinstance(value, Grid)}

    @cached_property
    def loops(self) -> bool:
        return any(map(_may_loop, self.ops))

    @cached_property
    def factorises(self) -> bool:
        """Whether it factors a matrix, or solves with one."""
        if "stablehlo.custom_call" in self.names:
            from congrue.engine.dialects.stablehlo import lapack

            if any(map(lapack.read, self.ops)):
                return True
        return any(
            name.startswith(("matrix.", "stablehlo.cholesky", "stablehlo.triangular_solve")) for name in self.names
        )

    @cached_property
    def branches(self) -> bool:
        return self.loops or any(name.endswith((".if", ".cond_if", ".case", "switch")) for name in self.names)

    @cached_property
    def reaches_outside(self) -> bool:
        """Whether it has an op that nothing describes, or calls a function without a body."""
        from congrue.engine.semantics.opaque import is_upstream

        is_declared = (root.get("function_type") and not any(root.regions) for root in self.roots)
        return any(is_declared) or any(not is_upstream(op.name) and lookup(op.name) is None for op in self.ops)

    @cached_property
    def jumps(self) -> bool:
        return any(op.successors for op in self.ops)

    @cached_property
    def looped(self) -> int:
        """About how many ops and blocks one trip of each loop runs."""
        loops = list(filter(_may_loop, self.ops))
        if not all(op.regions for op in loops):
            return len(self.ops)
        within = {each for op in loops for each in op.walk()}
        return len(self.ops) if any("call" in op.name for op in within) else len(within)

    @cached_property
    def limits(self) -> set[int]:
        """The numbers at which a loop may start to behave otherwise."""
        deciding = [op for op in self.ops if _DECIDES.search(meant_name(op.name))]
        narrowed = (1 << each.width for each in self.types if each.is_integer and each.width == 8)
        return self._numbers_behind(deciding, lambda op: op.operands).union(self.bounds, narrowed)

    @cached_property
    def bounds(self) -> set[int]:
        """The numbers that go into the bounds of its loops whose length varies, or that count their trips."""

        def bounds_of(op: Op) -> Sequence[Value]:
            if _is_while(op):
                return op.regions[0][-1].ops[-1].operands[:1]
            return op.operands[: {"scf.for": 3, "cf.cond_br": 1, "cf.br": 0}.get(meant_name(op.name))]

        def varies(op: Op) -> bool:
            return any(not each.op or each.op.name.endswith(("dim", "load")) for each in _behind(list(bounds_of(op))))

        loops = [op for op in self.ops if _may_loop(op) and varies(op)]
        counts = _behind([value for op in loops for value in bounds_of(op)])
        narrowed = {1 << each.type.width for each in counts if each.op and each.op.name.endswith("trunci")}
        counts = {each for each in counts if not each.op or each.op.operands}
        counts.update(op.regions[0][0].arguments[0] for op in loops if op.name.endswith(".for"))
        tests = [op for op in self.ops if _COMPARES.search(meant_name(op.name)) and counts.intersection(op.operands)]
        compared = self._numbers_behind(tests, lambda op: op.operands)
        return self._numbers_behind(loops, bounds_of).union(compared, (each for each in narrowed if each <= 1 << 16))

    def _numbers_behind(self, ops: Sequence[Op], operands: Callable[[Op], Sequence[Value]]) -> set[int]:
        reached = _behind([value for op in ops for value in operands(op)])
        found: set[int] = set()
        for op in {*ops, *(value.op for value in reached if value.op)}:
            head = self.scope.decoder.meant(op)
            if head and head.constant:
                found |= {abs(head.constant.value)} if isinstance(head.constant.value, int) else set()
            elif op.name.startswith("affine.") or "switch" in op.name:
                found |= numbers_in(op)
        return found

    @cached_property
    def may_not_end(self) -> bool:
        """False if it surely has no loop that nothing bounds, and no recursion."""
        order = {(root.get("sym_name") or "")[1:-1]: number for number, root in enumerate(self.roots)}
        for number, root in enumerate(self.roots):
            places = {block: place for place, block in enumerate(root.blocks())}
            for block, place in places.items():
                for op in block.ops:
                    goes_back = any(places[each] <= place for each in op.successors)
                    calls_back = "call" in op.name and any(
                        order.get(each, math.inf) <= number for each in references(op)
                    )
                    if goes_back or calls_back or _is_while(op):
                        return True
        return False

    @cached_property
    def computes_shapes(self) -> bool:
        return any(not value.type.is_static for op in self.ops for value in op.results)

    @cached_property
    def structural(self) -> set[int]:
        """The parameters that may become a size, an index or a loop bound, where most values are of no use."""
        reached = _behind([value for op in self.ops if steers(op) for value in op.operands])
        steps = _behind([each for op in self.ops if op.name in _BY_STEPS for each in op.operands[-3:-2]])
        wholly = any(op.name not in _COUNTED for op in self.ops if _may_loop(op))
        return {
            number
            for number, value in enumerate(self.parameters)
            if value in reached or (wholly and value.type.is_integer and not value.type.shape)
            if value.type.is_index or (not value.type.is_bool and ((value.type.size or 9) <= 4 or value in steps))
        }

    @cached_property
    def cast_to_index(self) -> set[int]:
        """The parameters that go into an integer which becomes an `index`."""
        casts = (op for op in self.ops if _CASTS.search(op.name) and op.results[0].type.is_index)
        reached = _behind([value for op in casts for value in op.operands])
        return {number for number, value in enumerate(self.parameters) if value in reached}

    @cached_property
    def asks_for_index(self) -> bool:
        """Whether a call or an op without a meaning may give it an `index`."""
        given = (op for op in self.ops if any(each.type.is_index for each in (*op.results, *op.operands)))
        return any("call" in op.name or lookup(op.name) is None for op in given)

    def fingerprint(self) -> list[Any]:
        """Equal for two programs that differ only in their names for values, and in locations."""
        numbers: dict[Any, int] = {}

        def number(each: Any) -> int:
            return numbers.setdefault(each, len(numbers))

        def spell(op: Op) -> tuple[Any, ...]:
            blocks = [[number(block) for block in region] for region in op.regions]
            values = [(number(value), value.type) for value in (*op.operands, *op.results)]
            said = sorted(op.properties + op.attributes)
            return op.name, said, values, len(op.results), blocks, list(map(number, op.successors))

        rows: list[Any] = [self.scope.module.attributes]
        for root in self.roots:
            rows.append(spell(root))
            for block in root.blocks():
                rows += [number(block), [(number(value), value.type) for value in block.arguments]]
                rows += map(spell, block.ops)
        return rows


def _behind(pending: list[Value]) -> set[Value]:
    """These integers, and those that they are computed from."""
    reached: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in reached and value.type.is_integer and len(value.type.shape) <= 1:
            reached.add(value)
            pending += value.op.operands if value.op else ()
    return reached


def steers(op: Op) -> bool:
    """Whether the op may take an integer operand as a size, an index or a bound."""
    entry = lookup(meant_name(op.name))
    if entry is None or "elementwise" in entry.classes or op.name.startswith(("arith.", "index.", "math.")):
        return False
    if _may_loop(op) or op.name.endswith(("call", "switch", "getelementptr")) or "dynamic" in op.name:
        return True
    may_access = op.name.startswith(("memref.", "vector.", "affine.vector")) and op.name != "vector.print"
    return bool(op.results or may_access) and any(value.type.is_index for value in op.operands)
