"""Terms, written out: in the notation of rules, or as a program of their own."""

import math
from collections.abc import Mapping, Sequence
from textwrap import shorten

from congrue.engine.communication.topology import declare
from congrue.engine.ir import types
from congrue.engine.ir.attributes import REQUIRED
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.language.expressions import attribute_names, default_of
from congrue.engine.terms import Term, pick, postorder, to_ops


def to_function(roots: Sequence[Term], leaves: Sequence[Term], name: str = "f") -> Op:
    """From the leaves to all results of the roots."""
    arguments = {each: Value(each.type) for each in leaves}
    picked = [[pick(r, n) for n in range(len(r.head.types))] if r.type.kind == "results" else [r] for r in roots]
    body, results = to_ops([each for several in picked for each in several], arguments)
    signature = types.function((each.type for each in leaves), (each.type for each in results))
    block = Block(arguments.values(), [*body, Op("func.return", results)])
    return Op("func.func", properties=(("function_type", signature.text), ("sym_name", f'"{name}"')), regions=[[block]])


def to_module(root: Term, leaves: Sequence[Term]) -> Op:
    """A module whose last op is the function `f`, from the leaves to the root."""
    module = Op("builtin.module", regions=[[Block((), [to_function([root], leaves)])]])
    declare(module, (each.head for each in postorder([root])))
    return module


def spell(subject: Term, names: Mapping[Term, str]) -> str:
    """In the notation of rules."""
    if subject in names:
        return names[subject]
    if constant := subject.constant:
        value = constant.value
        shown = (
            constant.text.rpartition(" : ")[0]
            if value is None or (math.isnan(value) and constant.type.shape)
            else value
        )
        return f"const({shorten(str(shown), 60, placeholder=' …')}): {subject.type}"
    op = subject.head.op
    attrs = {name: subject.attrs[name] for name in attribute_names(op)}
    words = [spell(arg, names) for arg in subject.args]
    words += [
        f"{name}={value!r}"
        for name, value in attrs.items()
        if default_of(op, name) is REQUIRED or value != default_of(op, name)
    ]
    words += [f"flags={{{', '.join(map(repr, sorted(subject.head.flags)))}}}"] if subject.head.flags else []
    changes_type = all(arg.type is not subject.type for arg in subject.args)
    return f"{op.name}({', '.join(words)})" + (f": {subject.type}" if changes_type else "")
