"""The fast-math permissions that a user grants to every op."""

from collections.abc import Iterable

from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.ops import FAST_MATH

# An assumption that does not hold makes poison. Under a freedom an op may give any of several results.
ASSUMPTIONS = frozenset({"nnan", "ninf"})
FREEDOMS = frozenset(FAST_MATH) - ASSUMPTIONS
# Under these a rewrite may erase a NaN or an infinity: `contract` by leaving out a rounding that overflows.
ERASING = ASSUMPTIONS | {"contract"}
# Under these it may leave out a rounding.
REGROUPING = frozenset({"reassoc", "contract"})


def permissions(allow: str | Iterable[str], fast_math: bool = False) -> frozenset[str]:
    """From names, of which several may stand in one string."""
    words = (allow if isinstance(allow, str) else " ".join(allow)).replace(",", " ").split()
    for word in words:
        if word not in FAST_MATH:
            hint = did_you_mean(word, FAST_MATH) or f"; there are {', '.join(FAST_MATH)}"
            raise CongrueError(f"error: unknown permission '{word}'{hint}")
    return frozenset(FAST_MATH if fast_math else words)
