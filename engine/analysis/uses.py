"""Who uses each tensor. A guard may steer by this, but no rewrite may be right because of it."""

from collections.abc import Iterable, Sequence

from congrue.engine.enodes import original
from congrue.engine.heads import Head
from congrue.engine.memory import cached_for_run
from congrue.engine.ops import elements
from congrue.engine.terms import Term

_USERS, _IS_NEEDED = "users", "is needed whole"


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


def takes_part(term: Term) -> bool:
    """Whether this op only picks some elements of its first operand, as a slice or a gather does."""
    return bool(term.args) and _takes_part(term.head)


@cached_for_run(1 << 12)
def _takes_part(head: Head) -> bool:
    # A slice of `tensor` is charged a fraction of a FLOP, only to break ties.
    return elements(head.type) < elements(head.operand_types[0]) and head.op.work(head).flops < 1


@cached_for_run(1 << 12)
def _shrinks(head: Head) -> bool:
    return elements(head.type) < max(map(elements, head.operand_types))


def is_needed_whole(term: Term) -> bool:
    """Whether some path from it to the skeleton passes no op that shrinks it. Then no slice of it saves any work.

    A product or a reduction counts as such an op too, since regrouping may let it do without its operand.
    """
    pending = [subject := original(term)]
    while pending:
        facts = pending[-1].facts = pending[-1].facts or {}
        if _IS_NEEDED not in facts:
            users = [user for user in facts.get(_USERS, ()) if not (user and _shrinks(user.head))]
            known = [user is None or (user.facts or {}).get(_IS_NEEDED) for user in users]
            if not any(known) and None in known:
                pending += [user for user, is_needed in zip(users, known) if user and is_needed is None]
                continue
            facts[_IS_NEEDED] = any(known)
        pending.pop()
    return bool(subject.facts and subject.facts[_IS_NEEDED])
