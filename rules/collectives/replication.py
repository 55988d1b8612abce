"""Which devices hold the same value. All agree on a constant, a group on its all-reduce, none on an argument."""

from congrue.engine.communication.groups import Groups
from congrue.engine.communication.topology import communicates
from congrue.engine.heads import Body
from congrue.engine.language.helpers import helper
from congrue.engine.ops import Effect
from congrue.engine.terms import Analysis, Term
from congrue.rules.collectives.laws import groups_of

# The groups within each of which a value is the same; None where it is the same on all devices.
Agreement = tuple[Groups, ...] | None

_AGREEING = {f"{dialect}.{name}" for dialect in ("shard", "stablehlo") for name in ("all_reduce", "all_gather")}


def _is_local(subject: Term) -> bool:
    """Whether the result follows from the operands on the same device."""
    if subject.key in ("leaf", "") or subject.head.op.effect is Effect.PINNED:
        return False
    bodies = (subject.attrs[payload.name] for payload in subject.head.op.payloads)
    return not any(communicates(op) for body in bodies if isinstance(body, Body) for op in body.block.ops)


def _covers(agreement: Agreement, groups: Groups) -> bool:
    return agreement is None or any(map(groups.within, agreement))


def _transfer(subject: Term) -> Agreement:
    if not _is_local(subject):
        # A root that is an operand may differ from device to device.
        has_one_source = subject.key == "shard.broadcast" and len(subject.args) == 1
        return (groups_of(subject),) if has_one_source or subject.key in _AGREEING else ()
    facts = [fact for fact in map(agreement, subject.args) if fact is not None]
    if () in facts:
        return ()
    candidates = dict.fromkeys(groups for fact in facts for groups in fact)
    return tuple(each for each in candidates if all(_covers(fact, each) for fact in facts)) if facts else None


agreement: Analysis[Agreement] = Analysis(_transfer, depends=_is_local)


@helper
def is_replicated(x: Term, collective: Term) -> bool:
    """Whether the devices of each of the collective's groups hold the same x."""
    known = agreement(x)
    return known != () and _covers(known, groups_of(collective))
