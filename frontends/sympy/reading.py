"""From a function in MLIR to formulas: each op is carried out on SymPy's values, with floats read as real numbers."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import sympy

from congrue import mlir
from congrue.engine.dialects.linalg import loops
from congrue.engine.dialects.linalg.bodies import block_of
from congrue.engine.dialects.stablehlo.contractions import dot_lists
from congrue.engine.dialects.stablehlo.indexing import window_dimensions
from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.heads import Decoder, Head, make_head
from congrue.engine.ir.attributes import SYMBOL
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import Type
from congrue.engine.ops import lookup
from congrue.engine.payloads import float_op
from congrue.sympy import elimination, tensors
from congrue.sympy.functions import clamped, meaning_of, number
from congrue.sympy.tensors import NoFormula, Tensor, filled, of_matrix

LARGEST_CONSTANT = 10_000  # in elements, unless all are alike

_RESHAPES = ("stablehlo.reshape", "tensor.collapse_shape", "tensor.expand_shape", "tensor.cast")


def from_mlir(
    text: str,
    arguments: Sequence[Any] | str | None = None,
    *,
    function: str | None = None,
    exact: bool = False,
    file: str = "<input>",
    mlir_opt: str | None = None,
) -> Any:
    """What a function returns, as a formula; a tuple of them unless it has one result.

    `arguments` are names or SymPy's values, by default `arg0`, `arg1`, …. `function` may be left out for `main` or
    the only public one. A constant is the simplest number that rounds to it, or under `exact` its value as a fraction.
    """
    module = mlir.read(text, file, mlir_opt).module.op
    name, entry = _entry(module, function)
    reader, types = _Reader(module, exact), [each.type for each in entry.arguments]
    given = arguments.replace(",", " ").split() if isinstance(arguments, str) else arguments
    given = [f"arg{at}" for at in range(len(types))] if given is None else list(given)
    if len(given) != len(types):
        raise CongrueError(f"error: @{name} takes {len(types)} arguments, and {len(given)} are given")
    try:
        formulas = [each.formula() for each in reader.block(entry, list(map(_argument, given, types)))]
    except (NoFormula, TypeError, ValueError) as cause:  # entries are worked out late, so SymPy may refuse late
        raise CongrueError(f"error: @{name} in {file} has no formula: {cause}") from None
    except RecursionError:
        raise CongrueError(f"error: @{name} in {file} has no formula: it is nested too deeply") from None
    return formulas[0] if len(formulas) == 1 else tuple(formulas)


def _entry(module: Op, wanted: str | None) -> tuple[str, Block]:
    defined = {name: op for name, op in module.symbols().items() if op.name == "func.func" and op.regions[0]}
    public = [name for name, op in defined.items() if op.get("sym_visibility") != '"private"']
    name = (wanted or (public[0] if len(public) == 1 else "main")).removeprefix("@")
    if name not in defined:
        hint = did_you_mean(name, list(defined)) or (defined and f"; give function= one of {', '.join(defined)}") or ""
        raise CongrueError(f"error: there is no function @{name}{hint}")
    return name, defined[name].regions[0][0]


def _require_numbers(type: Type) -> None:
    if not (type.is_float or type.is_integer) or type.kind == "memref" or not type.size:
        raise NoFormula(f"{type} is neither a real number nor a non-empty tensor of them with a static shape")


def _argument(given: Any, type: Type) -> Tensor:
    _require_numbers(type)
    shape, kind = type.shape, {"integer": True} if type.is_integer else {"real": True}
    wanted = () if not shape else (*shape, 1)[:2] if len(shape) <= 2 else shape
    if isinstance(given, str) and not shape:
        given = sympy.Symbol(given, **({} if type.is_bool else kind))
    elif isinstance(given, str):
        given = sympy.MatrixSymbol(given, *wanted) if len(shape) <= 2 else sympy.IndexedBase(given, shape, **kind)
    value = sympy.sympify(given, strict=True)
    if (found := tuple(getattr(value, "shape", None) or ())) != wanted:
        raise CongrueError(f"error: {value} has the shape {found}, and an argument of type {type} needs {wanted}")
    if not shape:
        return filled((), value)
    made = of_matrix(shape, value) if len(shape) <= 2 else Tensor(shape, lambda *index: value[index])
    return _as_booleans(made) if type.is_bool else made


def _as_booleans(tensor: Tensor) -> Tensor:
    return Tensor(tensor.shape, lambda *index: sympy.Ne(tensor.at(*index), 0))


class _Reader:
    def __init__(self, module: Op, exact: bool) -> None:
        self.functions, self.decoder, self.exact = module.symbols(), Decoder(module), exact

    def block(
        self, block: Block, arguments: Sequence[Tensor], outer: dict[Value, Tensor] | None = None
    ) -> list[Tensor]:
        values = (outer or {}) | dict(zip(block.arguments, arguments))
        *ops, last = block.ops
        if last.successors:
            raise NoFormula(f"{last.name} is control flow")
        for op in ops:
            try:
                values.update(zip(op.results, self.op(op, values)))
            except NoFormula as cause:
                raise (cause if cause.args else NoFormula(f"SymPy has no counterpart of this {op.name}")) from None
            except (TypeError, ValueError) as cause:  # SymPy's refusal, of an order on NaN for one
                raise NoFormula(f"at {op.name}: {cause}") from None
        return [values[each] for each in last.operands]

    def op(self, op: Op, values: dict[Value, Tensor]) -> list[Tensor]:
        for result in op.results:
            _require_numbers(result.type)
        if op.name == "stablehlo.composite" and (kind := elimination.NAMES.get((op.get("name") or "")[1:-1])):
            found = kind(values[op.operands[0]].matrix)
            return [of_matrix(op.results[0].type.shape, found) if found.is_Matrix else filled((), found)]
        if op.name in ("func.call", "stablehlo.composite"):
            callee = self.functions.get(SYMBOL.read(op.get("callee") or op.get("decomposition") or "@"))
            if callee is None or not callee.regions[0]:
                raise NoFormula("it calls a function that has no body")
            return self.block(callee.regions[0][0], [values[each] for each in op.operands])
        if (
            op.name == "stablehlo.case" and (index := values[op.operands[0]].fill).is_Integer
        ):  # JAX's choice of platform
            return self.block(op.regions[int(index) if 0 <= index < len(op.regions) else -1][0], (), values)
        floating = float_op(op, self.decoder)
        if floating is None or len(op.results) != 1:
            raise NoFormula
        return [self.pure(floating[0], [values[each] for each in floating[1]])]

    def pure(self, head: Head, operands: list[Tensor]) -> Tensor:
        name, attrs, shape = head.op.name, head.attrs, head.type.shape
        if head.op.is_constant:
            return self.constant(attrs["value"])
        if loops.is_structured(name):
            return self.structured(head, operands)
        match name:
            case "tensor.empty":
                return filled(shape, sympy.nan)
            case "stablehlo.iota":
                return Tensor(shape, lambda *index: sympy.S(index[attrs["iota_dimension"]]))
            case "tensor.splat":
                return filled(shape, operands[0].fill)
            case "tensor.extract":
                return filled((), operands[0].at(*(each.fill for each in operands[1:])))
            case "stablehlo.broadcast_in_dim":
                return tensors.arranged(operands[0], attrs["broadcast_dimensions"], shape)
            case "stablehlo.transpose":
                return tensors.arranged(operands[0], [attrs["permutation"].index(d) for d in range(len(shape))], shape)
            case _ if name in _RESHAPES:
                return tensors.reshaped(operands[0], shape)
            case "stablehlo.slice":
                return tensors.sliced(operands[0], attrs["start_indices"], attrs["strides"], shape)
            case "stablehlo.reverse":
                steps = [-1 if d in attrs["dimensions"] else 1 for d in range(len(shape))]
                return tensors.sliced(operands[0], [(n - 1) * (s < 0) for n, s in zip(shape, steps)], steps, shape)
            case "stablehlo.concatenate" if not head.type.is_bool:
                return tensors.joined(operands, attrs["dimension"], shape)
            case "stablehlo.dynamic_slice":
                sizes = zip(operands[1:], operands[0].shape, shape)
                starts = [clamped(start.fill, 0, whole - part) for start, whole, part in sizes]
                return tensors.picked(operands[0], lambda *index: list(map(operator.add, starts, index)), shape)
            case "stablehlo.gather" if not head.type.is_bool:
                return _gathered(head, *operands)
            case "stablehlo.pad":
                return _padded(head, *operands)
            case "stablehlo.dot_general" | "stablehlo.dot" if not head.operand_types[0].is_bool:
                return _product(head, *operands)
            case "stablehlo.reduce" if isinstance(attrs["body"], str):
                combine = self.combiner(attrs["body"], head.type.with_shape(()))
                total = tensors.reduced(combine, operands[0], attrs["dimensions"])
                return tensors.mapped(combine, [total, filled(shape, operands[1].fill)], shape, head.type.is_bool)
        if not operands or (meaning := meaning_of(head)) is None:
            raise NoFormula
        return tensors.mapped(meaning, operands, shape, any(each.is_bool for each in (head.type, *head.operand_types)))

    def combiner(self, name: str, type: Type) -> Any:
        op = lookup(name)
        if op is None or (meaning := meaning_of(make_head(op, {}, [type, type]))) is None:
            raise NoFormula
        return meaning

    def constant(self, constant: Constant) -> Tensor:
        shape, element = constant.type.shape, constant.type.element
        if constant.value is not None:
            return filled(shape, number(constant.value, element, self.exact))
        if math.prod(shape) > LARGEST_CONSTANT:
            raise NoFormula(f"a constant of type {constant.type} is too large to write out")
        entries = [tensors.numeric(number(each, element, self.exact)) for each in constant.array().ravel()]
        made = tensors.reshaped(of_matrix((len(entries),), sympy.ImmutableMatrix(entries)), shape)
        return _as_booleans(made) if element.is_bool else made

    def structured(self, head: Head, operands: list[Tensor]) -> Tensor:
        """A `linalg` op whose indices are plain loop variables, and whose reduction, if any, is a sum."""
        nest, types = loops.nest_of(head), head.own_types
        labels: list[list[Any]] = [[each.dim for each in map.results] for map in nest.maps]
        if any(None in each for each in labels) or any(each.is_bool for each in types):
            raise NoFormula
        block = block_of(head.attrs["body"], head.type.element)
        inputs = [sympy.Dummy(real=True) for _ in types]
        # The bodies of `linalg.map` and the like have no argument for the init.
        own = inputs[: len(block.arguments) - len(operands) + len(types)]
        (body,) = self.block(block, [*(filled((), each) for each in own), *operands[len(types) :]])
        term = body.fill - inputs[-1] if nest.reductions else body.fill
        used = [at for at, each in enumerate(inputs) if term.has(each)]
        if nest.reductions and term.has(inputs[-1]):
            raise NoFormula
        if nest.reductions and len(used) == 2 and term == inputs[used[0]] * inputs[used[1]]:
            factors: list[tensors.Factor] = [(operands[at], labels[at]) for at in used]
        else:
            order = [*labels[-1], *(loop for loop in range(nest.depth) if loop not in labels[-1])]
            extents = nest.extents([each.shape for each in types])
            shape = tuple(extents[loop] for loop in order)
            spread = {inputs[at]: _spread(operands[at], [order.index(d) for d in labels[at]], shape) for at in used}
            factors = [(_substituted(term, spread, shape), order)]
        if len(set(labels[-1])) < len(labels[-1]) or {d for _, each in factors for d in each} != set(range(nest.depth)):
            raise NoFormula
        if not nest.reductions:
            if len(labels[-1]) < nest.depth:
                raise NoFormula
            return factors[0][0]
        total = tensors.summed(factors, labels[-1])
        return tensors.mapped(operator.add, [total, operands[len(types) - 1]], total.shape)


def _spread(tensor: Tensor, dimensions: list[int], shape: tensors.Shape) -> Tensor:
    if len(set(dimensions)) == len(dimensions):
        return tensors.arranged(tensor, dimensions, shape)
    return Tensor(shape, lambda *index: tensor.at(*(index[d] for d in dimensions)))


def _substituted(term: Any, values: dict[Any, Tensor], shape: tensors.Shape) -> Tensor:
    """A scalar formula, applied to each element of the tensors that stand for its symbols."""
    if term in values or not term.has(*values):
        return values.get(term) or filled(shape, term)
    if term.is_Add or term.is_Mul:
        parts = [_substituted(each, values, shape) for each in term.as_two_terms()]
        return tensors.mapped(operator.add if term.is_Add else operator.mul, parts, shape)
    used = [each for each in values if term.has(each)]
    return tensors.mapped(lambda *given: term.xreplace(dict(zip(used, given))), [values[each] for each in used], shape)


def _product(head: Head, left: Tensor, right: Tensor) -> Tensor:
    numbers = head.attrs.get("dot_dimension_numbers")
    batch, right_batch, inner, right_inner = dot_lists(numbers) if numbers else ((), (), (len(left.shape) - 1,), (0,))
    shared = dict(zip((*right_batch, *right_inner), (*batch, *inner)))
    lefts = list(range(len(left.shape)))
    rights = [shared.get(d, len(lefts) + d) for d in range(len(right.shape))]
    output = [*batch, *(label for label in (*lefts, *rights) if label not in shared.values())]
    return tensors.summed([(left, lefts), (right, rights)], output)


def _gathered(head: Head, tensor: Tensor, starts: Tensor) -> Tensor:
    numbers, sizes, rank = head.attrs["dimension_numbers"], head.attrs["slice_sizes"], len(tensor.shape)
    vector = numbers.index_vector_dim

    def place(*index: Any) -> list[Any]:
        batch = [each for d, each in enumerate(index) if d not in numbers.offset_dims]
        found: list[Any] = [0] * rank
        for component, d in enumerate(numbers.start_index_map):
            at = [*batch[:vector], component, *batch[vector:]] if vector < len(starts.shape) else batch
            found[d] = clamped(starts.at(*at), 0, tensor.shape[d] - sizes[d])
        for d, source in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims):
            found[d] += batch[source - (source > vector)]
        for d, source in zip(window_dimensions(numbers, rank), numbers.offset_dims):
            found[d] += index[source]
        return found

    return tensors.picked(tensor, place, head.type.shape)


def _padded(head: Head, tensor: Tensor, padding: Tensor) -> Tensor:
    lows, highs = head.attrs["edge_padding_low"], head.attrs["edge_padding_high"]
    if any(head.attrs["interior_padding"]) or any(each < 0 for each in (*lows, *highs)) or head.type.is_bool:
        raise NoFormula
    for d, (low, high) in enumerate(zip(lows, highs)):
        if low or high:
            before, after, whole = (
                (*tensor.shape[:d], size, *tensor.shape[d + 1 :]) for size in (low, high, low + high + tensor.shape[d])
            )
            pieces = [filled(before, padding.fill), tensor, filled(after, padding.fill)]
            tensor = tensors.joined([each for each in pieces if each.shape[d]], d, whole)
    return tensor
