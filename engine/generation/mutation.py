"""Small random changes to a program. Many leave it invalid, which is for the verifier of the tool under test to say."""

import re
from collections.abc import Callable, Iterator, Sequence
from random import Random

from congrue.engine.generation.constants import draw_constant
from congrue.engine.generation.op_samples import MISFIT
from congrue.engine.ir.constants import Constant, parse_constant
from congrue.engine.ir.nodes import Block, Module, Op, Value, clone_region
from congrue.engine.ir.types import INDEX, Type, function, parse_type
from congrue.engine.ops import require

# Words that can stand for each other, in an attribute or after the dot in an op's name.
_SIBLINGS = [
    row.split()
    for row in (
        "addi subi muli andi ori xori maxsi minsi maxui minui",
        "divsi divui remsi remui ceildivsi ceildivui floordivsi",
        "shli shrsi shrui",
        "addf subf mulf divf maximumf minimumf maxnumf minnumf",
        "extsi extui", "sitofp uitofp", "fptosi fptoui", "index_cast index_castui", "mulsi_extended mului_extended",
        "add sub mul", "min max", "maximum minimum", "add mul minsi minui maxsi maxui and or xor",
        "add subtract multiply maximum minimum", "divs divu rems remu ceildivs ceildivu floordivs",
        "maxs maxu mins minu",
        "ceil floor round roundeven trunc", "reduce_sum reduce_max reduce_min reduce_product", "alloc alloca",
        "greater greater_equal equal", "floordiv ceildiv mod", "true false", "parallel reduction", "none nsw nuw",
        "eq ne slt sle sgt sge ult ule ugt uge", "EQ NE LT LE GT GE", "cast_signed cast_unsigned", "PROPAGATE IGNORE",
    )
]  # fmt: skip
FAULTS = {
    "constant": ("constant",),
    "index": ("index", "number", "swap_in_attribute"),
    "bound": ("bound",),
    "op": ("sibling",),
}
_ELEMENTS = ("i1", "i4", "i8", "i16", "i24", "i32", "i64", "f16", "bf16", "f32", "f64")
_STRUCTURE = ("sym_name", "sym_visibility", "function_type", "callee", "operandSegmentSizes", "value", "values")
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,9}(?![\w.])")
_DIMENSION = re.compile(r"\b[ds]\d+\b")
_SHAPE = re.compile(r"(?<=<)(?:(?:\d+|\?|\[\d+\])x)+")
_LONGEST_ATTRIBUTE = 2000


def is_script(op: Op) -> bool:
    """Whether it is, or holds, a transform script or the like, which says what to do with the rest."""
    return op.name.startswith(("transform.", "pdl.")) or op.get("transform.with_named_sequence") is not None


def functions(table: Op) -> Iterator[Op]:
    for op in table.members():
        if op.get("function_type") and op.members() and not is_script(op):
            yield op
        elif op.name.endswith(".module"):
            yield from functions(op)


def mutate(module: Module, random: Random) -> None:
    """Changes one function in place, in a few ways."""
    if found := list(functions(module.op)):
        mutator, left = _Mutator(random.choice(found), random), random.choice((1, 1, 1, 2, 2, 3))
        for _ in range(20):
            try:
                mutator.change()
            except MISFIT:
                continue
            if not (left := left - 1):
                return


def plant_fault(module: Module, kind: str, random: Random) -> bool:
    """Makes one change of a kind in FAULTS, and says whether it found a place for that."""
    try:
        mutator = _Mutator(random.choice(list(functions(module.op))), random)
        mutator.change([getattr(mutator, each) for each in FAULTS[kind]])
    except MISFIT:
        return False
    return True


