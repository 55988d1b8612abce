"""Random straight-line programs over any ops that the dialect tables describe, users' own included.

A program grows from its results backwards: each op's sampler is asked for a use that gives the type wanted.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from random import Random

from congrue.engine import ops, sampling
from congrue.engine.communication.topology import declare
from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.generation.bias import BiasedRandom
from congrue.engine.generation.op_samples import MISFIT, draw_head, takes_extent
from congrue.engine.generation.term_factory import TermFactory
from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Block, Module, Op
from congrue.engine.ir.printer import print_module
from congrue.engine.ir.types import Type
from congrue.engine.language.notation import to_function
from congrue.engine.ops import IllTyped, OpDef
from congrue.engine.terms import RESULT, Term, leaf, pick, postorder

_ATTEMPTS = 12  # at one op


def select_ops(names: Iterable[str], without: Iterable[str] = ()) -> list[OpDef]:
    """The ops without side effects that have a meaning. A name is a dialect's or an op's, with `*` for anything."""
    usable = [op for op in ops.all_ops() if op.meaning and op.effect.floats and not op.is_constant]

    def named(name: str) -> list[OpDef]:
        found = [op for op in usable if fnmatchcase(op.name, name) or op.name.startswith(f"{name}.")]
        if not found:
            known = sorted({part for op in usable for part in (op.name, op.name.partition(".")[0])})
            raise CongrueError(f"error: no op to generate is named '{name}'{did_you_mean(name, known)}")
        return found

    unwanted = {op for name in without for op in named(name)}
    return [op for op in dict.fromkeys(op for name in names for op in named(name)) if op not in unwanted]


class ProgramGenerator:
    """Grows programs from the ops given, on heads that `accepts` takes."""

    def __init__(
        self, choices: Sequence[OpDef], elements: Sequence[Type] = (), accepts: Callable[[Head], bool] = lambda _: True
    ) -> None:
        self.choices, self.elements, self.accepts = choices, elements, accepts
        self.random = BiasedRandom()
        self.use_templates(())

    def use_templates(self, templates: Sequence[Term]) -> None:
        """Work copies of these terms into programs, since chance seldom puts together what a rewrite looks for."""
        self._templates, self._templates_by_type = templates, dict[Type, list[Term]]()
        for each in templates:
            self._templates_by_type.setdefault(each.type, []).append(each)

    def functions(self, random: Random, count: int, size: int) -> dict[str, list[Term]]:
        """The results of programs of up to about `size` ops, named f0, f1 and so on."""
        found: dict[str, list[Term]] = {}
        while len(found) < count:
            if roots := self.grow(random.getrandbits(48), random.randint(2, size)):
                found[f"f{len(found)}"] = roots
        return found

    def grow(self, seed: int, size: int) -> list[Term]:
        """The results of a program of about `size` ops; none if the ops fit no type."""
        random = self.random
        random.seed(seed)
        random.change_bias()
        random.elements = random.choices(self.elements, k=2) if self.elements else ()
        # A few ops meet each other more often than many do.
        self._preferred = random.choices(self.choices, k=random.choice((2, 3, 5, 8, 30)))
        self.factory = TermFactory(random)
        roots: list[Term] = []
        for share in sampling.parts(random, size, random.choice((1, 1, 1, 2, 3))):
            with suppress(*MISFIT):
                copies = self._templates and not roots and random.random() < 0.6
                made = self._copy(random.choice(self._templates), share) if copies else self._op(None, False, share)
                several = range(len(made.head.types)) if made.type.kind == "results" else ()
                roots += [self.apply(pick(made, n).head, [made]) for n in several] or [made]
        return list(dict.fromkeys(roots))

    def fits(self, head: Head) -> bool:
        """Conditions and indices are always allowed, since many ops cannot do without them."""
        used = (each for each in (*head.types, *head.operand_types) if not each.is_bool and not each.is_index)
        return (not self.elements or all(each.element in self.elements for each in used)) and self.accepts(head)

    def apply(self, head: Head, args: Sequence[Term]) -> Term:
        """Every op of a program is made here. A subclass may choose other operands, or raise one of MISFIT."""
        return self.factory.term(head, args)

    def _op(self, wanted: Type | None, extent: bool, size: int) -> Term:
        """Raises one of MISFIT."""
        random = self.random
        if wanted and wanted in self._templates_by_type and random.random() < 0.5:
            return self._copy(random.choice(self._templates_by_type[wanted]), size)
        for attempt in range(_ATTEMPTS if wanted else 20 * _ATTEMPTS):
            with suppress(*MISFIT):
                head = draw_head(random.choice(self._preferred if attempt < 5 else self.choices), random, wanted)
                if self.fits(head):
                    break
        else:
            raise IllTyped(f"no op gives {wanted}")
        places = [(head, place) for place in range(len(head.operand_types))]
        return self.apply(head, self._operands(places, extent, size - 1))

    def _operands(self, places: Sequence[tuple[Head, int]], extent: bool, size: int) -> list[Term]:
        """They share `size` ops. Few go to sizes and indices, which are seldom valid when they are computed."""
        extents = [extent or takes_extent(*each) for each in places]
        growing = [n for n, each in enumerate(extents) if not each or self.random.random() < 0.15]
        shares = dict(zip(growing, sampling.parts(self.random, max(size, 0), max(len(growing), 1))))
        return [self._operand(*each, extents[n], shares.get(n, 0)) for n, each in enumerate(places)]

    def _operand(self, user: Head, place: int, extent: bool, size: int) -> Term:
        random, type = self.random, user.operand_types[place]
        with suppress(*MISFIT):
            if size:
                return self._op(type, extent, size)
        with suppress(*MISFIT):
            if random.random() < (0.8 if extent else 0.25):
                constant = self.factory.draw_constant(type, user, extent, random.random() < 0.6)
                return self.factory.constant(constant, user.op)
        known = [each for each in self.factory.made.values() if each.type is type and not each.constant]
        return random.choice(known) if known and random.random() < 0.6 else self.factory.leaf(type)

    def _copy(self, template: Term, size: int) -> Term:
        """A copy whose inputs are grown in turn. Raises one of MISFIT."""
        terms = [each for each in postorder([template]) if each.key != "leaf"]
        leaves = {arg: (each.head, n) for each in terms for n, arg in enumerate(each.args) if arg.key == "leaf"}
        spare = size - sum(bool(each.args) for each in terms)
        for attempt in range(_ATTEMPTS):
            # Copies nest, so attempts of full size would multiply.
            copies = dict(zip(leaves, self._operands(list(leaves.values()), False, spare >> attempt)))
            with suppress(*MISFIT):
                for each in terms:
                    copies[each] = self.apply(each.head, [copies[arg] for arg in each.args])
                return copies[template]
        raise IllTyped("no inputs fit the template")


def parameters(roots: Sequence[Term]) -> list[Term]:
    """The leaves, in the order in which `to_text` makes them parameters."""
    return [each for each in postorder(roots) if each.key == "leaf"]


def operations(roots: Sequence[Term]) -> list[Term]:
    """The terms that `prune` can cut."""
    return [each for each in postorder(roots) if each.key != "leaf" and each.type.kind != "results"]


def prune(roots: Sequence[Term], cut: Collection[Term]) -> list[Term]:
    """The program with arguments in place of these terms. What they used is returned instead."""
    copies: dict[Term, Term] = {}
    for each in postorder(roots):
        copies[each] = leaf(each.type) if each in cut else Term(each.head, tuple(copies[arg] for arg in each.args))
    loose = [*roots, *(arg for each in copies if each in cut and each.head.op is not RESULT for arg in each.args)]
    return [copies[each] for each in dict.fromkeys(loose) if copies[each].args]


def to_text(functions: Mapping[str, Sequence[Term]]) -> str:
    """A module in generic form, from the results of each function."""
    body = Block((), [to_function(roots, parameters(roots), name) for name, roots in functions.items()])
    module = Op("builtin.module", regions=[[body]])
    declare(module, (each.head for roots in functions.values() for each in postorder(roots)))
    return print_module(Module(module))
