"""The kinds of program that the soak generates, each with the oracle that can run it."""

from collections.abc import Callable
from functools import cached_property, partial
from random import Random
from typing import Any, NamedTuple

from congrue import Rules
from congrue.engine.generation import control_flow, dataflow, indexed_flow
from congrue.engine.generation.op_samples import takes_extent
from congrue.engine.generation.witnesses import DefinedProgramGenerator
from congrue.engine.heads import Head
from congrue.engine.ir.types import Type, parse_type
from congrue.engine.ops import Effect
from congrue.engine.terms import RESULT
from congrue.engine.verification.templates import left_sides
from soaking import batches, chains, oracles, trials
from soaking.drafts import Sample
from soaking.hlo import LongSum, Style
from soaking.scalars import Scalars
from soaking.tallies import Tally


class Family(NamedTuple):
    share: float  # of all programs
    batch: int  # programs in one module
    write: Callable[[Random, int], str]  # a module with the public functions f0, f1, …
    oracle: oracles.Oracle | None  # None where only Congrue's interpreter can run them

    def soak(self, random: Random, count: int, tally: Tally, **options: Any) -> None:
        batches.soak(self.write(random, count), self.oracle, random, tally, **options)


class Drafted(NamedTuple):
    """A family that owes nothing to Congrue's tables or its interpreter."""

    share: float
    batch: int
    draw: Callable[[Random], Sample]
    oracle: oracles.Oracle
    to_linalg: bool = False  # by StableHLO's own lowering

    def soak(self, random: Random, count: int, tally: Tally, **options: Any) -> None:
        samples = [self.draw(random) for _ in range(count)]
        if self.to_linalg:
            texts = oracles.lowered_to_linalg([each.text for each in samples])
            tally.counts.update(tally.refuse(each) for each in texts if isinstance(each, oracles.Refused))
            samples = [Sample(text, each.rows) for text, each in zip(texts, samples) if isinstance(text, str)]
        trials.soak(samples, self.oracle, tally, **options)


