"""Matrix products, convolutions and pooling, each as one line of index notation.

A line gives the loops in order, then the indices of each operand. A loop that the init lacks is a reduction.
`D`, `H` and `W` walk a window: where one is a loop, the first operand's `h` is `h * stride + H * dilation`.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.dialects.linalg.bodies import CAST, BodyBuilder
from congrue.engine.dialects.linalg.loops import (
    ARITHMETIC,
    Nest,
    define_structured,
    sample_init,
    sample_inputs,
    spell_maps,
)
from congrue.engine.heads import Body
from congrue.engine.ir import affine
from congrue.engine.ir.attributes import Attribute, read_integers, write_plain
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Sample, require

if TYPE_CHECKING:
    from random import Random


# These take other maps in `indexing_maps`, and a `cast`.
_MATMULS = {
    "matmul": "mnk mk kn mn",
    "batch_matmul": "bmnk bmk bkn bmn",
    "batch_reduce_matmul": "bmnk bmk bkn mn",
}
# A `_` is a scalar zero point.
_PRODUCTS = {
    "dot": "k k k _",
    "matvec": "mk mk k m",
    "vecmat": "nk k kn n",
    "batch_matvec": "bmk bmk bk bm",
    "batch_vecmat": "bnk bk bkn bn",
    "mmt4d": "mnkxyz mkxz nkyz mnxy",
    "batch_mmt4d": "bmnkxyz bmkxz bnkyz bmnxy",
    "quantized_matmul": "mnk mk kn _ _ mn",
    "quantized_batch_matmul": "bmnk bmk bkn _ _ bmn",
    "conv_1d": "wW w W w",
    "conv_2d": "hwHW hw HW hw",
    "conv_3d": "dhwDHW dhw DHW dhw",
}
_CONVOLUTIONS = {
    "conv_1d_nwc_wcf": "nwfWc nwc Wcf nwf",
    "conv_1d_ncw_fcw": "nfwcW ncw fcW nfw",
    "conv_2d_nhwc_hwcf": "nhwfHWc nhwc HWcf nhwf",
    "conv_2d_nhwc_fhwc": "nhwfHWc nhwc fHWc nhwf",
    "conv_2d_nchw_fchw": "nfhwcHW nchw fcHW nfhw",
    "conv_2d_ngchw_fgchw": "ngfhwcHW ngchw fgcHW ngfhw",
    "conv_2d_ngchw_gfchw": "ngfhwcHW ngchw gfcHW ngfhw",
    "conv_2d_nhwgc_gfhwc": "nhwgfHWc nhwgc gfHWc nhwgf",
    "conv_3d_ndhwc_dhwcf": "ndhwfDHWc ndhwc DHWcf ndhwf",
    "conv_3d_ncdhw_fcdhw": "nfdhwcDHW ncdhw fcDHW nfdhw",
    "depthwise_conv_1d_nwc_wc": "nwcW nwc Wc nwc",
    "depthwise_conv_1d_ncw_cw": "nwcW ncw cW ncw",
    "depthwise_conv_1d_nwc_wcm": "nwcmW nwc Wcm nwcm",
    "depthwise_conv_2d_nhwc_hwc": "nhwcHW nhwc HWc nhwc",
    "depthwise_conv_2d_nchw_chw": "nhwcHW nchw cHW nchw",
    "depthwise_conv_2d_nhwc_hwcm": "nhwcmHW nhwc HWcm nhwcm",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwDHWc ndhwc DHWc ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ndhwDHWc ncdhw cDHW ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwmDHWc ndhwc DHWcm ndhwcm",
}
_ALSO_QUANTIZED = (
    "conv_2d_nhwc_hwcf", "conv_2d_nhwc_fhwc", "conv_2d_nchw_fchw", "conv_2d_ngchw_gfchw", "conv_2d_nhwgc_gfhwc",
    "conv_3d_ndhwc_dhwcf", "depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwcm",
)  # fmt: skip
_POOLINGS = {
    "nwc": ("nwcW nwc W nwc", "sum max min max_unsigned min_unsigned"),
    "ncw": ("ncwW ncw W ncw", "sum max"),
    "nhwc": ("nhwcHW nhwc HW nhwc", "sum max min max_unsigned min_unsigned"),
    "nchw": ("nchwHW nchw HW nchw", "sum max"),
    "ndhwc": ("ndhwcDHW ndhwc DHW ndhwc", "sum max min"),
}


def _windows(line: str) -> list[str]:
    return [letter for letter in "dhw" if letter.upper() in line]


@lru_cache(maxsize=1 << 10)
def _maps(
    line: str, strides: tuple[int, ...] | None = None, dilations: tuple[int, ...] | None = None
) -> tuple[affine.AffineMap, ...]:
    loops, first, *others = line.replace("_", "").split(" ")
    index = {letter: affine.dim(at) for at, letter in enumerate(loops)}
    windows = _windows(line)
    ones = (1,) * len(windows)
    steps = zip(windows, strides or ones, dilations or ones)
    sliding = {letter: index[letter] * stride + index[letter.upper()] * dilation for letter, stride, dilation in steps}
    image = affine.AffineMap(len(loops), tuple((index | sliding)[letter] for letter in first))
    return (image, *(affine.projection(len(loops), map(loops.index, letters)) for letters in others))


def _nest(line: str, attrs: Attrs, operands: Sequence[Type] = ()) -> Nest:
    maps = attrs.get("indexing_maps") or _maps(line, attrs.get("strides"), attrs.get("dilations"))
    kept = {index.dim for index in maps[-1].results}
    return Nest(maps, len(maps) - 1, frozenset(loop for loop in range(maps[-1].dims) if loop not in kept))


def _multiply_add(attrs: Attrs, elements: Sequence[Type]) -> Body:
    body = BodyBuilder(elements)
    *inputs, total = body.arguments
    factors = []
    for at in (0, 1):
        factor, *zero_point = (body.cast(each, total.type, attrs.get("cast", "")) for each in inputs[at::2])
        factors.append(body.apply("sub", factor, *zero_point) if zero_point else factor)
    return body.finish(body.apply("add", total, body.apply("mul", *factors)))


def _pool(kind: str, attrs: Attrs, elements: Sequence[Type]) -> Body:
    body = BodyBuilder(elements)
    value, _, total = body.arguments
    function = {"sum": "add", "max": "max_signed", "min": "min_signed"}.get(kind, kind)
    cast = "cast_unsigned" if kind.endswith("unsigned") else "cast_signed"
    return body.finish(body.apply(function, total, body.cast(value, total.type, cast)))


def _check_contraction(attrs: Attrs, operands: Sequence[Type]) -> None:
    maps = attrs["indexing_maps"]
    require(len(maps) == 3 and all(each.is_shaped for each in operands), "a contraction takes three shaped operands")
    require(all(each.projection is not None for each in maps), "the maps must be projected permutations")
    left, right, result = (set(each.projection) for each in maps)
    require((left & right) - result, "nothing is contracted")
    require(left ^ right <= result <= left | right, "a loop occurs in one operand only")


def _check_matmul(line: str, attrs: Attrs, operands: Sequence[Type]) -> None:
    """An input may be transposed or broadcast, and nothing else."""
    _check_contraction(attrs, operands)
    usual, given = _maps(line), attrs["indexing_maps"]
    require(given[2] == usual[2], "the init's map must be the usual one")
    require(all(set(mine.results) <= set(other.results) for mine, other in zip(given, usual)), "a map has other loops")
    if line == _MATMULS["batch_reduce_matmul"]:
        require(attrs["cast"] == CAST.default, "MLIR's body for this op ignores its cast")
    if line.startswith("b"):
        for each, pairs in zip(given, ([(0, 3), (1, 3)], [(0, 3), (3, 2)])):
            require(affine.dim(0) not in each.results[1:], "the batch must come first")
            require(len(each.results) != 2 or each.projection in pairs, "a broadcast operand may not be transposed")


def _steps(count: int) -> Attribute:
    return Attribute(read_integers, lambda steps: f"dense<{write_plain(steps)}> : tensor<{count}xi64>", (1,) * count)


def _check_steps(count: int, attrs: Attrs, operands: Sequence[Type]) -> None:
    steps = (attrs["strides"], attrs["dilations"])
    require(all(len(each) == count and min(each) > 0 for each in steps), "each window needs a positive step")


def _sample_contraction(
    describe: Callable[[Attrs], Nest], random: Random, wanted: Type | None, windows: int = 0, transposes: bool = False
) -> Sample | None:
    attrs: dict[str, Any] = {}
    if windows:
        attrs = {name: tuple(random.choice((1, 1, 2)) for _ in range(windows)) for name in ("strides", "dilations")}
    nest = describe(attrs)
    if transposes and random.random() < 0.25:
        maps, at = list(nest.maps), random.randrange(2)
        *batch, rows, columns = maps[at].results
        maps[at] = affine.AffineMap(nest.depth, (*batch, columns, rows))
        attrs["indexing_maps"] = tuple(maps)
        nest = describe(attrs)
    return _sample_product(random, wanted, attrs, nest)


def _sample_contract(random: Random, wanted: Type | None) -> Sample | None:
    rank = len(wanted.shape) if wanted else random.randint(0, 3)
    sides = [random.choice(((0,), (1,), (0, 1))) for _ in range(rank)] + [(0, 1)]
    picks = [[loop for loop, where in enumerate(sides) if side in where] for side in (0, 1)]
    orders = [*(random.sample(picked, len(picked)) for picked in picks), range(rank)]
    nest = Nest(tuple(affine.projection(rank + 1, order) for order in orders), 2)
    return _sample_product(random, wanted, {"indexing_maps": nest.maps}, nest)


def _sample_product(random: Random, wanted: Type | None, attrs: dict[str, Any], nest: Nest) -> Sample | None:
    rank = len(nest.maps[-1].results)
    shape = sampling.blur(random, [random.randint(1, 2 if rank > 3 else 4) for _ in range(rank)])
    init = sample_init(random, wanted or sampling.element(random, ARITHMETIC).with_shape(shape), ARITHMETIC)
    if init is None or len(init.shape) != rank:
        return None
    element = init.element if random.random() < 0.8 else sampling.element(random, ARITHMETIC)
    return Sample(
        attrs, [*sample_inputs(random, nest, init, [element] * 2), *[element] * (nest.inputs - 2), init], init
    )


def _define_sliding(name: str, line: str, pooling: str = "") -> None:
    count = len(_windows(line))
    define_structured(
        f"linalg.{name}",
        line.count(" "),
        partial(_nest, line),
        body=partial(_pool, pooling) if pooling else _multiply_add,
        check=partial(_check_steps, count),
        own={"strides": _steps(count), "dilations": _steps(count)},
        sample=partial(_sample_contraction, partial(_nest, line), windows=count),
    )


def _define_all() -> None:
    for name, line in _MATMULS.items():
        define_structured(
            f"linalg.{name}",
            3,
            partial(_nest, line),
            body=_multiply_add,
            spell=spell_maps,
            check=partial(_check_matmul, line),
            own={"indexing_maps": affine.MAPS.optional(_maps(line)), "cast": CAST},
            sample=partial(_sample_contraction, partial(_nest, line), transposes=True),
        )
    define_structured(
        "linalg.contract",
        3,
        partial(_nest, ""),
        body=_multiply_add,
        spell=spell_maps,
        check=_check_contraction,
        own={"indexing_maps": affine.MAPS, "cast": CAST},
        sample=_sample_contract,
    )
    for name, line in _PRODUCTS.items():
        nest = partial(_nest, line)
        sample = partial(_sample_contraction, nest)
        define_structured(f"linalg.{name}", line.count(" "), nest, body=_multiply_add, sample=sample)
    for name, line in _CONVOLUTIONS.items():
        _define_sliding(name, line)
        if name in _ALSO_QUANTIZED:
            _define_sliding(f"{name}_q", " _ _ ".join(line.rsplit(" ", 1)))
    for layout, (line, kinds) in _POOLINGS.items():
        for kind in kinds.split():
            _define_sliding(f"pooling_{layout}_{kind}", line, kind)


_define_all()
