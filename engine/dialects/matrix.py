"""Dense linear algebra as pure ops. JAX's calls are raised to these for the rules, and written back afterwards.

`matrix.factor` gives its operand again, and costs what factoring it does. The other ops are functions of that matrix,
and cost only what is left to do with its factors. So laws speak of the matrix, and extraction shares its factors.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from congrue.engine import ops, sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects.stablehlo import factorising, overheads
from congrue.engine.dialects.stablehlo.common import FALSE_BY_DEFAULT, INEXACT, NUMBERS, shape_of
from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.dialects.stablehlo.factorising import Data, Solver, doubles, real_type
from congrue.engine.dialects.stablehlo.lapack import PREFIXES
from congrue.engine.dialects.stablehlo.run_time_checks import run_checked
from congrue.engine.heads import Head, make_head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import F32, I1, I32, Shape, Type, tensor
from congrue.engine.ops import Attrs, Sample, Work, elements, per_element, require, signatures, size_in_bytes
from congrue.engine.ops.signature_syntax import read_signature

if TYPE_CHECKING:
    from random import Random

# In FLOPs for each n³.
_FACTORING = {"lu": 2 / 3, "cholesky": 1 / 3, "eigh": 9}
_SAMPLED = ("f32", "f32", "f64", "f64", "complex<f32>", "complex<f64>")


def _shape(type: Type) -> Shape:
    shape = shape_of(type, static=True)
    require(0 not in shape, "a matrix is empty")
    return shape


def _define(
    name: str, form: str, meaning: Callable[..., Data], gives: Callable[[Type], Type] | None = None, **description: Any
) -> None:
    """`meaning` takes a Solver, the operands as doubles, and the attributes. `gives` is the result's element."""

    def result_elements(_: object, operands: list[Type]) -> list[Type]:
        element = operands[0].element
        require(element in PREFIXES and all(each.element is element for each in operands), "LAPACK has no such type")
        return [gives(element) if gives else element]

    def run(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
        solver = Solver(m, *operands)
        return solver.result(meaning(solver, *map(doubles, operands), **head.attrs), head.type.element)

    def sample(random: Random, wanted: Type | None) -> Sample:
        shape = wanted.shape if wanted else sampling.shape(random, least_rank=signature.least_rank)
        element = (
            wanted.element if wanted and wanted.element in PREFIXES else attributes.TYPE.read(random.choice(_SAMPLED))
        )
        drawn = signatures.sample(signature, INEXACT, INEXACT, random, element.with_shape(shape))
        return drawn._replace(result=wanted or result_elements({}, [element])[0].with_shape(shape))

    signature = read_signature(form, {})["signature"]._replace(elements=result_elements, shape_of=_shape)
    ops.define(
        f"matrix.{name}",
        form.partition("->")[0].count("["),
        signature=signature,
        takes=INEXACT,
        gives=NUMBERS if gives else None,
        sample=sample,
        meaning=partial(run_checked, run),
        constant_op="stablehlo.constant",
        folds=False,
        **description,
    )


def _side(head: Head) -> int:
    return head.operand_types[0].shape[-1] or 0


def _factor(_: Solver, a: Data, method: str, symmetric: bool) -> Data:
    if method == "lu" and not symmetric:
        return a
    has_failed = sem.np.isnan(factorising.lower_cholesky(a)[..., 0, 0]) if method == "cholesky" else sem.np.False_
    return factorising.with_nan(factorising.hermitian(a), has_failed)


def _log_determinant(solver: Solver, f: Data) -> Data:
    """Singular, where a pivot is zero, whatever the others are."""
    sizes = abs(solver.lu(f)[0].diagonal(0, -2, -1))
    logs = sem.np.log(sizes)[..., None]
    return sem.np.where((sizes == 0).any(-1), -sem.np.inf, solver.nearby(logs, lambda: abs(logs)).sum((-2, -1)))


def _determinant_sign(solver: Solver, f: Data) -> Data:
    packed, pivots = solver.lu(f)
    diagonal = packed.diagonal(0, -2, -1)
    signs = diagonal / abs(diagonal) if f.dtype.kind == "c" else sem.np.where(diagonal < 0, -1.0, 1.0)
    signs = sem.np.where(pivots == sem.np.arange(f.shape[-1]), signs, -signs)
    return sem.np.where((diagonal == 0).any(-1), 0, signs.prod(-1))


def _factoring(head: Head) -> Work:
    is_tried = head.attrs["symmetric"] and head.attrs["method"] == "lu"
    work = per_element(_FACTORING["cholesky" if is_tried else head.attrs["method"]] * _side(head))(head)
    return overheads.of_library_call(work, head.type, overheads.PASSES_TO_TRY_CHOLESKY if is_tried else 1)


def _reading(head: Head) -> Work:
    """Of an op that hands on a part of the factorisation."""
    return Work(0, size_in_bytes(head.type))


def _along_diagonal(head: Head) -> Work:
    return Work(elements(head.type) * _side(head), size_in_bytes(head.type) * _side(head))


_SQUARE, _VECTOR, _SCALAR = (f"T[..., n, n] -> T[...{rest}]" for rest in (", n, n", ", n", ""))

_define(
    "factor",
    _SQUARE,
    _factor,
    # An LU that is `symmetric` reads the lower triangle. It is got from a Cholesky factor, unless there is none.
    attributes={"method": attributes.named('"{}"', *_FACTORING), "symmetric": FALSE_BY_DEFAULT},
    work=_factoring,
)
_define(
    "solve",
    "T[..., n, n], T[..., n, k] -> T[..., n, k] for each k",
    lambda solver, f, b, transposed: solver.solve(f.swapaxes(-1, -2) if transposed else f, b),
    attributes={"transposed": FALSE_BY_DEFAULT},
    work=lambda head: overheads.of_library_call(per_element(2 * _side(head))(head), head.operand_types[0], 2),
)
_define(
    "tridiagonal_solve",
    "T[..., n], T[..., n], T[..., n], T[..., n, k] -> T[..., n, k] for each k",
    Solver.tridiagonal_solve,
    work=per_element(8),
)
_define("log_determinant", _SCALAR, _log_determinant, real_type, work=_along_diagonal)
_define("determinant_sign", _SCALAR, _determinant_sign, work=_along_diagonal)
_define("cholesky", _SQUARE, lambda solver, f: sem.np.tril(solver.cholesky(f)), work=_reading)
# These three must agree on the pivots, so none of them strays.
_define("lu", _SQUARE, lambda _, f: factorising.pivoted_lu(f)[0], work=_reading)
_define("pivots", _VECTOR, lambda _, f: factorising.pivoted_lu(f)[1], lambda _: I32, work=_reading)
_define(
    "permutation",
    _VECTOR,
    lambda _, f: factorising.permutation_of(factorising.pivoted_lu(f)[1], f.shape[-1]),
    lambda _: I32,
    work=_reading,
)
_define("eigenvalues", _VECTOR, lambda solver, f: solver.eigh(f)[0], real_type, work=_reading)
_define("eigenvectors", _SQUARE, lambda solver, f: solver.eigh(f)[1], work=_reading)


def _dense_heads(attrs: Attrs, operands: Sequence[Type]) -> tuple[Head, Head]:
    """The factorisation and its reader, for which a `checked` stands."""
    factor, reader = (ops.lookup(f"matrix.{name}") for name in ("factor", attrs["reader"]))
    assert factor and reader
    how = {"transposed": attrs["transposed"]} if attrs["reader"] == "solve" else {}
    require(len(operands) == 2 + reader.arity, "the reader takes other operands")
    return make_head(factor, {"method": attrs["method"]}, operands[:1]), make_head(
        reader, how, [operands[0], *operands[3:]]
    )


def _checked_type(attrs: Attrs, operands: Sequence[Type], _: Type | None) -> Type:
    require(operands[1] is tensor((), I1), "the outcome of a check is one boolean")
    require(operands[2] is _dense_heads(attrs, operands)[1].type, "the value is not of the reader's type")
    return operands[2]


def _checked(m: sem.Machine, head: Head, a: sem.Array, passes: sem.Array, value: sem.Array, *b: sem.Array) -> sem.Array:
    factor, reader = _dense_heads(head.attrs, head.operand_types)
    return sem.where(passes, value, m.apply(reader, *m.apply(factor, a), *b)[0])


def _sample_checked(random: Random, wanted: Type | None) -> Sample:
    given = wanted or tensor((2, 1), F32)
    a = given.with_shape((*given.shape[:-1], *given.shape[-2:-1]))
    return Sample({"reader": "solve", "method": "lu"}, [a, tensor((), I1), given, given], given)


# `checked(a, passes, value, b…)` is the value if a check passes, and else `reader(factor(a), b…)`. That is taken to be
# rare, and becomes a branch, so it is not charged for.
ops.define(
    "matrix.checked",
    3,
    variadic=True,
    attributes={
        "reader": attributes.named('"{}"', "solve", "log_determinant", "determinant_sign", "cholesky"),
        "method": attributes.named('"{}"', "lu", "cholesky"),
        "transposed": FALSE_BY_DEFAULT,
    },
    infer=_checked_type,
    takes=INEXACT,
    sample=_sample_checked,
    meaning=_checked,
    work=_reading,
    constant_op="stablehlo.constant",
    folds=False,
)


def _product_head(attrs: Attrs, operands: Sequence[Type]) -> Head:
    a, passes, value, b = operands
    require(passes is tensor((), I1) and len(_shape(a)) > 1, "it takes matrices and one boolean")
    *batch, row, column = range(len(a.shape))
    numbers = dot_numbers(batch, batch, [row if attrs["transposed"] else column], [row])
    dot = ops.lookup("stablehlo.dot_general")
    assert dot
    head = make_head(dot, {"dot_dimension_numbers": numbers}, [a, b])
    require(head.type is value, "the value is not of the product's type")
    return head


def _checked_product(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    a, passes, value, b = operands
    return sem.where(passes, value, m.apply(_product_head(head.attrs, head.operand_types), a, b)[0])


# Likewise for the product of `a`, or of its transpose, with `b`.
ops.define(
    "matrix.checked_product",
    4,
    attributes={"transposed": FALSE_BY_DEFAULT},
    infer=lambda attrs, operands, _: _product_head(attrs, operands).type,
    takes=INEXACT,
    sample=lambda random, wanted: _sample_checked(random, wanted)._replace(attrs={}),
    meaning=_checked_product,
    work=_reading,
    constant_op="stablehlo.constant",
    folds=False,
)