class Grown:
    """Programs from the dialect tables, most of them around something that a rule of the library rewrites."""

    def __init__(
        self,
        ops: str,
        without: str,
        elements: str,
        accepts: Callable[[Type], bool],
        size: int,
        is_defined: bool = False,
    ) -> None:
        self.names, self.without, self.elements = ops.split(), without.split(), elements.split()
        self.accepts, self.size, self.is_defined = accepts, size, is_defined

    @cached_property
    def generator(self) -> dataflow.ProgramGenerator:
        chosen = dataflow.select_ops(self.names, self.without)
        if not any("all_reduce" in name for name in self.names):
            chosen = [op for op in chosen if op.effect is not Effect.PINNED]
        known = {*chosen, RESULT}

        def accepts(head: Head) -> bool:
            is_known = head.op in known or head.op.is_constant or head.key == "leaf"
            return is_known and all(map(self.accepts, (*head.types, *head.operand_types))) and _suits_oracles(head)

        kind = DefinedProgramGenerator if self.is_defined else dataflow.ProgramGenerator
        return kind(chosen, list(map(parse_type, self.elements)), accepts)

    def __call__(self, random: Random, count: int) -> str:
        self.generator.use_templates(left_sides(Rules.built_in(), self.generator, random, count // 4 + 1))
        return dataflow.to_text(self.generator.functions(random, count, self.size))


def _suits_oracles(head: Head) -> bool:
    """False for what an oracle is known to lack or to get wrong."""
    if head.attrs.get("compare_type") == "UNSIGNED":  # on signed integers XLA refuses it, and the reference ignores it
        return head.operand_types[0].is_unsigned or head.operand_types[0].is_bool
    if head.attrs.get("compare_type") == "TOTALORDER":  # the reference ignores this too, and no integer has it
        return False
    if head.op.name.startswith("stablehlo."):  # the reference interpreter reads an unsigned index as signed
        return not any(each.is_unsigned and takes_extent(head, n) for n, each in enumerate(head.operand_types))
    if head.op.name == "linalg.map":  # bufferization takes it for granted that the body does not read its init
        block = head.attrs["body"].block
        return not any(block.arguments[-1 - head.attrs["body"].captures] in op.operands for op in block.ops)
    is_newer = "nneg" in head.flags or ("exact" in head.flags and "index_cast" in head.op.name)
    is_wide_index = head.op.name.endswith("_extended") and head.types[0].is_index
    is_odd_power = head.op.name.endswith("powi") and (head.operand_types[1].is_bool or head.type.is_index)
    return not (is_newer or is_wide_index or is_odd_power) and head.attrs.get("roundingmode") is None


def _one_by_one(program: Callable[[int, str], str], random: Random, count: int) -> str:
    return "\n".join(program(random.getrandbits(48), f"f{number}") for number in range(count))


def _is_scalar(type: Type) -> bool:
    return not type.is_shaped and type.element.kind != "other"


def _is_ranked(type: Type) -> bool:
    return type.is_ranked and type.kind != "vector" and type.element.kind != "other" and 0 not in type.shape


def _is_static(type: Type) -> bool:
    return type.is_static and not type.is_index and type.kind == "tensor" and 0 not in type.shape


def _of(dialect: str, names: str) -> str:
    return " ".join(f"{dialect}.{name}" for name in names.split())


# LLVM 22, whose runner this is, lacks these or cannot lower them.
_NEWER = (
    "arith.convertf arith.flush_denormals arith.m??imumnumf arith.subui_extended math.isnormal math.isinf math.clampf"
)
_UNBUFFERIZED = "tensor.bitcast tensor.gather tensor.scatter"
_NATIVE = "i1 i4 i8 i8 i16 i32 i32 i64 f32 f32 f64"
_SOME_ARITH = "arith.addi arith.muli arith.subi arith.addf arith.mulf arith.select arith.cmpi arith.index_cast"
_SOME_SHAPE = "shape.shape_of shape.get_extent shape.rank shape.add shape.mul"
_HLO_INTEGERS = "i1 i8 i32 i32 i64 ui8 ui32"
# jaxlib does not run these. Its interpreter also aborts on most layouts of a convolution.
_HLO_UNSUPPORTED = _of(
    "stablehlo",
    "dynamic_conv real_dynamic_slice set_dimension_size broadcast dot cholesky triangular_solve fma exp2 log2",
)
_COLLECTIVES = "all_reduce all_gather reduce_scatter all_to_all"
_SHARD = f"{_of('shard', f'{_COLLECTIVES} all_slice broadcast')} arith.addi arith.maxsi"
_HLO_DEVICES = _of(
    "stablehlo", f"{_COLLECTIVES} collective_permute add maximum multiply reshape transpose slice convert"
)

_SIZED = "dynamic_reshape dynamic_broadcast dynamic_broadcast dynamic_iota dynamic_pad real_dynamic_slice measure"
_DYNAMIC = Style("i32 i32 i8 f32 f32 i1", f"{_SIZED} slice pad concatenate broadcast", hides_sizes=True)
_BF16 = Style("bf16", "unary binary binary reduce reduce dot dot truncate reduce_precision convolve")
_COMPLEX = Style(
    "complex<f32> complex<f32> complex<f32> complex<f64> f32", "parts parts square unary unary binary twice convert"
)
_QUANTISED = Style("f32", "convert twice twice twice undo binary", without="update reverse", quantises=True)
_MIXED = Style(
    "bf16 bf16 f16 f32 f32 f64 i8 i8 ui8 i32",
    "convert convert undo undo dot dot dot dot reduce reduce convolve reduce_precision truncate",
    mixes_precisions=True,
)
# The runner's transcendentals and complex quotients are not the only right ones, and the rest is not lowered.
_NOT_IN_LINALG = (
    "exponential exponential_minus_one log log_plus_one tanh cosine rsqrt power square sort scatter reduce_window"
)


def _in_linalg(share: float, style: Style, elements: str = "", without: str = "") -> Drafted:
    style = style._replace(elements=elements or style.elements, without=f"{_NOT_IN_LINALG} {without}")
    return Drafted(share, 60, style, oracles.mlir_runner, to_linalg=True)


_VECTOR_RUNNER = partial(oracles.mlir_runner, first=oracles.VECTOR_LOWERING)

FAMILIES: dict[str, Family | Drafted] = {
    "arith": Family(0.12, 400, Grown("arith", _NEWER, _NATIVE, _is_scalar, 10), oracles.mlir_runner),
    "math, index, affine": Family(
        0.08, 400, Grown("arith math index affine", _NEWER, _NATIVE, _is_scalar, 8), oracles.mlir_runner
    ),
    "tensor, shape": Family(
        0.015,
        100,
        Grown(f"tensor {_SOME_SHAPE} {_SOME_ARITH}", _UNBUFFERIZED, _NATIVE, _is_ranked, 5),
        oracles.mlir_runner,
    ),
    "dynamic slices": Family(
        0.01,
        100,
        Grown("tensor", f"{_UNBUFFERIZED} tensor.empty", "i32", _is_ranked, 6, is_defined=True),
        oracles.mlir_runner,
    ),
    "linalg": Family(0.006, 50, Grown("linalg tensor", _UNBUFFERIZED, _NATIVE, _is_ranked, 3), oracles.mlir_runner),
    "linalg chains": Family(0.004, 25, chains.FUSIBLE, oracles.mlir_runner),
    "TOSA views": Family(0.002, 25, chains.TOSA_VIEWS, partial(oracles.mlir_runner, first=oracles.TOSA_LOWERING)),
    "vector views": Family(0.002, 25, chains.VECTOR_VIEWS, _VECTOR_RUNNER),
    # MLIR 22 takes some transfers to overwrite their whole tensor, so its runner is no oracle for these.
    "vectors in tensors": Family(0.002, 25, chains.IN_TENSORS, None),
    "vectors in buffers": Family(0.002, 25, chains.IN_BUFFERS, None),
    "scf, cf, func, memref": Family(0.002, 25, partial(_one_by_one, control_flow.program), oracles.mlir_runner),
    "affine, views, calls": Family(0.002, 25, partial(_one_by_one, indexed_flow.program), oracles.mlir_runner),
    "stablehlo": Family(
        0.08,
        200,
        Grown(
            "stablehlo",
            f"{_HLO_UNSUPPORTED} stablehlo.convolution",
            f"{_HLO_INTEGERS} f16 bf16 f32 f32 f64",
            _is_static,
            7,
        ),
        oracles.reference_interpreter,
    ),
    "stablehlo on integers": Family(
        0.004, 50, Grown("stablehlo", _HLO_UNSUPPORTED, _HLO_INTEGERS, _is_static, 6), oracles.xla
    ),
    "dynamic shapes": Drafted(0.16, 200, _DYNAMIC, oracles.reference_interpreter),
    "bf16": Drafted(0.11, 200, _BF16, oracles.reference_interpreter),
    "complex": Drafted(0.1, 200, _COMPLEX, oracles.reference_interpreter),
    "quantised": Drafted(0.04, 200, _QUANTISED, oracles.reference_interpreter),
    "mixed precision": Drafted(0.13, 200, _MIXED, oracles.reference_interpreter),
    "constant sums": Drafted(0.005, 40, LongSum("bf16 bf16 f16 f32 f32 complex<f32> i8", 300_000), oracles.xla),
    "dynamic shapes in linalg": _in_linalg(0.008, _DYNAMIC, without="hidden_growth dynamic_pad dynamic_reshape"),
    "complex in linalg": _in_linalg(0.003, _COMPLEX, without="sqrt abs divide"),
    "bf16 and mixed precision in linalg": _in_linalg(0.006, _MIXED, "bf16 bf16 bf16 f16 f32 i8 i16"),
    "constant sums in linalg": Drafted(
        0.003, 30, LongSum("bf16 f16 f32 i8", 5000, _NOT_IN_LINALG), oracles.mlir_runner, to_linalg=True
    ),
    "bf16 and mixed precision in arith": Drafted(
        0.09, 300, Scalars("bf16 bf16 bf16 f16 f32 f64 i8 i16"), oracles.mlir_runner
    ),
    "complex scalars": Drafted(0.026, 300, Scalars("complex<f32> complex<f32> complex<f64> f32"), oracles.mlir_runner),
    "all of shape and tensor": Family(0.003, 100, Grown("shape tensor", "", "", lambda _: True, 5), None),
    "shard": Family(0.001, 1, Grown(_SHARD, "", "i8 i32 f32", _is_ranked, 5), None),
    "stablehlo collectives": Family(0.001, 1, Grown(_HLO_DEVICES, "", "i32 ui8 f32", _is_static, 5), None),
}
