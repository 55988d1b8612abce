"""The `mhlo` ops that StableHLO shares. They differ in the dialect's name, and in how lists of integers are spelled."""

import re

from congrue.engine.ir.attributes import array, read_plain, write_plain
from congrue.engine.ir.nodes import Op
from congrue.mlir import edits
from congrue.mlir.edits import Edit

# These also have the same custom syntax. The others are written in generic form, as MLIR writes most of them.
_SAME_SYNTAX = """
    abs add and atan2 bitcast_convert cbrt ceil clamp compare complex constant convert cosine count_leading_zeros
    divide exponential exponential_minus_one floor get_tuple_element imag is_finite log log_plus_one logistic maximum
    minimum multiply negate not or popcnt power real reduce remainder reshape return round_nearest_afz
    round_nearest_even rsqrt select shift_left shift_right_arithmetic shift_right_logical sign sine sqrt subtract tan
    tanh tuple while xor
"""
_OTHERS = """
    after_all all_gather all_reduce all_to_all batch_norm_grad batch_norm_inference batch_norm_training broadcast
    broadcast_in_dim case cholesky collective_broadcast collective_permute composite concatenate convolution
    create_token custom_call dot dot_general dynamic_broadcast_in_dim dynamic_conv dynamic_gather dynamic_iota
    dynamic_pad dynamic_reshape dynamic_slice dynamic_update_slice einsum fft gather get_dimension_size if infeed iota
    map optimization_barrier outfeed pad partition_id real_dynamic_slice recv reduce_precision reduce_scatter
    reduce_window replica_id reverse rng rng_bit_generator scatter select_and_scatter send set_dimension_size slice sort
    torch_index_select transpose triangular_solve uniform_dequantize uniform_quantize
"""
_LISTS = """
    base_dilations broadcast_dimensions broadcast_sizes dimensions edge_padding_high edge_padding_low fft_length
    interior_padding known_expanding_dimensions known_nonexpanding_dimensions lhs_dilation limit_indices permutation
    rhs_dilation slice_sizes start_indices strides window_dilations window_dimensions window_reversal window_strides
"""
_ATTRIBUTES_AND_TYPES = (
    "channel_handle|comparison_direction|comparison_type|conv|dot|dot_algorithm|fft_type|gather|output_operand_alias"
    "|precision|result_accuracy|result_accuracy_mode|rng_algorithm|rng_distribution|scatter|transpose|type_extensions"
    "|bounds|token|replica_group_mesh_axes|axis_ref"
)
SAME_SYNTAX = frozenset(_SAME_SYNTAX.split())
SHARED = SAME_SYNTAX | frozenset(_OTHERS.split())
_LIST_KEYS = frozenset(_LISTS.split())


def has_ops(text: str, dialect: str) -> bool:
    found = edits.find(_ops(dialect, r"(\w+)", r"(\w+)"), text, dialect + ".")
    return any((op[1] or op[2]) in SHARED for op in found)


def renaming(text: str, old: str, new: str, ops: bool) -> list[Edit]:
    """Move attributes and types to the other dialect. With `ops`, also terminators and ops in custom syntax."""
    pattern = rf"[#!]{old}[.<](?:{_ATTRIBUTES_AND_TYPES})\b"
    if ops:
        pattern += "|" + _ops(old, "return" if old == "mhlo" else r"\w+", f"(?:{'|'.join(sorted(SHARED))})")
    return edits.replacing(pattern, lambda found: found[0].replace(old, new, 1), text, old)


def to_stablehlo(op: Op) -> None:
    name = op.name.removeprefix("mhlo.")
    if name in SHARED:
        pairs = [*op.properties, *(pair for pair in op.attributes if "." not in pair[0])]
        op.name = f"stablehlo.{name}"
        op.properties = tuple(sorted((key, _as_array(text) if key in _LIST_KEYS else text) for key, text in pairs))
        op.attributes = tuple(pair for pair in op.attributes if "." in pair[0])


def from_stablehlo(op: Op) -> None:
    op.name = "mhlo." + op.name.removeprefix("stablehlo.")
    op.properties = tuple((key, _as_dense(text) if key in _LIST_KEYS else text) for key, text in op.properties)


def _ops(dialect: str, generic: str, custom: str) -> str:
    return rf'"{dialect}\.{generic}"(?=\s*\(\s*[%)])|(?<![\w.@%#!$^-]){dialect}\.{custom}(?![\w.])(?!\s*=)'


def _as_array(text: str) -> str:
    found = re.fullmatch(r"dense<.*>\s*:\s*tensor<\d{1,4}x(i64|i1)>", text)
    if found is None:
        return text
    values = read_plain(text) if "<>" not in text else ()
    return array(found[1]).write(tuple(map(bool, values)) if found[1] == "i1" else values)


def _as_dense(text: str) -> str:
    found = re.match(r"array<(\w+)", text)
    if found is None:
        return text
    values = read_plain(text)
    return f"dense<{write_plain(values) if values else ''}> : tensor<{len(values)}x{found[1]}>"
