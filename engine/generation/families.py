"""The kinds of program that the fuzzer draws. Each is asked for a program of a few of its ops."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from random import Random
from typing import NamedTuple

from congrue.engine import ops
from congrue.engine.generation import control_flow, dataflow, indexed_flow
from congrue.engine.generation.op_samples import MISFIT
from congrue.engine.generation.steps.draft import STEPS, Draft
from congrue.engine.generation.witnesses import DefinedProgramGenerator
from congrue.engine.ir.types import parse_type

_STEP_MODULES = ("scalars", "views", "memrefs", "linalg", "loops", "affine", "vectors", "transfers", "tosa")
_MIXES = "arith.addi arith.muli arith.subi arith.addf arith.mulf arith.select arith.cmpi arith.extsi arith.trunci"
_LOADS = "memref.load memref.store memref.subview memref.alloc memref.copy"
_SLICES = "tensor.extract_slice tensor.insert_slice tensor.collapse_shape tensor.expand_shape tensor.cast tensor.pad"
_TRANSFERS = "vector.transfer_read vector.transfer_write"
_ACCESSES = "affine.for affine.load affine.store affine.apply"

# A name, the kind of value that its programs are about, the steps of its own, and those that keep them company.
_DRAFTED = (
    ("scalars", "scalar", "arith", "scf.if scf.for"),
    ("elementwise vectors", "vector", "arith", "vector.broadcast vector.extract vector.transpose vector.shape_cast"),
    ("tensors", "tensor", "tensor", f"linalg.fill linalg.generic arith.addi arith.addf scf.for {_TRANSFERS}"),
    ("linalg on tensors", "tensor", "linalg", f"{_SLICES} linalg.generic linalg.generic tensor.dim tensor.extract"),
    ("linalg on buffers", "memref", "linalg", f"{_LOADS} memref.cast linalg.generic"),
    ("buffers", "memref", "memref", f"{_LOADS} scf.for scf.if affine.load vector.load vector.store {_TRANSFERS}"),
    ("affine", "memref", "affine", f"{_ACCESSES} arith.addi arith.muli"),
    ("scf on scalars", "scalar", "scf", f"{_MIXES} arith.divsi arith.remui arith.minsi memref.load memref.store"),
    (
        "scf on tensors",
        "tensor",
        "scf",
        f"{_SLICES} {_TRANSFERS} tensor.insert tensor.extract tensor.dim linalg.generic",
    ),
    ("scf on buffers", "memref", "scf", f"{_LOADS} {_TRANSFERS} arith.addi"),
    ("vectors", "vector", "vector", _MIXES),
    ("vectors in buffers", "memref", "vector", f"{_LOADS} {_TRANSFERS} memref.expand_shape memref.collapse_shape"),
    ("TOSA", "tensor", "tosa", ""),
)
_ELEMENTS = ("i1", "i7", "i8", "i16", "i32", "i32", "i64", "index", "f16", "f32", "f32", "f64")


class Family(NamedTuple):
    name: str
    ops: Sequence[str]
    write: Callable[[Random, Sequence[str]], str]  # a module with a function @f that is rich in these ops


def _drafted(kind: str, own: str, company: str, random: Random, chosen: Sequence[str]) -> str:
    every = {name: write for family in STEPS.values() for name, write in family.items()}
    others = random.sample(company.split(), min(random.choice((0, 1, 2, 3)), len(company.split())))
    names = (
        [*chosen, *random.choices(company.split(), k=3) * len(chosen)] if own == "scf" else [*chosen, *chosen, *others]
    )
    draft = Draft(random, [every[name] for name in names], kind)
    if own == "tosa":
        draft.constant_op, draft.hiding = "tosa.const", random.choice((0, 0, 0, 0, 0.3))
        draft.sizes = tuple(filter(None, draft.sizes))
    draft.grow(random.choice((0, 1, 1, 2)) + 1 if own not in ("scf", "affine") else 1)
    draft.grow(1, [every[chosen[0]]])
    if own not in ("scf", "affine") or random.random() < 0.4:
        draft.grow(random.choice((1, 1, 2, 3, 5)))
    return draft.function()


def _sampled(is_defined: bool, elements: Sequence[str], random: Random, chosen: Sequence[str]) -> str:
    kind = DefinedProgramGenerator if is_defined else dataflow.ProgramGenerator
    generator = kind(dataflow.select_ops(chosen), list(map(parse_type, elements)))
    with suppress(*MISFIT):
        if roots := generator.grow(random.getrandbits(48), random.randint(2, 7)):
            return dataflow.to_text({"f": roots})
    return ""


def _from_tables(name: str, dialects: str, elements: Sequence[str], is_defined: bool = False) -> Family:
    chosen = [op.name for op in dataflow.select_ops(dialects.split()) if op.effect is not ops.Effect.PINNED]
    return Family(name, chosen, partial(_sampled, is_defined, elements))


def _whole(program: Callable[[int], str], random: Random, _: Sequence[str]) -> str:
    return program(random.getrandbits(48))


@cache
def _built_in() -> list[Family]:
    for module in _STEP_MODULES:
        import_module(f"congrue.engine.generation.steps.{module}")
    return [
        *(Family(name, list(STEPS[own]), partial(_drafted, kind, own, others)) for name, kind, own, others in _DRAFTED),
        _from_tables("sampled arithmetic", "arith math index", _ELEMENTS),
        _from_tables("complex numbers", "complex", ()),
        _from_tables("sampled tensors", "tensor linalg", _ELEMENTS, is_defined=True),
        _from_tables("StableHLO", "stablehlo chlo", ()),
        Family(
            "calls and jumps", ["func.call", "cf.br", "cf.cond_br", "scf.while"], partial(_whole, control_flow.program)
        ),
        Family(
            "mixed control flow",
            ["affine.for", "affine.if", "scf.for", "scf.if"],
            partial(_whole, indexed_flow.program),
        ),
    ]


def families() -> dict[str, Family]:
    """By name. The ops that the user has described are a family too."""
    own = [op.name for op in ops.user_ops() if op.meaning and op.effect.floats and not op.is_constant]
    found = [*_built_in(), *([Family("your ops", own, partial(_sampled, False, ()))] if own else [])]
    return {each.name: each for each in found}
