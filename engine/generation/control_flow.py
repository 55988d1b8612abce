"""Random programs of nested control flow, which always end. What a pass looks for is made frequent."""

from collections.abc import Callable, Sequence, Sized
from itertools import count
from random import Random

INTEGERS = ["%x", "%y", "%k0", "%k1", "%k2", "%k3"]
CONDITIONS = ["%p", "%q", "%true", "%false"]
PRELUDE = [
    *(f"%k{number} = arith.constant {number} : i32" for number in range(4)),
    *(f"%n{number} = arith.constant {number} : index" for number in range(4)),
    "%true = arith.constant true",
    "%false = arith.constant false",
]


def program(seed: int, name: str = "f", hazards: bool = False) -> str:
    """`@name(x, y, p, q)` and the functions it calls. With hazards it may divide by zero, overflow and call out."""
    return Writer(Random(seed), name, hazards).module()


def _typed(values: Sequence[str]) -> str:
    return f"{', '.join(values)} : {_types(values)}" if values else ""


def _types(values: Sized) -> str:
    return ", ".join(["i32"] * len(values))


class Scope:
    def __init__(self, integers: Sequence[str], conditions: Sequence[str]) -> None:
        self.integers, self.conditions = list(integers), list(conditions)
        # Indices that are valid in affine maps, and dynamic tensors from the top level of the function.
        self.symbols: list[str] = []
        self.dimensions: list[str] = []
        self.tensors: list[str] = []
        self.lines: list[str] = []

    def inner(self, *integers: str) -> Scope:
        made = Scope([*self.integers, *integers], self.conditions)
        made.symbols, made.dimensions, made.tensors = list(self.symbols), list(self.dimensions), self.tensors
        return made

    def __str__(self) -> str:
        return "\n".join(self.lines)


Statement = Callable[[Scope, int], object]  # takes how deep it may still nest


