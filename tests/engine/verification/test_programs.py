"""What the verifier reads off a program's text."""

from congrue import define
from congrue.engine.ir.nodes import Block, Op
from congrue.engine.ops.interfaces import While
from congrue.engine.verification.programs import Program, Scope


def test_a_users_loop_is_known_by_its_interface():
    function = Op("func.func", regions=[[Block((), [Op("demo.until"), Op("func.return")])]])
    assert not Program(function, Scope(function)).loops
    define("demo.until", interface=While("demo.next"))
    program = Program(function, Scope(function))
    assert program.loops and program.may_not_end
