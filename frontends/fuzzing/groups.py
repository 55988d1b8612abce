"""Sorts failures into groups, decides which are worth reducing, and keeps a file for each group."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from congrue.engine.errors import CongrueError
from congrue.engine.files import replace_file
from congrue.fuzzing.reports import MISCOMPILE, Find

_SAMPLED = 25  # one in so many failures that look like a known one is reduced, in case it is not


class Groups:
    def __init__(self, folder: str | os.PathLike[str] | None, announce: Callable[[Find], None]) -> None:
        self._folder, self._announce = Path(folder) if folder else None, announce
        self._groups: dict[tuple[str, ...], Find] = {}
        self.waiting: list[Find] = []  # to be reduced
        self.reducing: list[Find] = []
        if self._folder:
            nearest = next(each for each in (self._folder, *self._folder.absolute().parents) if os.path.lexists(each))
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise CongrueError(f"{folder}: error: cannot write finds there: {nearest} is not a writable folder")

    def __len__(self) -> int:
        return len(self._groups)

    def _explaining(self, find: Find) -> Find | None:
        """The group whose program this one could be reduced to."""
        alike = [each for each in self._groups.values() if each.symptom == find.symptom]
        fitting = [each for each in alike if each.key == find.key or each.ops <= find.ops]
        return max(fitting, key=lambda each: each.count, default=None)

    def _count(self, group: Find, find: Find) -> None:
        self._groups[group.key] = replace(group, count=group.count + find.count)

    def take(self, most: int) -> list[Find]:
        """The next to be reduced, small ones first. Those that a group explains are counted on the way."""
        self.waiting.sort(key=lambda each: (each.kind != MISCOMPILE, len(each.text)))
        taken: list[Find] = []
        for find in self.waiting[:]:
            group = self._explaining(find)
            if group and not (find.kind == MISCOMPILE and (group.count == 2 or group.count % _SAMPLED == 0)):
                self._count(group, find)
            elif len(taken) < most and not any(
                each.key == find.key or (group and self._explaining(each) is group) for each in taken
            ):
                taken.append(find)
            else:
                continue
            self.waiting.remove(find)
        self.reducing += taken
        return taken

    def add(self, original: Find, reduced: Find) -> None:
        known = self._groups.get(reduced.key)
        if known and (known.is_reduced, -len(known.text)) >= (reduced.is_reduced, -len(reduced.text)):
            self._count(known, reduced)
        else:
            self._groups[reduced.key] = self._written(
                replace(reduced, count=reduced.count + (known.count if known else 0))
            )
        self.reducing = [each for each in self.reducing if each is not original]
        if not known:
            self._announce(self._groups[reduced.key])

    def finish(self) -> list[Find]:
        """All groups. Of what there was no time to reduce, the smallest program with each symptom makes one."""
        unreduced: dict[tuple[str, ...], tuple[str, ...]] = {}
        for find in sorted(self.reducing + self.waiting, key=lambda each: len(each.text)):
            if group := self._explaining(find) or self._groups.get(unreduced.get(find.symptom, ())):
                self._count(group, find)
            else:
                self.add(find, find)
                unreduced[find.symptom] = find.key
        self.waiting, self.reducing = [], []
        return sorted(self._groups.values(), key=lambda each: (each.kind != MISCOMPILE, bool(each.labels), each.key))

    def _written(self, find: Find) -> Find:
        if not self._folder:
            return find
        path = self._folder / find.file_name
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            replace_file(str(path), find.text)
        except OSError as error:
            raise CongrueError(f"{path}: error: cannot write it: {error.strerror}") from None
        return replace(find, path=str(path))