class Writer:
    SIGNATURE = "(i32, i32, i1, i1, memref<2xi32>) -> i32"  # of every function that is called

    def __init__(self, random: Random, name: str, hazards: bool) -> None:
        self.random, self.name, self.hazards = random, name, hazards
        self.numbers = count()
        self.functions: list[str] = []

    def module(self) -> str:
        scope = self.fill(self.entry_scope(), 3, self.random.randint(2, 5))
        first, second = self.pick(scope, 2)
        return "\n".join(
            [
                f"func.func @{self.name}(%x: i32, %y: i32, %p: i1, %q: i1) -> (i32, i32, i32) {{",
                *PRELUDE,
                "%m = memref.alloca() : memref<2xi32>",
                "memref.store %x, %m[%n0] : memref<2xi32>\nmemref.store %y, %m[%n1] : memref<2xi32>",
                str(scope),
                "%kept = memref.load %m[%n0] : memref<2xi32>",
                f"return {first}, {second}, {self.random.choice(['%kept', '%kept', first])} : i32, i32, i32\n}}",
                *self.functions,
            ]
        )

    def entry_scope(self) -> Scope:
        return self.function_scope()

    def function_scope(self) -> Scope:
        return Scope(INTEGERS, CONDITIONS)

    def fresh(self, how_many: int = 1) -> list[str]:
        return [f"%v{next(self.numbers)}" for _ in range(how_many)]

    def choose(self, values: Sequence[str]) -> str:
        return self.random.choice(values[-3:] if self.random.random() < 0.55 else values)

    def pick(self, scope: Scope, how_many: int) -> list[str]:
        return [self.choose(scope.integers) for _ in range(how_many)]

    def define(self, scope: Scope, text: str, how_many: int = 1, pool: list[str] | None = None) -> list[str]:
        names = self.fresh(how_many)
        scope.lines.append(f"{', '.join(names)} = {text}" if names else text)
        (scope.integers if pool is None else pool).extend(names)
        return names

    def statements(self) -> tuple[list[Statement], list[Statement]]:
        """Those that nest no others, and those that do."""
        loops = [self.loop, self.loop, self.while_loop]
        plain: list[Statement] = [self.arithmetic, self.arithmetic, self.condition, self.memory]
        return plain, [*[self.branch] * 3, *loops, self.switch, self.blocks, self.call, self.parallel, self.forall]

    def fill(self, scope: Scope, depth: int, length: int | None = None) -> Scope:
        plain, nested = self.statements()
        for _ in range(self.random.choice([0, 1, 1, 2, 3]) if length is None else length):
            self.random.choice(nested if depth and self.random.random() < 0.3 + 0.15 * depth else plain)(
                scope, depth - 1
            )
        return scope

    def arm(self, scope: Scope, depth: int, how_many: int) -> str:
        self.fill(scope, depth)
        return f"{{\n{scope}\nscf.yield {_typed(self.pick(scope, how_many))}\n}}"

    def arithmetic(self, scope: Scope, depth: int) -> None:
        op = self.random.choice(["addi", "subi", "muli", "xori", *["divui", "shli"] * self.hazards])
        self.define(scope, f"arith.{op} {', '.join(self.pick(scope, 2))} : i32")

    def condition(self, scope: Scope, depth: int) -> str:
        predicate = self.random.choice(["eq", "ne", "slt", "sge", "sgt", "ule", "ugt"])
        compared = self.random.choice([self.pick(scope, 2), ["%x", "%y"], ["%y", "%x"], ["%x", "%k1"]])
        first, second = self.choose(scope.conditions), self.choose(scope.conditions)
        logic = [f"xori {first}, %true : i1", f"andi {first}, {second} : i1", f"ori {first}, {second} : i1"]
        text = self.random.choice([f"cmpi {predicate}, {', '.join(compared)} : i32"] * 4 + logic)
        (name,) = self.define(scope, f"arith.{text}", pool=scope.conditions)
        if self.random.random() < 0.4:
            self.define(scope, f"arith.extui {name} : i1 to i32")
        return name

    def memory(self, scope: Scope, depth: int) -> None:
        place, value = f"%m[%n{self.random.randint(0, 1)}] : memref<2xi32>", self.choose(scope.integers)
        kind = self.random.randrange(4 + self.hazards)
        if kind < 2:
            self.define(scope, f"memref.load {place}")
        else:
            scope.lines.append(f"memref.store {value}, {place}" if kind < 4 else f"vector.print {value} : i32")

    def branch(self, scope: Scope, depth: int) -> None:
        tested = self.condition(scope, depth) if self.random.random() < 0.5 else self.choose(scope.conditions)
        for _ in range(self.random.choice([1, 1, 2, 3])):
            width, inner = self.random.randint(0, 2), scope.inner()
            otherwise = f"else {self.arm(scope.inner(), depth, width)}" if width or self.random.random() < 0.3 else ""
            then = self.arm(inner, depth, width)
            if self.random.random() < 0.2:
                skipped = _typed(self.pick(scope, width))
                otherwise = f"else {{ scf.yield {skipped} }}"
                inner = scope.inner()
                nested = f"scf.if {self.choose(scope.conditions)} -> ({_types(range(width))}) {then} {otherwise}"
                results = self.define(inner, nested, width)
                then = f"{{ {inner}\nscf.yield {_typed(results)} }}"
            self.define(scope, f"scf.if {tested} -> ({_types(range(width))}) {then} {otherwise}", width)
            if self.random.random() < 0.3:
                (tested,) = self.define(scope, f"arith.xori {tested}, %true : i1", pool=scope.conditions)

    def small(self, scope: Scope) -> str:
        """A number from 0 to 3."""
        if self.random.random() < 0.6:
            return f"%k{self.random.randint(0, 3)}"
        return self.define(scope, f"arith.andi {self.choose(scope.integers)}, %k3 : i32")[0]

    def index(self, scope: Scope) -> str:
        if self.random.random() < 0.6:
            return f"%n{self.random.randint(0, 3)}"
        return self.define(scope, f"arith.index_cast {self.small(scope)} : i32 to index", pool=[])[0]

    def loop(self, scope: Scope, depth: int) -> None:
        width = self.random.randint(0, 3)
        lower, upper = self.random.choice(["%k0", self.small(scope)]), self.small(scope)
        variable, *carried = self.fresh(1 + width)
        initial = ", ".join(f"{name} = {value}" for name, value in zip(carried, self.pick(scope, width)))
        header = f"{variable} = {lower} to {upper} step %k{self.random.randint(1, 2)}"
        header += f" iter_args({initial}) -> ({_types(carried)})" if width else ""
        body = self.arm(scope.inner(variable, *carried), depth, width)
        self.define(scope, f"scf.for {self.random.choice(['', 'unsigned'])} {header} : i32 {body}", width)

    def while_loop(self, scope: Scope, depth: int) -> None:
        entering, leaving = self.fresh(self.random.randint(1, 3)), self.fresh(self.random.randint(1, 3))
        values = [self.small(scope), *self.pick(scope, len(entering) - 1)]
        bound, before = self.small(scope), scope.inner(*entering)
        (going,) = self.define(before, f"arith.cmpi slt, {entering[0]}, {bound} : i32", pool=before.conditions)
        self.fill(before, depth)
        if self.random.random() < 0.3:
            otherwise = f"{{ scf.yield {self.choose(before.integers)} : i32 }}"
            self.define(before, f"scf.if {going} -> i32 {self.arm(before.inner(), depth, 1)} else {otherwise}")
        passed = _typed([entering[0], *self.pick(before, len(leaving) - 1)])
        after = scope.inner(*leaving)
        (again,) = self.define(after, f"arith.cmpi sge, {leaving[0]}, {bound} : i32", pool=after.conditions)
        self.define(after, f"arith.extui {again} : i1 to i32")
        self.fill(after, depth)
        yielded = [
            *self.define(after, f"arith.addi {leaving[0]}, %k1 : i32", pool=[]),
            *self.pick(after, len(values) - 1),
        ]
        initial = ", ".join(f"{name} = {value}" for name, value in zip(entering, values))
        text = f"""scf.while ({initial}) : ({_types(entering)}) -> ({_types(leaving)}) {{
            {before}\nscf.condition({going}) {passed}
            }} do {{ ^bb0({", ".join(f"{name}: i32" for name in leaving)}):
            {after}\nscf.yield {_typed(yielded)} }}"""
        self.define(scope, text, len(leaving))

    def switch(self, scope: Scope, depth: int) -> None:
        width, index = self.random.randint(1, 2), self.index(scope)
        labels = [f"case {case}" for case in self.random.sample(range(4), self.random.randint(0, 2))] + ["default"]
        arms = "\n".join(f"{label} {self.arm(scope.inner(), depth, width)}" for label in labels)
        self.define(scope, f"scf.index_switch {index} -> {_types(range(width))}\n{arms}", width)

    def blocks(self, scope: Scope, depth: int) -> None:
        """Blocks that branch forwards, and one that counts back to itself."""
        labels = [f"^b{next(self.numbers)}" for _ in range(self.random.randint(0, 4))]
        entry = self.fill(scope.inner(), depth)
        (result,), last = self.fresh(), f"^b{next(self.numbers)}"
        lines = [str(entry), self.jump(entry, labels, last)]
        for position, label in enumerate(labels):
            first, second = self.fresh(2)
            inner = self.fill(entry.inner(first, second), depth, self.random.choice([0, 0, 1, 2]))
            if self.random.random() < 0.2:
                loop, done, (counter, carried) = f"{label}l", f"{label}d", self.fresh(2)
                inner.lines += [f"cf.br {loop}(%k0, {second} : i32, i32)", f"{loop}({counter}: i32, {carried}: i32):"]
                inner.integers.append(carried)
                (following,) = self.define(self.fill(inner, 0), f"arith.addi {counter}, %k1 : i32", pool=[])
                (going,) = self.define(inner, f"arith.cmpi slt, {following}, %k3 : i32", pool=[])
                back = _typed([following, self.choose(inner.integers)])
                inner.lines += [f"cf.cond_br {going}, {loop}({back}), {done}", f"{done}:"]
            lines += [
                f"{label}({first}: i32, {second}: i32):",
                str(inner),
                self.jump(inner, labels[position + 1 :], last),
            ]
        lines.append(f"{last}({result}: i32):\nscf.yield {result} : i32")
        self.define(scope, "scf.execute_region -> i32 {\n" + "\n".join(lines) + "\n}")

    def jump(self, scope: Scope, labels: list[str], last: str) -> str:
        if not labels or self.random.random() < 0.1:
            # MLIR bufferizes an `execute_region` only if it has one yield.
            value = f"{self.choose(scope.integers)} : i32"
            return f"scf.yield {value}" if self.hazards else f"cf.br {last}({value})"
        edges = [f"{self.random.choice(labels[:2])}({_typed(self.pick(scope, 2))})" for _ in range(3)]
        flag = self.random.choice(["%x", "%k1", "%k2", "%k3"])
        return self.random.choice(
            [
                f"cf.br {edges[0]}",
                f"cf.cond_br {self.choose(scope.conditions)}, {edges[0]}, {self.random.choice(edges)}",
                f"cf.switch {flag} : i32, [default: {edges[0]}, 1: {self.random.choice(edges)}, 2: {edges[2]}]",
            ]
        )

    def function(self, body: Scope, result: str = "") -> str:
        name, parameters = f"@{self.name}.{next(self.numbers)}", "%x: i32, %y: i32, %p: i1, %q: i1, %m: memref<2xi32>"
        lines = [*PRELUDE, str(body), f"return {result or self.choose(body.integers)} : i32"]
        self.functions.append("\n".join([f"func.func private {name}({parameters}) -> i32 {{", *lines, "}"]))
        return name

    def arguments(self, scope: Scope) -> str:
        given = [*self.pick(scope, 2), self.choose(scope.conditions), self.choose(scope.conditions), "%m"]
        return f"({', '.join(given)}) : {self.SIGNATURE}"

    def call(self, scope: Scope, depth: int) -> None:
        name = self.function(self.fill(self.function_scope(), depth))
        for _ in range(self.random.randint(1, 2)):
            self.define(scope, f"func.call {name}{self.arguments(scope)}")

    def _iteration(self, scope: Scope, variables: list[str]) -> Scope:
        """Arithmetic alone, for the iterations must not race."""
        inner = scope.inner()
        for variable in variables:
            self.define(inner, f"arith.index_cast {variable} : index to i32")
        for _ in range(self.random.randint(0, 2)):
            self.arithmetic(inner, 0)
        return inner

    def parallel(self, scope: Scope, depth: int) -> None:
        variables = self.fresh(self.random.randint(1, 2))
        choices = (lambda: self.random.choice(["%n0", "%n1"]), lambda: self.index(scope), lambda: "%n1")
        lower, upper, step = (", ".join(choice() for _ in variables) for choice in choices)
        inner, (left, right, total) = self._iteration(scope, variables), self.fresh(3)
        text = f"""scf.parallel ({", ".join(variables)}) = ({lower}) to ({upper}) step ({step})
            init ({self.choose(scope.integers)}) -> i32 {{\n{inner}\nscf.reduce({self.choose(inner.integers)} : i32) {{
            ^bb0({left}: i32, {right}: i32):
            {total} = arith.addi {left}, {right} : i32\nscf.reduce.return {total} : i32 }} }}"""
        self.define(scope, text)

    def forall(self, scope: Scope, depth: int) -> None:
        variable, shared = self.fresh(2)
        (start,) = self.define(scope, f"tensor.splat {self.choose(scope.integers)} : tensor<4xi32>", pool=[])
        upper, inner = self.index(scope), self._iteration(scope, [variable])
        (part,) = self.define(inner, f"tensor.splat {self.choose(inner.integers)} : tensor<1xi32>", pool=[])
        insert = (
            f"tensor.parallel_insert_slice {part} into {shared}[{variable}] [1] [1] : tensor<1xi32> into tensor<4xi32>"
        )
        text = f"""scf.forall ({variable}) = ({self.random.randint(0, 1)}) to ({upper}) step (1)
            shared_outs({shared} = {start}) -> tensor<4xi32> {{\n{inner}
            scf.forall.in_parallel {{ {insert if self.random.random() < 0.85 else ""} }} }}"""
        (result,) = self.define(scope, text, pool=[])
        self.define(scope, f"tensor.extract {result}[%n{self.random.randint(0, 1)}] : tensor<4xi32>")
