"""The sizes that the analysis reads from axis maps, against the types of drawn uses whose sizes are then hidden."""

from contextlib import suppress
from random import Random

from congrue.engine import ops
from congrue.engine.analysis.sizes import ranked_shape
from congrue.engine.analysis.symbolic import Dimension
from congrue.engine.generation.op_samples import MISFIT, draw_head
from congrue.engine.heads import make_head
from congrue.engine.terms import Term, leaf


def hidden(type, size):
    return type.with_shape(None if each == size else each for each in type.shape) if type.kind == "tensor" else type


def test_a_size_is_said_to_be_an_operands_only_if_it_is():
    random, compared = Random(0), 0
    for op in (op for op in ops.all_ops() if op.axes and "structured" not in op.classes):
        for _ in range(12):
            uses = []
            with suppress(*MISFIT):
                head = draw_head(op, random, None)
                ops.require(all(each.is_static for each in (head.type, *head.operand_types)))
                size = random.choice(head.type.shape)
                operands = [hidden(each, random.choice((size, size, 1))) for each in head.operand_types]
                uses.append(
                    Term(make_head(op, head.attrs, operands, hidden(head.type, size)), tuple(map(leaf, operands)))
                )
            for use in (each for each in uses if each.type.kind == "tensor"):
                for wanted, found in zip(head.type.shape, ranked_shape(use)):
                    if isinstance(found.form, Dimension) and found.form.tensor is not use:
                        assert head.operand_types[use.args.index(found.form.tensor)].shape[found.form.axis] == wanted, (
                            head
                        )
                        compared += 1
    assert compared > 40