class _Mutator:
    def __init__(self, function: Op, random: Random) -> None:
        self.function, self.random = function, random

    def change(self, changes: Sequence[Callable[[], None]] = ()) -> None:
        """Raises one of MISFIT, with nothing changed, if the change that was drawn finds no place."""
        self.places = [(block, op) for block in self.function.blocks() for op in block.ops]
        changes = changes or [
            *[self.constant, self.number, self.rewire] * 3,
            *[self.size, self.word, self.sibling, self.swap_operands, self.swap_in_attribute, self.make_constant] * 2,
            *(self.element, self.dynamic, self.static, self.repeat, self.extra_result, self.move, self.remove),
            self.make_argument,
        ]
        self.random.choice(changes)()

    def _place(self, test: Callable[[Op], object]) -> tuple[Block, Op]:
        return self.random.choice([(block, op) for block, op in self.places if test(op)])

    def _values(self) -> list[Value]:
        arguments = (each for block in self.function.blocks() for each in block.arguments)
        return [*arguments, *(each for _, op in self.places for each in op.results)]

    def _visible(self, block: Block, op: Op) -> list[Value]:
        """Those defined before the op in its block, and so on outwards."""
        found = [*block.arguments, *(value for each in block.ops[: block.ops.index(op)] for value in each.results)]
        for outer, owner in self.places:
            if any(block in region for region in owner.regions):
                return self._visible(outer, owner) + found
        return found

    def _edit_attribute(self, edit: Callable[[str], str], pattern: re.Pattern[str]) -> None:
        options = [
            (op, name, text)
            for _, op in self.places
            for name, text in op.properties + op.attributes
            if name not in _STRUCTURE and len(text) < _LONGEST_ATTRIBUTE and pattern.search(text)
        ]
        op, name, text = self.random.choice(options)
        op.respell(name, edit(text))

    def _replace_one(self, pattern: re.Pattern[str], new: Callable[[str], str]) -> None:
        def edit(text: str) -> str:
            found = self.random.choice(list(pattern.finditer(text)))
            return f"{text[: found.start()]}{new(found[0])}{text[found.end() :]}"

        self._edit_attribute(edit, pattern)

    def _near(self, number: int) -> int:
        return self.random.choice(
            (0, 1, 2, 3, number + 1, number + 1, number - 1, number - 1, 2 * number, number // 2, -number)
        )

    def _other(self, word: str) -> str:
        return self.random.choice([each for row in _SIBLINGS if word in row for each in row if each != word])

    def _drawn(self, type: Type) -> str:
        return str(draw_constant(type, self.random, (), self.random.random() < 0.5, self.random.random() < 0.5))

    def constant(self) -> None:
        _, op = self._place(lambda op: op.name.endswith((".constant", ".const", ".const_shape")))
        name = "values" if op.get("values") else "value"
        text = op.get(name) or ""
        old = parse_constant(text)
        if isinstance(old.value, int) and (old.type.is_index or self.random.random() < 0.5):
            op.respell(name, str(Constant.of(old.type, self._near(old.value))))
        elif old.type.is_index and (numbers := list(_NUMBER.finditer(text))):
            found = self.random.choice(numbers)
            op.respell(name, f"{text[: found.start()]}{self._near(int(found[0]))}{text[found.end() :]}")
        else:
            op.respell(name, self._drawn(old.type))

    def number(self) -> None:
        """An offset, a stride, a predicate, a term of a map and so on."""
        self._replace_one(_NUMBER, lambda old: str(self._near(int(old))))

    def word(self) -> None:
        self._replace_one(re.compile(rf"\b({'|'.join(word for row in _SIBLINGS for word in row)})\b"), self._other)

    def swap_in_attribute(self) -> None:
        """Two entries of a permutation, or two dimensions in the results of a map."""

        def edit(text: str) -> str:
            in_results = [
                each
                for each in _DIMENSION.finditer(text)
                if text.rfind("->", 0, each.start()) > text.rfind("<", 0, each.start())
            ]
            found = in_results or list(_NUMBER.finditer(text))
            at = self.random.randrange(len(found) - 1)
            a, b = found[at], self.random.choice(found[at + 1 : at + 3])
            return f"{text[: a.start()]}{b[0]}{text[a.end() : b.start()]}{a[0]}{text[b.end() :]}"

        self._edit_attribute(edit, re.compile(r"\d.*\d"))

    def sibling(self) -> None:
        _, op = self._place(lambda op: any(op.name.partition(".")[2] in row for row in _SIBLINGS))
        dialect, _, name = op.name.partition(".")
        op.name = f"{dialect}.{self._other(name)}"
        if dialect == "arith":
            op.set("overflowFlags", None)

    def swap_operands(self) -> None:
        _, op = self._place(lambda op: len({each.type for each in op.operands}) < len(set(op.operands)))
        operands = list(op.operands)
        a, b = self.random.choice(
            [(a, b) for a, x in enumerate(operands) for b, y in enumerate(operands) if x is not y and x.type is y.type]
        )
        operands[a], operands[b] = operands[b], operands[a]
        op.operands = operands

    def _replace_operand(self, new: Callable[[Block, Op, Value], Value]) -> None:
        block, op = self._place(lambda op: op.operands)
        at = self.random.randrange(len(op.operands))
        op.operands = [*op.operands[:at], new(block, op, op.operands[at]), *op.operands[at + 1 :]]

    def rewire(self) -> None:
        def other(block: Block, op: Op, old: Value) -> Value:
            return self.random.choice(
                [each for each in self._visible(block, op) if each.type is old.type and each is not old]
            )

        self._replace_operand(other)

    def index(self) -> None:
        """Another index that is at hand."""
        block, op = self._place(lambda op: not op.regions and any(each.type is INDEX for each in op.operands))
        at = self.random.choice([at for at, each in enumerate(op.operands) if each.type is INDEX])
        others = [each for each in self._visible(block, op) if each.type is INDEX and each is not op.operands[at]]
        op.operands = [*op.operands[:at], self.random.choice(others), *op.operands[at + 1 :]]

    def bound(self) -> None:
        """A loop starts or ends one off."""
        block, op = self._place(lambda op: op.name in ("scf.for", "scf.parallel", "affine.for"))
        at, step = self.random.randrange(2), self.random.choice((-1, 1))
        if op.name == "affine.for":
            name = ("lowerBoundMap", "upperBoundMap")[at]
            op.respell(name, f"{(op.get(name) or '').removesuffix(')>')} + {step})>")
            return
        old = op.operands[at]
        offset = Op("arith.constant", (), [old.type], (("value", f"{step} : {old.type}"),))
        moved = Op("arith.addi", [old, *offset.results], [old.type])
        block.ops[block.ops.index(op) : block.ops.index(op)] = offset, moved
        op.operands = [*op.operands[:at], *moved.results, *op.operands[at + 1 :]]

    def make_constant(self) -> None:
        def constant(_: Block, op: Op, old: Value) -> Value:
            require(old.type.kind != "memref", "a buffer is no constant")
            spelling = {"tosa": ("tosa.const", "values"), "stablehlo": ("stablehlo.constant", "value")}
            name, key = spelling.get(op.name.partition(".")[0], ("arith.constant", "value"))
            small = old.type.kind == "index" and f"{self.random.randint(0, 4)} : index"
            made = Op(name, (), [old.type], ((key, small or self._drawn(old.type)),))
            self.function.regions[0][0].ops.insert(0, made)
            return made.results[0]

        self._replace_operand(constant)

    def make_argument(self) -> None:
        def argument(_: Block, __: Op, old: Value) -> Value:
            require(old.type.element.kind != "other" and self.function.get("arg_attrs") is None, "none is drawn")
            self.function.regions[0][0].arguments.append(made := Value(old.type))
            return made

        self._replace_operand(argument)
        self._restate()

    def _restate(self) -> None:
        """Brings the function's type in line with its body."""
        returns = [op for op in self.function.members() if op.name.endswith(".return")]
        inputs = [each.type for each in self.function.regions[0][0].arguments]
        if returns:
            self.function.respell("function_type", function(inputs, [each.type for each in returns[0].operands]).text)

    def extra_result(self) -> None:
        """A second use stops some rewrites, and others forget that it should."""
        block, op = self._place(lambda op: op.name == "func.return")
        op.operands = [*op.operands, self.random.choice([each for each in self._visible(block, op) if each.op])]
        self._restate()

    def repeat(self) -> None:
        """The op runs twice, the second time on its own result if it takes one of that type."""
        block, op = self._place(lambda op: op.operands and all(op is not block.ops[-1] for block, _ in self.places))
        (twin,) = clone_region([Block((), [op])], {})[0].ops
        for old, new in zip(op.results, twin.results):
            for _, user in self.places:
                if self.random.random() < 0.8:
                    user.operands = [new if each is old else each for each in user.operands]
            if fitting := [n for n, each in enumerate(twin.operands) if each.type is old.type]:
                at = self.random.choice(fitting)
                twin.operands = [old if n == at else each for n, each in enumerate(twin.operands)]
        block.ops.insert(block.ops.index(op) + 1, twin)

    def move(self) -> None:
        """An op without results, such as a store or a loop, goes further down."""
        block, op = self._place(lambda op: not op.results)
        at = block.ops.index(op)
        block.ops.insert(self.random.randrange(at + 1, len(block.ops) - 1), block.ops.pop(at))

    def remove(self) -> None:
        block, op = self._place(lambda op: len(op.results) < 2)
        require(op is not block.ops[-1], "a terminator stays")
        for old in op.results:
            new = self.random.choice([each for each in op.operands if each.type is old.type])
            for _, user in self.places:
                user.operands = [new if each is old else each for each in user.operands]
        block.ops.remove(op)

    def _respell(self, edit: Callable[[str], str], in_attributes: Callable[[str], str] = str) -> None:
        """Edits every type of the function alike."""
        for value in self._values():
            value.type = parse_type(edit(value.type.text))
        for op in (self.function, *(op for _, op in self.places)):
            for name, text in op.properties + op.attributes:
                if name in ("value", "values") and op.results and edit(text) != text and op.results[0].type.is_static:
                    op.respell(name, self._drawn(op.results[0].type))
                elif len(text) < _LONGEST_ATTRIBUTE and name != "operandSegmentSizes":
                    op.respell(name, in_attributes(edit(text)))

    def _sizes(self) -> list[int]:
        return [size for value in self._values() for size in value.type.shape if size is not None]

    def size(self) -> None:
        """One size becomes another throughout, and mostly so do the numbers that equal it."""
        old = max(self.random.choices(self._sizes(), k=2))  # smaller programs are quicker to judge
        new = self.random.choice((1, 1, 2, 3, 5, 0, old + 1, max(old - 1, 1), min(2 * old, 64)))
        follows = old > 1 and self.random.random() < 0.8
        self._respell(
            lambda text: _resized(text, str(old), str(new)),
            lambda text: _NUMBER.sub(lambda found: str(new) if follows and found[0] == str(old) else found[0], text),
        )

    def dynamic(self) -> None:
        old = str(self.random.choice(self._sizes()))
        self._respell(lambda text: text if text.startswith("vector") else _resized(text, old, "?"))

    def static(self) -> None:
        """An argument's sizes are known, and a cast hides them from the rest."""
        entry = self.function.regions[0][0]
        old = self.random.choice(
            [each for each in entry.arguments if None in each.type.shape and each.type.kind != "vector"]
        )
        size = self.random.choice((1, 2, 3, 4, 8))
        new = Value(old.type.with_shape(size if each is None else each for each in old.type.shape))
        cast = Op(f"{old.type.kind}.cast", [new], [old.type])
        entry.arguments[entry.arguments.index(old)] = new
        for _, user in self.places:
            user.operands = [cast.results[0] if each is old else each for each in user.operands]
        entry.ops.insert(0, cast)
        self._restate()

    def element(self) -> None:
        old = self.random.choice(
            [each.type.element for each in self._values() if each.type.element.text in _ELEMENTS[1:]]
        )
        new = self.random.choice([each for each in _ELEMENTS if ("f" in each) == old.is_float and each != old.text])
        pattern = re.compile(rf"(?<![a-wyz])(?<!array<){old}\b(?!:)")
        self._respell(lambda text: text if _NUMBER.match(text) and text.endswith(": i64") else pattern.sub(new, text))


def _resized(text: str, old: str, new: str) -> str:
    return _SHAPE.sub(lambda found: "x".join(new if size == old else size for size in found[0].split("x")), text)
