"""Picks a cheap option for every class, counting shared work once.

Two kinds of move take turns, as in logic synthesis. A joint move picks every class anew, with each cost split among
its users, and so finds gains that need siblings to change together. A single move changes one class and is priced
exactly. Either is kept only if the total falls, and `Chains` then looks further around the result. Parts of the graph
that rules left unconnected are settled apart.
"""

import heapq
import time

from congrue.engine.extraction.choices import Choices, Option
from congrue.engine.extraction.move_chains import Chains

MOST_JOINT_MOVES = 4
MOST_SWEEPS = 4
_PROHIBITIVE = 1 << 256

Part = list[list[int]]  # strongly connected components, operands first


def parts_of(choices: Choices, touched: set[int]) -> list[Part]:
    """The independent problems: connected groups of the classes that rules matched or made."""
    components = choices.components(touched | choices.options.keys())
    group = {number: members[0] for members in components for number in members}

    def find(number: int) -> int:
        while group[number] != number:
            group[number] = number = group[group[number]]
        return number

    for number in list(group):
        for option in choices.options_of(number):
            for operand in option.operands:
                if operand in group and choices.operands[operand]:  # a shared constant ties nothing together
                    group[find(operand)] = find(number)
    parts: dict[int, Part] = {}
    for members in components:
        parts.setdefault(find(members[0]), []).append(members)
    return [part for part in parts.values() if any(n in choices.options for members in part for n in members)]


def extract(choices: Choices, part: Part, deadline: float) -> None:
    _take_turns(choices, part, deadline)
    if sum(number in choices.options for members in part for number in members) > 1:
        _do_without_dearest(choices, part, deadline)
        chains = Chains(choices, part)
        while chains.improve(deadline):
            _sweep(choices, part, deadline)


def _take_turns(choices: Choices, part: Part, deadline: float) -> None:
    estimate = _estimate(choices, part)
    for number, option in estimate.items():
        if not choices.references[number]:
            choices.switch(number, option)
    original = {number: choices.current(number) for number in estimate}
    saved = -_sweep(choices, part, deadline)
    for attempt in range(MOST_JOINT_MOVES if len(estimate) > 1 else 0):
        best = {number: choices.current(number) for number in estimate}
        if estimate == best or (not saved and not attempt and estimate == original):
            return
        change = move(choices, estimate)
        following = _estimate(choices, part)
        if following != estimate:  # users that left change the shares of those that stayed
            change += move(choices, following)
        change += _sweep(choices, part, deadline)
        if change >= 0:
            move(choices, best)
            return
        if time.monotonic() > deadline:
            return
        estimate = _estimate(choices, part)


def _do_without_dearest(choices: Choices, part: Part, deadline: float) -> None:
    """All users of one dear class, such as a factorisation, leave it together, however long their other ways are."""
    used = [number for members in part for number in members if choices.references[number]]
    dearest = max(used, key=choices.costs.__getitem__, default=0)
    if choices.references[dearest] < 2 or 3 * choices.costs[dearest] <= sum([choices.costs[each] for each in used]):
        return
    estimate = _estimate(choices, part, dearest)
    before = {number: choices.current(number) for number in estimate}
    change = move(choices, estimate)
    if choices.references[dearest] or change + _sweep(choices, part, deadline) >= 0:
        move(choices, before)


def move(choices: Choices, picks: dict[int, Option]) -> int:
    return sum(choices.switch(number, option) for number, option in picks.items() if option != choices.current(number))


def _estimate(choices: Choices, part: Part, avoided: int = -1) -> dict[int, Option]:
    """The best option of each class, if every class's cost is shared evenly among its present users."""
    share: dict[int, int] = {}
    picks = {}

    def price(option: Option) -> int:
        return option.cost + sum([share.get(operand, 0) for operand in set(option.operands)])

    def settle(number: int, option: Option, cost: int) -> None:
        share[number] = _PROHIBITIVE if number == avoided else cost // (choices.references[number] or 1)
        if number in choices.options:
            picks[number] = option

    for members in part:
        if len(members) == 1:
            option = min(choices.options_of(members[0]), key=price)
            settle(members[0], option, price(option))
            continue
        # Within a cycle, an option is ready once its operands are settled, so the picks form none.
        inside, options = set(members), [(n, option) for n in members for option in choices.options_of(n)]
        missing = [inside.intersection(option.operands) for _, option in options]
        users: dict[int, list[int]] = {}
        for position, operands in enumerate(missing):
            for operand in operands:
                users.setdefault(operand, []).append(position)
        ready = sorted((price(options[position][1]), position) for position, left in enumerate(missing) if not left)
        while ready:
            cost, position = heapq.heappop(ready)
            number, option = options[position]
            if number not in share:
                settle(number, option, cost)
                for user in users.get(number, ()):
                    missing[user].discard(number)
                    if not missing[user]:
                        heapq.heappush(ready, (price(options[user][1]), user))
    return picks


def _sweep(choices: Choices, part: Part, deadline: float) -> int:
    total = 0
    most = choices.recounts_allowed(sum(map(len, part)))
    for _ in range(MOST_SWEEPS):
        before = total
        for members in part:
            cycle = set(members) if len(members) > 1 else None
            for number in members:
                if choices.references[number] and number in choices.options and time.monotonic() <= deadline:
                    total += _improve(choices, number, cycle)
                    if choices.has_recounted(most):
                        return total
        if total == before:
            break
    return total


def _improve(choices: Choices, number: int, cycle: set[int] | None) -> int:
    total, best = 0, choices.current(number)
    for option in choices.options[number]:
        if (
            option != best
            and not choices.cannot_pay(number, option)
            and not (cycle and _reaches(choices, option, number, cycle))
        ):
            change = choices.switch(number, option)
            if change < 0:
                total, best = total + change, option
            else:
                choices.switch(number, best)
    return total


def _reaches(choices: Choices, option: Option, number: int, cycle: set[int]) -> bool:
    seen = cycle.intersection(option.operands)
    pending = list(seen)
    while pending and number not in seen:
        new = cycle.intersection(choices.operands[pending.pop()]) - seen
        seen |= new
        pending += new
    return number in seen
