"""Judging whether one program refines another, and whether a rule is right."""

from congrue.engine.verification.judging import judge
from congrue.engine.verification.verdicts import Counterexample, Datum, Status, Verdict

__all__ = ["Counterexample", "Datum", "Status", "Verdict", "judge"]
