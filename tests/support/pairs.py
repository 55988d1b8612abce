"""Pairs of functions for the checker, written in a few lines."""

import congrue
from congrue.engine.verification import Status

PROVED, TESTED, REFUTED, UNJUDGED = Status.PROVED, Status.TESTED, Status.REFUTED, Status.UNJUDGED
HOLDS = (PROVED, TESTED)


def function(parameters, body, type):
    lines = "\n".join(body.split(";"))
    return f"func.func @f({parameters}) -> {type} {{\n{lines}\nreturn %r : {type}\n}}\n"


def judged(parameters, type, source, target, prelude="", effort=0.15, **options):
    """The bodies end in `%r`, with `;` between their ops and `$T` for its type. A refutation must replay."""
    texts = [prelude + function(parameters, body, type).replace("$T", type) for body in (source, target)]
    verdict = congrue.check(*texts, effort=effort, **options)
    if (found := verdict.counterexample) and "replay" not in options and len(found.text) < 5000:
        again = congrue.check(
            *texts, **{**options, "replay": found.text, "function": "f", "index_width": found.index_width}
        )
        assert again.status is REFUTED and again.counterexample.where == found.where
    return verdict
