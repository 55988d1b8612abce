"""Chains of moves, after Kernighan and Lin: one that may cost more, then those that its new classes make free.

They find what pays only once every user has changed over: four slices of one new sum for four sums of slices, or a
whole region in another shape. A chain is priced exactly, and undone unless the total falls.
"""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence

from congrue.engine.cost import SCALE
from congrue.engine.extraction.choices import Choices, Option

DEEPEST_OPENED = 48  # unused classes on a path from a move down to used ones
MOST_FOLLOWERS = 200  # classes that one chain looks at
WORK_PER_CLASS = 60  # classes priced, on average; this bounds the time whatever the graph
LEAST_WORK = 20_000
TIE = SCALE >> 12  # a smaller change comes from breaking ties


class Chains:
    def __init__(self, choices: Choices, part: Sequence[list[int]]) -> None:
        self.choices = choices
        self.numbers = [number for members in part for number in members]
        self.cycle = {number: members[0] for members in part if len(members) > 1 for number in members}
        self.users: dict[int, list[tuple[int, Option]]] = {}
        self._distinct: dict[
            int, list[tuple[int, tuple[int, ...], Option]]
        ] = {}  # each option with its cost and operands
        for number in self.numbers:
            for _, operands, option in self._options(number):
                for operand in operands:
                    self.users.setdefault(operand, []).append((number, option))
        self.work = min(LEAST_WORK, 10 * WORK_PER_CLASS * len(self.numbers)) + WORK_PER_CLASS * len(self.numbers)
        self.most_recounts = choices.recounts_allowed(len(self.numbers))
        self.log: list[tuple[int, Option]] = []  # what each switch of this chain replaced
        # A chain that starts with any move of a failed one would take much the same moves, so it is not begun.
        self.fruitless: set[tuple[int, Option]] = set()

    def _options(self, number: int) -> list[tuple[int, tuple[int, ...], Option]]:
        found = self._distinct[number] = [
            (each.cost, tuple(set(each.operands)), each) for each in self.choices.options_of(number)
        ]
        return found

    def improve(self, deadline: float) -> int:
        """Start a chain from every option that is not picked. Gives the change in cost."""
        choices, total = self.choices, 0
        for number in reversed(self.numbers):
            for option in choices.options.get(number, ()):
                if self.work <= 0 or choices.has_recounted(self.most_recounts) or time.monotonic() > deadline:
                    return total
                if (
                    choices.references[number]
                    and option != choices.current(number)
                    and (number, option) not in self.fruitless
                ):
                    total += self._chain(number, option)
        return total

    def _chain(self, number: int, option: Option) -> int:
        self.log.clear()
        if (first := self._move(number, option)) is None:
            return 0
        total, opened = first
        moved, pending = {number}, deque(opened)
        for user, following in self._followers(pending):
            if user in moved or following == self.choices.current(user):
                continue
            mark = len(self.log)
            if (made := self._move(user, following)) and made[0] < TIE:
                total += made[0]
                moved.add(user)
                pending += made[1]
            else:
                self._undo(mark)
        if total > -TIE:
            self.fruitless.update([(each, self.choices.current(each)) for each in moved])
            self._undo(0)
            for each in opened:
                if len(users := self.users.get(each, ())) > MOST_FOLLOWERS:
                    self.fruitless.update(users)
            return 0
        return total

    def _followers(self, opened: deque[int]) -> Iterator[tuple[int, Option]]:
        """The options of used classes that lead to an opened class, directly or through unused ones."""
        references, seen = self.choices.references, set()
        for _ in range(MOST_FOLLOWERS):
            if not opened:
                return
            number = opened.popleft()
            if (number, bool(references[number])) in seen:
                continue
            seen.add((number, bool(references[number])))
            for user, option in self.users.get(number, ()):
                if references[user]:
                    yield user, option
                else:
                    opened.append(user)

    def _move(self, number: int, option: Option) -> tuple[int, list[int]] | None:
        """Pick an option, and the cheapest way to each class below it that is unused or was computed from this one.

        Gives the change in cost, and those classes.
        """
        prices: dict[int, float] = {number: math.inf}
        plan: dict[int, Option] = {}
        for operand in option.operands:
            if operand not in prices:
                self._price(operand, 0, number, prices, plan)
        self.work -= len(prices) - 1
        if math.inf in map(prices.__getitem__, option.operands):
            return None
        opened: list[int] = []
        return self._pick(number, option, plan, opened), opened

    def _price(self, number: int, depth: int, moved: int, prices: dict[int, float], plan: dict[int, Option]) -> float:
        """What it would add to have this class, which has no price yet. `plan` gains the option for it."""
        least = prices[number] = math.inf  # while it is worked out, so that the plan has no cycle
        references, cycles = self.choices.references, self.cycle
        cycle = cycles.get(moved, -1)
        if references[number] and (cycles.get(number) != cycle or not self._needs(number, moved)):
            least = 0
        elif depth < DEEPEST_OPENED:
            cost: float
            for cost, operands, option in self._distinct.get(number) or self._options(number):
                for below in operands:
                    if cost >= least:
                        break
                    if below in prices:
                        cost += prices[below]
                    elif not references[below] or cycles.get(below) == cycle:
                        cost += self._price(below, depth + 1, moved, prices, plan)
                if cost < least:
                    least, plan[number] = cost, option
        prices[number] = least
        return least

    def _pick(self, number: int, option: Option, plan: dict[int, Option], opened: list[int]) -> int:
        change = 0
        for operand in option.operands:
            if operand in plan:
                change += self._pick(operand, plan.pop(operand), plan, opened)
                opened.append(operand)
        self.log.append((number, self.choices.current(number)))
        return change + self.choices.switch(number, option)

    def _needs(self, user: int, number: int) -> bool:
        """Whether a class, as it is now picked, is computed from another of its cycle."""
        cycle = self.cycle[number]
        seen, pending = {user}, [user]
        while pending and number not in seen:
            self.work -= 1
            for operand in self.choices.operands[pending.pop()]:
                if operand not in seen and self.cycle.get(operand) == cycle:
                    seen.add(operand)
                    pending.append(operand)
        return number in seen

    def _undo(self, mark: int) -> None:
        while len(self.log) > mark:
            self.choices.switch(*self.log.pop())
