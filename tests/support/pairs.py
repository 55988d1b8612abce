"""Pairs of functions for the checker, written in a few lines."""

import congrue
from congrue import mlir
from congrue.checking import checked_options
from congrue.engine.verification import Status, judge

PROVED, TESTED, REFUTED, UNJUDGED = Status.PROVED, Status.TESTED, Status.REFUTED, Status.UNJUDGED
HOLDS = (PROVED, TESTED)


def function(parameters, body, type):
    lines = "\n".join(body.split(";"))
    return f"func.func @f({parameters}) -> {type} {{\n{lines}\nreturn %r : {type}\n}}\n"


def unexplained(source, target, **options):
    """Like `check`, but a counterexample is neither shrunk nor labelled, which can take many times as long."""
    modules = (mlir.read(each, origins=mlir.Origins.LINES).module for each in (source, target))
    return judge(*modules, explains=False, **checked_options(**options))


def judged(parameters, type, source, target, prelude="", effort=0.15, explains=True, **options):
    """The bodies end in `%r`, with `;` between their ops and `$T` for its type. A refutation must replay."""
    texts = [prelude + function(parameters, body, type).replace("$T", type) for body in (source, target)]
    verdict = (congrue.check if explains else unexplained)(*texts, effort=effort, **options)
    if (found := verdict.counterexample) and "replay" not in options and len(found.text) < 5000:
        again = congrue.check(
            *texts, **{**options, "replay": found.text, "function": "f", "index_width": found.index_width}
        )
        assert again.status is REFUTED and again.counterexample.where == found.where
    return verdict
