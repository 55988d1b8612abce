"""Choices between two sides, made by a minimum cut."""

import math
from collections.abc import Hashable
from itertools import pairwise

YES, NO = "yes", "no"  # choices that are made already
_SOURCE, _SINK = 0, 1


class MinimumCut:
    """Each choice is any hashable. Costs are rounded to integers, so that ties are exact."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {YES: _SOURCE, NO: _SINK}
        self._room: list[dict[int, float]] = [{}, {}]
        self._gains: float = 0  # less the flow so far

    def _number(self, choice: Hashable) -> int:
        number = self._numbers.setdefault(choice, len(self._room))
        if number == len(self._room):
            self._room.append({})
        return number

    def implies(self, choice: Hashable, other: Hashable, or_costs: float = math.inf) -> None:
        """To take the choice without the other has this cost."""
        start, end = self._number(choice), self._number(other)
        self._room[start][end] = self._room[start].get(end, 0) + _whole(or_costs)
        self._room[end].setdefault(start, 0)

    def costs(self, choice: Hashable, amount: float) -> None:
        self.implies(choice, NO, amount)

    def gains(self, choice: Hashable, amount: float) -> None:
        self.implies(YES, choice, amount)
        self._gains += round(amount)

    def best(self) -> tuple[set[Hashable], float]:
        """The fewest choices that gain the most, and that gain. Costs may be added, and this asked again."""
        while _SOURCE in (distances := self._distances(_SINK, backwards=True)):
            self._saturate(distances)
        reached = self._distances(_SOURCE, backwards=False)
        return {choice for choice, number in self._numbers.items() if number in reached}, self._gains

    def _distances(self, first: int, backwards: bool) -> dict[int, int]:
        room, distances, reached = self._room, {first: 0}, [first]
        for node in reached:
            for other in room[node] if node != _SOURCE or not backwards else ():
                if other not in distances and (room[other][node] if backwards else room[node][other]):
                    distances[other] = distances[node] + 1
                    reached.append(other)
        return distances

    def _saturate(self, distances: dict[int, int]) -> None:
        """Fill the shortest paths from each neighbour of the source, as in Dinic's algorithm."""
        room, path = self._room, [_SOURCE]
        ahead = {_SOURCE: [each for each in room[_SOURCE] if each in distances and each != _SOURCE]}
        while path:
            node = path[-1]
            if node == _SINK:
                edges = list(pairwise(path))
                amount = min([room[one][other] for one, other in edges])
                for one, other in edges:
                    room[one][other] -= amount
                    room[other][one] += amount
                self._gains -= amount
                del path[1:]
                continue
            if node not in ahead:
                ahead[node] = [
                    each for each in room[node] if each != _SOURCE and distances.get(each) == distances[node] - 1
                ]
            if not ahead[node]:
                path.pop()
                if path:
                    ahead[path[-1]].pop()
            elif room[node][ahead[node][-1]]:
                path.append(ahead[node][-1])
            else:
                ahead[node].pop()


def _whole(amount: float) -> float:
    return amount if amount == math.inf else round(amount)
