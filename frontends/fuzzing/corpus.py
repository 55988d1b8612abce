"""Where programs come from, and the share of the search that each source earns by being changed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from congrue.engine.errors import InputError
from congrue.engine.generation import mutation
from congrue.engine.generation.families import families
from congrue.engine.ir.nodes import MODULE, Block
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_module

SEEDS, KEPT = "seeds", "earlier programs"
_MOST_KEPT = 300
_LONGEST_KEPT = 6000  # characters
_SEED_WEIGHT = 25  # beside about 5 for a family, so that seeds get a good share even where every family is changed


class Candidate(NamedTuple):
    text: str
    family: str
    ops: Sequence[str] = ()  # those that it was meant to be rich in; for a seed, its number


@dataclass
class Weights:
    """Each try earns a reward between 0 and 1, for its family and for each of its ops."""

    tries: Counter[tuple[str, str]] = field(default_factory=Counter)
    invalid: Counter[tuple[str, str]] = field(default_factory=Counter)
    rewards: dict[tuple[str, str], float] = field(default_factory=dict)

    def note(self, family: str, op: str, reward: float, is_invalid: bool) -> None:
        self.tries[family, op] += 1
        self.invalid[family, op] += is_invalid
        self.rewards[family, op] = self.rewards.get((family, op), 0) + reward

    def add(self, other: Weights) -> None:
        self.tries += other.tries
        self.invalid += other.invalid
        self.rewards |= {key: self.rewards.get(key, 0) + reward for key, reward in other.rewards.items()}

    def validity(self, family: str, op: str) -> float:
        """It falls fast for an op that this version of the tool lacks."""
        return (1 - self.invalid[family, op] / (self.tries[family, op] + 1)) ** 3

    def rate(self, family: str, op: str = "") -> float:
        """Hopeful where little is known, and never zero, so that an op that is seldom changed is still found."""
        hope = 0.3 + self.rate(family) if op else 0.7
        return (self.rewards.get((family, op), 0) + hope) / (self.tries[family, op] + 2)


@dataclass
class Corpus:
    seeds: Sequence[str] = ()  # in generic form
    scripts: Sequence[str] = ()  # modules with nothing but the transform script of a seed
    wanted: Sequence[str] = ()  # the ops to generate; all if empty
    generates: bool = True
    weights: Weights = field(default_factory=Weights)
    kept: dict[frozenset[str], str] = field(default_factory=dict)  # a program for each way in which the ops changed

    def keep(self, change: frozenset[str], text: str) -> None:
        if len(text) <= _LONGEST_KEPT and change not in self.kept:
            self.kept[change] = text
            if len(self.kept) > _MOST_KEPT:
                del self.kept[next(iter(self.kept))]

    def draw(self, random: Random, count: int) -> list[Candidate]:
        sources = {
            name: [op for op in family.ops if op in self.wanted or not self.wanted]
            for name, family in (families() if self.generates else {}).items()
        }
        shares = {name: len(ops) ** 0.4 for name, ops in sources.items() if ops}
        shares |= {KEPT: sum(shares.values()) / 6 or 5} if self.kept else {}
        if self.seeds:
            sources[SEEDS], shares[SEEDS] = list(map(str, range(len(self.seeds)))), _SEED_WEIGHT
        names = random.choices(
            list(shares), [share * self.weights.rate(name) for name, share in shares.items()], k=count
        )
        return [self._draw_from(name, sources.get(name, ()), random) for name in names]

    def _draw_from(self, name: str, ops: Sequence[str], random: Random) -> Candidate:
        if name == KEPT:
            return Candidate(_mutant(random.choice(list(self.kept.values())), random), name)
        rates = [self.weights.rate(name, op) for op in ops]
        chosen = random.choices(ops, [rate**2 for rate in rates])
        if name == SEEDS:
            return Candidate(_mutant(self.seeds[int(chosen[0])], random), name, chosen)
        # An op that is never changed itself may still be what makes its neighbour change.
        floor = max(rates) / 10
        fitness = [(rate + floor) * self.weights.validity(name, op) for op, rate in zip(ops, rates)]
        chosen += random.choices(ops, fitness, k=random.choice((0, 1, 1, 1, 2, 2, 3, 5)))
        text = families()[name].write(random, chosen)
        return Candidate(_grafted(text, random.choice(self.scripts)) if self.scripts else text, name, chosen)


def _mutant(text: str, random: Random) -> str:
    module = parse(text)
    mutation.mutate(module, random)
    return print_module(module)


def taken_apart(seed: str) -> tuple[bool, str]:
    """Whether a seed has a function to mutate, and its transform script, if any."""
    try:
        module = parse(seed)
    except InputError:
        return False, ""
    has_function = any(mutation.functions(module.op))
    script = list(filter(mutation.is_script, module.op.members()))
    module.op.regions = [[Block((), script)]]
    return has_function, print_module(module) if script else ""


def _grafted(text: str, script: str) -> str:
    """The functions of a program, first in the module of a script."""
    start = text.find(f'"{MODULE}"')
    aliases, functions = (text[:start], text[text.index("\n", start) : text.rindex("})")]) if start >= 0 else ("", text)
    start = script.index("\n", script.index(f'"{MODULE}"'))
    return f"{aliases}{script[:start]}\n{functions}{script[start:]}"
