"""Sets of rules: the built-in library, and users' own."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from os import PathLike

from congrue.engine import cache as disk
from congrue.engine import library_package, ops
from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.files import plain, read_text
from congrue.engine.language import reading
from congrue.engine.language.helpers import user_helpers
from congrue.engine.language.rule import Rule
from congrue.engine.language.syntax import Source


class Rules:
    """Rules read from text. A mistake in them raises InputError. Sets combine with `+`."""

    def __init__(self, text: str = "", file: str = "<rules>") -> None:
        if not isinstance(text, str):
            raise TypeError(f"Rules takes the text of rules, not {type(text).__name__}; for a file use Rules.load")
        self._rules = _read(Source(plain(text), file), False) if text else []

    @classmethod
    def of(cls, rules: Iterable[Rule]) -> Rules:
        made = cls()
        made._rules = list(rules)
        return made

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Rules:
        return cls(read_text(str(path)), str(path))

    @classmethod
    def built_in(cls) -> Rules:
        return cls.of(_built_in())

    @classmethod
    def for_users_ops(cls) -> Rules:
        """The cases that the library's laws gain from users' ops with an axis map. Nobody has verified them yet."""
        if not any(op.axes for op in ops.user_ops()):
            return cls()
        read = (reading.read(source, True) for source in _sources() if "users_ops()" in source.text)
        return cls.of(rule for rules in read for rule in rules if users_op_of(rule))

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules)

    def __len__(self) -> int:
        return len(self.names)

    def __add__(self, other: Rules) -> Rules:
        return Rules.of(dict.fromkeys([*self, *other]))

    def __repr__(self) -> str:
        return f"<Rules: {', '.join(self.names[:8])}{', …' if len(self) > 8 else ''}>"

    def __reduce__(self) -> tuple[object, ...]:
        chosen: dict[tuple[Source, bool], set[str]] = {}
        gained = {rule.label for rule in self if users_op_of(rule)}
        for rule in self:
            if rule.label not in gained:
                chosen.setdefault((rule.file.source, rule.file.is_built_in), set()).add(rule.name)
        return _rebuild, (chosen, gained)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(rule.name for rule in self))

    def only(self, *names: str) -> Rules:
        self._require(names)
        return Rules.of(rule for rule in self if rule.name in names)

    def without(self, *names: str) -> Rules:
        self._require(names)
        return Rules.of(rule for rule in self if rule.name not in names)

    def _require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.names:
                raise CongrueError(f"error: unknown rule '{name}'{did_you_mean(name, self.names)}")


def users_op_of(rule: Rule) -> str | None:
    """The user's op that this case of a built-in rule is about, if any."""
    names = [op.name for op in ops.user_ops() if op.axes] if rule.file.is_built_in else []
    return next((name for name in names if name in rule.fixed.values()), None)


def _rebuild(chosen: dict[tuple[Source, bool], set[str]], gained: set[str]) -> Rules:
    rules = [rule for file, names in chosen.items() for rule in _read(*file) if rule.name in names]
    return Rules.of([*rules, *(rule for rule in (Rules.for_users_ops() if gained else ()) if rule.label in gained)])


def _sources() -> Iterator[Source]:
    root = library_package.folder()
    for path in sorted(root.rglob("*.rules")):
        yield Source(read_text(str(path)), f"rules/{path.relative_to(root).as_posix()}")


@cache
def _built_in() -> list[Rule]:
    return [rule for source in _sources() for rule in _read(source, True)]


def _read(source: Source, is_built_in: bool) -> list[Rule]:
    # What a user's helpers and ops make of a file can change between runs, unseen.
    if not is_built_in and (user_helpers() or ops.user_ops()):
        return reading.read(source, is_built_in)
    key = disk.digest(source.text, str(is_built_in), disk.installation_stamp())
    if (stored := disk.load("rules", key)) is not None:
        return reading.restore(stored, source, is_built_in)
    with ops.hiding_user_ops():
        rules = reading.read(source, is_built_in)
    with suppress(TypeError):
        disk.store("rules", key, reading.to_json(rules))
    return rules
