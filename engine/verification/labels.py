"""What a difference needs: an unusual input, or the lack of a permission. Each answer is that of another check."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from congrue.engine.errors import CongrueError
from congrue.engine.verification.programs import Program
from congrue.engine.verification.tolerances import NARROWS, short_name
from congrue.engine.verification.verdicts import Counterexample, Need, Status, Verdict

# Checks the same pair again, with these fields of the request changed. Unless `is_timed`, the clock does not stop it.
type Recheck = Callable[..., Verdict]

_MILDEST_FIRST = ("nsz", "contract", "arcp", "afn", "nnan", "ninf", "reassoc")
_ROUNDING = frozenset({"contract", "arcp", "afn", "reassoc"})
_SHARE = 0.5  # of the usual effort, for a check with other options
_MOST_TRIED = 4  # sets of permissions, each by a whole check


def on_ordinary_input(refuted: Verdict, recheck: Recheck, is_width_open: bool, effort: float) -> Verdict:
    """The refutation on an ordinary input, if one can be found. Otherwise this one, with all that it needs."""
    found = refuted.counterexample
    assert found is not None
    if is_width_open and found.index_width == 32:
        wide = recheck(replay=found.text, index_width=64, is_timed=False).counterexample
        found = wide or replace(found, needs=(*found.needs, Need.NARROW_INDEX))
    if found.needs:
        ordinary = recheck(ordinary_inputs=True, effort=effort * _SHARE)
        if ordinary.status is Status.REFUTED:
            return replace(ordinary, assumed=())
        found = replace(found, holds_with="--ordinary-inputs" if ordinary else "")
    elif is_width_open and found.index_width == 64 and _holds_when_narrow(found, recheck):
        found = replace(found, holds_with="--index-width 32")
    return replace(refuted, counterexample=found)


def _holds_when_narrow(found: Counterexample, recheck: Recheck) -> bool:
    narrow = partial(recheck, index_width=32, explains=False)
    with suppress(CongrueError):  # The input may not fit.
        return bool(narrow(replay=found.text) and narrow())
    return False


def _may_fuse(target: Program) -> bool:
    """`contract` allows a last bit in every sum, so without this it would be named for what is really a regrouping."""
    return any(head.op.fuses or head.accumulation for head in target.heads)


def with_permissions(
    found: Counterexample, pair: tuple[Program, Program], recheck: Recheck, granted: frozenset[str], effort: float
) -> Counterexample:
    """With the least permissions under which the pair holds, if there are any."""
    source, target = pair
    if all(each.element.kind not in ("float", "complex") for each in source.types):
        return found
    narrows = any(short_name(name) in NARROWS for name in source.names + target.names)
    skipped = granted if narrows or _may_fuse(target) else granted | {"contract"}
    failing, tried = [found], list[str]()

    def check_with(flags: Sequence[str], **options: Any) -> Verdict:
        # Z3 knows no bound on rounding, and would only spend its time on differences that are allowed.
        options |= {"prove": False} if _ROUNDING.intersection(flags) else {}
        return recheck(allow=granted.union(flags), explains=False, effort=effort * _SHARE, **options)

    def excuses(flags: Sequence[str]) -> bool:
        replays = (check_with(flags, replay=each.text, index_width=each.index_width) for each in reversed(failing))
        return all(each.status is not Status.REFUTED for each in replays)

    # One input is quick to run, so the inputs that have failed so far pick the flags for the next whole check.
    for _ in range(_MOST_TRIED):
        if not (flags := _least([each for each in _MILDEST_FIRST if each not in skipped], excuses)):
            break
        verdict, spelled = check_with(flags), f"--allow {','.join(flags)}"
        if (other := verdict.counterexample) and not found.needs and (other.needs or other.index_width == 32):
            # A second difference, on unusual inputs, does not make this one any worse.
            verdict, spelled = check_with(flags, ordinary_inputs=True), f"{spelled} --ordinary-inputs"
            other = verdict.counterexample
        if verdict:
            return replace(found, permissions=tuple(flags), holds_with=spelled)
        if other is None:
            break
        tried += flags
        failing.append(other)
    if len(failing) == 1 or found.needs:
        return found
    # The input that is shown may differ by rounding alone, and would hide the difference that nothing excuses.
    worse = recheck(allow=granted.union(tried), ordinary_inputs=True, prove=False).counterexample
    return (worse and recheck(replay=worse.text, index_width=worse.index_width, is_timed=False).counterexample) or found


def _least(flags: Sequence[str], suffice: Callable[[Sequence[str]], bool]) -> Sequence[str]:
    """The first flag that suffices alone, or else a set from which none can be dropped. Empty if all are too few."""
    if not flags or not suffice(flags):
        return ()
    if single := next((each for each in flags if suffice([each])), None):
        return [single]
    for dropped in reversed(flags):
        rest = [each for each in flags if each != dropped]
        flags = rest if len(rest) > 1 and suffice(rest) else flags
    return flags
