"""Hypothesis strategies for values and for whole programs."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from congrue import mlir
from congrue.engine import sampling
from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.generation import control_flow, dataflow
from congrue.engine.generation.elements import as_array, edges
from congrue.engine.heads import Head
from congrue.engine.ir.constants import from_bits, to_bits
from congrue.engine.ir.types import Type, parse_type
from congrue.mlir.converter import find_converter

CONTROL_FLOW = frozenset({"scf", "cf", "func", "memref"})
_SEEDS = st.integers(0, 2**32 - 1)


def values(type: str, *, poison: bool = False, max_size: int = 4) -> st.SearchStrategy[np.ndarray]:
    """NumPy arrays of an MLIR type, rich in edge values, as `congrue.run` takes them. A scalar has no dimensions.

    A dynamic size is at most `max_size`. With `poison` they are masked arrays.
    """
    read = _numeric(type)
    element, dynamic = read.element, st.integers(0, max_size)
    sizes = st.tuples(*(dynamic if size is None else st.just(size) for size in read.shape))
    shapes = sizes if read.is_ranked else st.lists(dynamic, max_size=3).map(tuple)
    kinds: list[st.SearchStrategy[Any]] = [st.integers(-4, 4), st.sampled_from(edges(element))]
    kinds += [st.floats()] if element.is_float else []
    patterns = st.one_of(kinds).map(lambda number: to_bits(element, number)) | st.integers(0, 2**element.width - 1)

    @st.composite
    def arrays(draw: st.DrawFn) -> np.ndarray:
        shape = draw(shapes)
        count = min(math.prod(shape), 64)  # larger ones repeat these, which keeps examples small enough to shrink
        drawn = [from_bits(element, each) for each in draw(st.lists(patterns, min_size=count, max_size=count))]
        data = np.resize(as_array(element, drawn), shape)
        if not poison:
            return data
        places = draw(st.sets(st.integers(0, max(data.size - 1, 0)), max_size=3))
        return np.ma.masked_array(data, np.isin(np.arange(data.size), list(places)).reshape(shape))

    return arrays()


def arguments(program: str, function: str | None = None, **options: Any) -> st.SearchStrategy[tuple[np.ndarray, ...]]:
    """A value for each parameter of the named function, or of the first. The options are those of `values`."""
    found = {name: op for name, op in mlir.read(program).module.op.symbols().items() if op.get("function_type")}
    name = function or next(iter(found), "main")
    if name not in found:
        raise CongrueError(f"error: there is no function @{name}{did_you_mean(name, list(found))}")
    signature = parse_type(found[name].get("function_type") or "")
    return st.tuples(*(values(each.text, **options) for each in signature.members))


def programs(
    *ops: str,
    without: str | Iterable[str] = (),
    elements: str | Iterable[str] = (),
    tensors: bool = True,
    flags: bool = True,
    max_ops: int = 10,
    mlir_opt: str | None = None,
) -> st.SearchStrategy[str]:
    """The text of valid programs with one public function, `@f`.

    `ops` and `without` name dialects or ops, with `*` for anything; the default is "arith". `elements` limits the
    element types, beside `i1` and `index`. `flags` allows overflow and fast-math flags. What is valid varies
    with MLIR's version, so the converter has the last word: `mlir_opt` names your own.
    Any of "scf", "cf", "func" and "memref" adds programs on `i32` that mix all four, and heed no option.
    """
    plain = [name for name in ops if name not in CONTROL_FLOW] if ops else ["arith"]
    kinds = [st.builds(control_flow.program, _SEEDS, hazards=st.booleans())] if CONTROL_FLOW & set(ops) else []
    if not plain:
        return kinds[0]
    if max_ops < 1:
        raise CongrueError("error: max_ops must be at least 1")

    def accepts(head: Head) -> bool:
        is_shaped = any(each.is_shaped for each in (*head.types, *head.operand_types))
        return (flags or not head.flags) and (tensors or not is_shaped)

    chosen = dataflow.select_ops(plain, _several(without))
    liked = [_numeric(each).element for each in _several(elements)]
    uses = [
        (op, roots)
        for op in chosen
        for n in range(3)
        if (roots := dataflow.ProgramGenerator([op], liked, accepts).grow(n, 1))
    ]
    validity = _validate([dataflow.to_text({"f": roots}) for _, roots in uses], mlir_opt)
    chosen = list(dict.fromkeys(op for (op, _), is_valid in zip(uses, validity) if is_valid))
    if not chosen:
        raise CongrueError("error: none of these ops takes these types")
    generator = dataflow.ProgramGenerator(chosen, liked, accepts)

    @st.composite
    def straight(draw: st.DrawFn) -> str:
        roots = generator.grow(draw(_SEEDS), max_ops)
        # Each op has a byte of its own, which cuts it out when Hypothesis shrinks it to zero.
        made = dataflow.operations(roots)
        kept = draw(st.binary(min_size=len(made), max_size=len(made)))
        roots = dataflow.prune(roots, {each for each, byte in zip(made, kept) if not byte})
        text = dataflow.to_text({"f": roots})
        assume(roots and all(_validate([text], mlir_opt)))
        return text

    return st.one_of(straight(), *kinds)


def _validate(texts: Sequence[str], mlir_opt: str | None = None) -> list[bool]:
    """Whether MLIR takes each. Some of its verifiers look at constant operands, which the tables' types do not."""
    marker = "// -----"
    outcome = find_converter(mlir_opt).start([f"\n{marker}\n".join(texts)], ["--split-input-file"]).finish()
    return [bool(part.strip()) for part in outcome.output.split(marker)][: len(texts)]


def _several(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _numeric(text: str) -> Type:
    try:
        type = parse_type(text)
    except ValueError:
        type = None
    if type is None or type.element.kind not in sampling.NUMBERS:
        raise CongrueError(f"error: '{text}' is not a type of integers or floats")
    return type
