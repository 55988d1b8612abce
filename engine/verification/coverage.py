"""Takes a rule through every kind of input that it can meet, and says where the evidence falls short."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, cycle, islice
from random import Random
from typing import Any, NamedTuple

from congrue.engine.generation.bias import Bias
from congrue.engine.generation.op_samples import MISFIT
from congrue.engine.ir.types import index_width
from congrue.engine.ops import OpDef
from congrue.engine.terms import Term, postorder
from congrue.engine.verifiable import COMPLEX_FORMATS, FLOAT_FORMATS, MOST_RANK, MOST_WIDTH
from congrue.engine.verification import variations
from congrue.engine.verification.claims import Claim
from congrue.engine.verification.instance_search import ONLY_VALUE, Search
from congrue.engine.verification.instances import Instance
from congrue.engine.verification.variations import Variant

LARGEST = 1 << 22  # elements in one value of an instance
_LARGE = 1 << 11  # beyond this an instance is run only if its size changes what the rule does
_LARGE_IF_THOROUGH = 1 << 18
_LARGEST_VARIED = 1 << 14  # in a second way, or in a brief search
_MOST_OPERANDS = 130
_ATTEMPTS = 12  # at one variant
_CROSSINGS = 2  # judged at one threshold
_WASTED_WORK = 1500  # on variants of one kind that are hardly ever defined
_PAIRS = 600  # of kinds, tried together at an effort of 1
_NEIGHBOURS = 24
_SMALL_SHARE = 0.2  # of the usual work; with less, the cases of a family divide the kinds among themselves

_INTEGERS = ("i1", "i2", "i3", "i16", "i64", "i65", "i200", "ui2", "ui16", "ui64", "si8", "index")
_MIXTURES = (
    ("i8", "i32"), ("bf16", "f32"), ("ui8", "i32"), ("f16", "f32"), ("i32", "i8"), ("f32", "bf16"), ("i8", "f32"),
    ("f32", "f64"), ("i1", "i32"), ("f8E4M3FN", "f32"), ("f32", "i32"), ("f32", "complex<f32>"),
    ("f16", "bf16"), ("bf16", "f16"), ("f8E5M2", "f8E4M3FN"), ("f8E5M2", "ui4"), ("i8", "ui8"), ("i64", "f64"),
    ("i8", "i12"), ("i4", "i3"),
)  # fmt: skip
_CONTAINERS = ("vector<2x{}>", "vector<[2]x{}>", "tensor<?x{}>", "tensor<*x{}>", "tensor<{}>", "vector<{}>")
_SIZES = (0, 17, 260)
# Sizes past what a type can count to. The longer ones are for the full effort.
_COUNTS = (("i8", 260), ("bf16", 260), ("f8E5M2", 17))
_LONG_COUNTS = (("f16", 2050), ("i16", 66_000))


class InputKind(NamedTuple):
    """`vary` makes a variant of a left side for one of the options. `bias` grows a new one instead."""

    description: str  # with a place for the option
    options: Sequence[Any]
    vary: Callable[[Term, Random, Any], Variant]
    bias: Callable[[Any], Bias | None] = lambda _: None
    needed: Sequence[Any] = ()  # options that the rule's text asks for, and that no lack of effort leaves out
    ordinary: Any = None  # an option that is below those
    is_essential: bool = False  # whether it is drawn for every case of a large family


def kinds(thresholds: Sequence[int], is_thorough: bool) -> list[InputKind]:
    around = list(dict.fromkeys(each + step for each in thresholds for step in (1, 0, -1)))
    lengths = list(dict.fromkeys([*around, *(each + 2 for each in thresholds)]))  # a position counts from 0
    ranks = [each for each in lengths if 3 < each <= MOST_RANK]
    widths = [f"i{each}" for each in lengths if each <= MOST_WIDTH]
    counts = [each for each in lengths if each <= _MOST_OPERANDS]
    sizes = [each for each in around if each > 4]
    return [
        InputKind("complex numbers", COMPLEX_FORMATS * 2, variations.at_element, is_essential=True),
        InputKind("{} elements", FLOAT_FORMATS, variations.at_element),
        InputKind("{} elements", _INTEGERS, variations.at_element, needed=widths, ordinary="i8"),
        InputKind("a dialect's own types", ("!any.type",), variations.at_element),
        InputKind("mixed precision", _MIXTURES * (1 + 2 * is_thorough), variations.at_mixed_precision),
        InputKind("a vector or tensor for a scalar", _CONTAINERS, variations.in_container),
        InputKind("dynamic sizes", (True, False) * 6, variations.with_dynamic_sizes, is_essential=True),
        InputKind("unranked tensors", (True, False), variations.unranked),
        InputKind("encoded tensors", (True, False), variations.encoded),
        InputKind("a size of {:,}", _SIZES, variations.at_size, _bias_for_size, sizes, 3),
        InputKind(
            "a size of {0[1]:,} in {0[0]}", _COUNTS + _LONG_COUNTS * 3 * is_thorough, variations.at_element_and_size
        ),
        InputKind("rank {}", (4, 5, 6), variations.at_rank, _bias_for_rank, ranks),
        InputKind("{} operands", (5,), variations.with_operands, needed=counts, ordinary=3),
    ]


def _bias_for_size(size: int) -> Bias | None:
    return ((size, size, 1, 2), (1, 1, 2)) if size <= 1 << 11 else None


def _bias_for_rank(rank: int) -> Bias:
    """A wrong permutation keeps its type only among equal sizes."""
    return (2,) if rank <= 8 else (2,) * 6 + (1,) * (rank - 6), (rank,)


class Coverage:
    """Varies what a search has found, and has it judge the variants."""

    def __init__(self, search: Search) -> None:
        self.search, self.random = search, search.random
        self.is_thorough = search.effort >= 1
        self.large = _LARGE_IF_THOROUGH if self.is_thorough else _LARGE
        self.kinds = kinds(search.summary.thresholds, self.is_thorough)

    def gaps(self) -> list[str]:
        """What the rule can meet and was not judged on. Raises SearchEnded."""
        gaps = []
        search = self.search
        share = 2 * search.effort if search.effort < 0.5 else max(search.effort, 1)
        for kind in self.kinds:
            needed = (
                list(kind.needed) if share > _SMALL_SHARE else self._some(kind.needed, min(share * len(kind.needed), 1))
            )
            least = 1 if share > _SMALL_SHARE or kind.is_essential else 0
            chosen = self._some(kind.options, max(least, share * len(kind.options)))
            obstacles: dict[str, str | None] = {}
            for option in (*needed * (1 + 2 * self.is_thorough), *chosen):
                description = kind.description.format(option)
                found = self._cover(kind, option, is_needed=option in kind.needed)
                if found is None or (found and description not in obstacles):
                    obstacles[description] = found
            gaps += [f"it matches {what}, but {why}" for what, why in obstacles.items() if why]
        for _ in range(max(1, round(6 * share))):
            if base := self._base(is_matching=True):
                self._vary_attributes(base, math.ceil(2 * search.brevity))
        self._judge_pairs()
        return gaps

    def _judge_pairs(self) -> None:
        """Vary two kinds at once. Only the few variants that change what the rule does are judged."""
        search, random, wanted = self.search, self.random, 4 * _CROSSINGS * self.search.effort
        for _ in range(round(_PAIRS * search.effort * min(search.effort, 1))):
            variant = base = random.choice(search.missed) if search.missed else self._base()
            for kind in random.sample(self.kinds, 2):
                option = random.choice(kind.needed if kind.needed and random.random() < 0.7 else kind.options)
                variant = variant and self._variant(kind, option, variant, random.getrandbits(32), may_grow=False)
            claims = search.claims(variant) if variant else []
            if base and variant and claims and _size(claims[0]) <= _LARGEST_VARIED:
                if _outline(claims) != _outline(search.claims(base)):
                    search.judge(claims[0], variant, lambda: None)
                    wanted -= 1
                if wanted <= 0:
                    return

    def _some(self, options: Sequence[Any], count: float) -> list[Any]:
        """Draw this many options on average, and none twice before all were taken."""
        shuffled = self.random.sample(list(options), len(options))
        return list(islice(cycle(shuffled), int(count + self.random.random())))

    def _base(self, is_matching: bool = False) -> Instance | None:
        """A left side that the rule rewrites, or one that it came close to: that may match once it is varied."""
        matched, costly, missed = self.search.matched, self.search.costly, self.search.missed
        if costly and (not matched or self.random.random() < 0.05):
            matched = costly
        pool = matched if matched and (is_matching or not missed or self.random.random() < 0.7) else missed
        return self.random.choice(pool) if pool else None

    def _variant(
        self, kind: InputKind, option: Any, base: Instance | None, seed: int, may_grow: bool = True
    ) -> Instance | None:
        random = Random(seed)
        if random.random() < 0.4 and may_grow and (bias := kind.bias(option)):
            return self.search.grow(dict(base.seeds) if base and random.random() < 0.5 else {}, bias=bias)
        if base:
            with suppress(*MISFIT, TypeError), index_width(base.index_width):
                return _varied_instance(base, kind.vary(base.left, random, option))
        return None

    def _cover(self, kind: InputKind, option: Any, is_needed: bool) -> str | None:
        """Judge a variant: None if that was done, "" if none matches, and else what stood in the way."""
        attempts = _ATTEMPTS * (1 if self.search.judged and not is_needed else 2)
        obstacle, spent = "", self.search.work + _WASTED_WORK
        # An obstacle may lie in the one variant rather than in its kind.
        while (attempts := attempts - 1) >= (-4 * _ATTEMPTS if obstacle else 0):
            if (found := self._judge_variant(kind, option, self._base())) is None:
                break
            obstacle = obstacle or found
            if not obstacle and self.search.work > spent:
                return ""
        else:
            return obstacle
        self._judge_crossings(kind, option, is_needed)
        return None

    def _judge_crossings(self, kind: InputKind, option: Any, is_needed: bool) -> None:
        """Look for variants on which the option changes what the rule does, as it will if it is a threshold."""
        missed, wanted = self.search.missed, _CROSSINGS
        attempts = _ATTEMPTS * 4 * self.search.effort if is_needed else min(len(missed), 8 * self.search.effort)
        for _ in range(math.ceil(attempts)):
            base = self._base() if is_needed else self.random.choice(missed)
            wanted -= self._judge_variant(kind, option, base, only_crossing=is_needed) is None
            if not wanted:
                return

    def _judge_variant(
        self, kind: InputKind, option: Any, base: Instance | None, only_crossing: bool = False
    ) -> str | None:
        """The result is as for `_cover`."""
        search, seed = self.search, self.random.getrandbits(32)
        variant = self._variant(kind, option, base, seed)
        if variant is None or not (claims := search.claims(variant)):
            return ""
        size = _size(claims[0])
        if only_crossing or size > self.large:
            plain = None if kind.ordinary is None else self._variant(kind, kind.ordinary, base, seed, may_grow=False)
            if not (plain := plain or base) or _outline(search.claims(plain)) == _outline(claims):
                return ""
        if search.brevity < 1 and size > _LARGEST_VARIED and option not in kind.needed:
            return ""
        if size > LARGEST:
            return "that is too large to run" if kind.vary is variations.at_size and option > LARGEST // 4 else ""
        obstacle = search.judge(
            claims[0], variant, lambda: self._variant(kind, option, self._base(), self.random.getrandbits(32))
        )
        if obstacle is None and option in kind.needed and kind.bias(option) and size <= _LARGEST_VARIED:
            self._vary_attributes(variant, 2, [option - 1, option])
        return obstacle

    def _vary_attributes(self, base: Instance, wanted: int, numbers: Sequence[int] = ()) -> None:
        """Some of its attributes become the given numbers, or else take small steps and the rule's own numbers."""
        for variant in islice(self._neighbours(base, numbers), _NEIGHBOURS):
            for claim in self.search.claims(variant)[:1]:
                wanted -= _size(claim) <= _LARGEST_VARIED and self.search.judge(claim, variant, lambda: None) is None
            if not wanted:
                return

    def _neighbours(self, base: Instance, numbers: Sequence[int] = ()) -> Iterator[Instance]:
        summary = self.search.summary
        own = [each + step for each in summary.thresholds[:4] for step in (1, 0) if each < 1 << 11]
        literals: Sequence[int | str] = numbers or [*self.random.sample(own, len(own)), *summary.words]
        variant_of = variations.with_other_attributes(base.left, self.random, literals, not numbers)
        while True:
            with index_width(base.index_width):
                found = next(variant_of, None)
            if found is None:
                return
            if variant := _varied_instance(base, found):
                yield variant

    def unvaried_attributes(self) -> Iterator[tuple[OpDef, str]]:
        """Looks for a second value of each. Until one turns up, the instances are nothing new and are not judged."""
        search = self.search
        for op, name in search.summary.free_attributes:
            values, kind = search.attribute_values[op, name], op.attributes.get(name)
            for attempt in range(4 * _ATTEMPTS):
                if len(values) > 1:
                    break
                judged = search.judged
                base = None if attempt % 4 else self._base(is_matching=True)
                drawn = search.attempt(attempt)
                for instance in chain(drawn, islice(self._neighbours(base), _NEIGHBOURS) if base else ()):
                    for claim in search.claims(instance):
                        is_new = len(values) > 1 or not search.judged
                        if is_new and (instance in drawn or _size(claim) <= _LARGEST_VARIED):
                            search.judge(claim, instance, lambda: None)
                    if search.brevity < 1 and search.judged > judged:
                        break
            # Where the values are few, each has been offered to the op.
            is_listed = (kind and kind.choices) or any(each is ONLY_VALUE or type(each) is bool for each in values)
            if len(values) < 2 and not is_listed:
                yield op, name


def _varied_instance(base: Instance, variant_of: Variant) -> Instance | None:
    left = variant_of[base.left]
    if all(new.head is old.head and len(new.args) == len(old.args) for old, new in variant_of.items()):
        return None
    names = {
        name: variant_of.get(value, value) if isinstance(value, Term) else value for name, value in base.names.items()
    }
    return Instance(left, base.index_width, names, {})


def _size(claim: Claim) -> int:
    """The size of its largest value, with empty axes counted as 1. A dynamic size is mostly drawn small."""
    shapes = (type.shape for each in claim.terms for type in each.head.types)
    return max(math.prod(2 if size is None else size or 1 for size in shape) for shape in shapes)


def _outline(claims: Sequence[Claim]) -> list[list[str]]:
    return [[each.key for each in postorder([claim.right])] for claim in claims]
