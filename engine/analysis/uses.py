"""Who uses each tensor. A guard may steer by this, but no rewrite may be right because of it."""

from collections.abc import Iterable, Sequence

from congrue.engine.enodes import original
from congrue.engine.terms import Term

_USERS = "users"


def note_uses(terms: Sequence[Term], roots: Iterable[Term], instead_of: Term | None = None) -> None:
    """For the newest terms: their uses by each other, as far as the roots reach. Older terms keep theirs.

    A root that stands `instead_of` another term has that one's users.
    """
    users: dict[Term, list[Term | None]] = {}
    for root in roots:
        if root.head.type.kind == "tensor":
            users.setdefault(root, []).extend(users_of(instead_of) if instead_of else [None])
    for term in reversed(terms) if users else ():
        if term in users:
            term.facts = term.facts or {}
            term.facts[_USERS] = tuple(users[term])
        elif term.head.type.kind != "results":
            continue
        for arg in term.args:
            users.setdefault(arg, []).append(term)


def users_of(term: Term) -> tuple[Term | None, ...]:
    """One entry per use; None for a use by the skeleton. Empty where nothing is known."""
    facts = original(term).facts
    return facts.get(_USERS, ()) if facts else ()
