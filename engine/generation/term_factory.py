"""Makes the terms of one random program."""

from collections.abc import Sequence
from contextlib import suppress
from random import Random
from typing import Any

from congrue.engine.generation.constants import draw_constant, draw_extent
from congrue.engine.generation.elements import Number
from congrue.engine.generation.op_samples import MISFIT, draw_head, is_hlo, takes_extent
from congrue.engine.heads import Head, constant_head
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import Type
from congrue.engine.ops import OpDef, require
from congrue.engine.terms import Term, leaf


class TermFactory:
    """Makes the terms of one program, sharing equal ones as the engine does."""

    def __init__(self, random: Random, related: Sequence[Number] = (), moderate: bool = False) -> None:
        self.random, self.related, self.moderate = random, list(related), moderate
        self.made: dict[Any, Term] = {}

    def term(self, head: Head, args: Sequence[Term] = ()) -> Term:
        self.related += [each.width for each in head.types if each.is_integer and each.width not in self.related]
        return self.made.setdefault((head, *args), Term(head, tuple(args)))

    def leaf(self, type: Type) -> Term:
        require(type.kind != "results", "several results are no value")
        made = leaf(type)
        return self.made.setdefault(made, made)

    def constant(self, value: Constant, user: OpDef) -> Term:
        require(is_hlo(user) or not value.type.is_unsigned, "only StableHLO has unsigned constants")
        self.related += [] if value.value is None else [value.value] * 3
        return self.term(constant_head(value, user.constant_op))

    def draw_constant(self, type: Type, user: Head, extent: bool, splat: bool) -> Constant:
        # Only where nothing is allocated from it may an index be huge.
        if extent and type.is_integer and (not user.type.is_static or self.random.random() < 0.8):
            return draw_extent(type, self.random, user, splat)
        widths = [each.width for each in (*user.types, *user.operand_types) if each.is_integer]
        return draw_constant(type, self.random, [*self.related, *widths], splat, self.moderate)

    def any_term(self, type: Type, user: Head, extent: bool, ops: Sequence[OpDef], depth: int) -> Term:
        """A value, a constant, a term made before, or an op on such terms."""
        random = self.random
        chance = random.random()
        if chance < 0.1 and (known := [each for each in self.made.values() if each.type is type]):
            return random.choice(known)
        for _ in range(12 if depth and ops and chance > 0.3 else 0):
            with suppress(*MISFIT):
                head = draw_head(random.choice(ops), random, type)
                operands = enumerate(head.operand_types)
                deeper = [self.any_term(t, head, extent or takes_extent(head, n), ops, depth - 1) for n, t in operands]
                return self.term(head, deeper)
        with suppress(*MISFIT):
            if random.random() < 0.45:
                return self.constant(self.draw_constant(type, user, extent, random.random() < 0.6), user.op)
        return self.leaf(type)
