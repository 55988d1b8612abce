"""Judging whether one program refines another, and whether a rule is right.

`judging` pairs the functions of two modules, and `refinement` checks one pair by `differential` testing and by `smt`.
`rule_verification` does the same for the instances of a rule that `instance_search` and `coverage` find.
"""

from congrue.engine.verification.judging import judge
from congrue.engine.verification.verdicts import Counterexample, Datum, Need, Status, TraceStep, Verdict

__all__ = ["Counterexample", "Datum", "Need", "Status", "TraceStep", "Verdict", "judge"]
