"""Random control flow that also has affine ops, views, stack memory, dynamic tensors and narrow or complex floats.

Every program is valid and free of undefined behaviour, and many only just: a division is guarded by the loop around
it, and an index is a valid symbol only as it is written.
"""

from random import Random

from congrue.engine.generation.control_flow import Scope, Statement, Writer

_WORDS = "memref<2xi32>"
_ANY_WORDS = "memref<?xi32, strided<[?], offset: ?>>"
_GRID = "memref<?x2x?xi32>"
_DYNAMIC = "tensor<?xi32>"
_FLOATS = ("bf16", "f16", "f32", "f64")


def program(seed: int, name: str = "f") -> str:
    """`@name(x, y, p, q)`, and the functions and globals that it uses."""
    return _IndexedWriter(Random(seed), name, hazards=False).module()


class _IndexedWriter(Writer):
    def __init__(self, random: Random, name: str, hazards: bool) -> None:
        super().__init__(random, name, hazards)
        self.table = f"@{name}.table"
        self.functions.append(f'memref.global "private" {self.table} : {_WORDS} = dense<[5, 6]>')

    def statements(self) -> tuple[list[Statement], list[Statement]]:
        plain, nested = super().statements()
        plain = [*plain[1:], self.symbol, self.affine_access, self.affine_access, self.loose_index, self.aliases]
        affine = [self.affine_loop, self.affine_loop, self.affine_branch, self.guarded_division] * 2
        return plain, [
            *nested,
            *affine,
            self.chain,
            self.chain,
            self.float_loop,
            self.tensor_loop,
            self.conversion,
            self.grid,
        ]

    def function_scope(self) -> Scope:
        """With values that nested blocks may use, and that only the top level makes valid symbols."""
        scope = super().function_scope()
        unknown = self.value(scope, "arith.andi %y, %k3 : i32")
        # Congrue sees the constant in this cell. MLIR does not, and could not lower a division by it if it did.
        cell = self.value(scope, "memref.alloc() : memref<i32>")
        scope.lines.append(f"memref.store %k{self.random.choice([0, 0, 1, 2, 3])}, {cell}[] : memref<i32>")
        hidden = self.value(scope, f"memref.load {cell}[] : memref<i32>")
        scope.symbols += [self.cast(scope, each) for each in (unknown, hidden)]
        scope.tensors.append(self.tensor(scope))
        return scope

    def entry_scope(self) -> Scope:
        """Each call starts from the same global."""
        scope = self.function_scope()
        table = self.value(scope, f"memref.get_global {self.table} : {_WORDS}")
        scope.lines += [f"memref.store %k{number}, {table}[%n{number}] : {_WORDS}" for number in range(2)]
        return scope

    def value(self, scope: Scope, text: str) -> str:
        return self.define(scope, text, pool=[])[0]

    def cast(self, scope: Scope, integer: str) -> str:
        return self.value(scope, f"arith.index_cast {integer} : i32 to index")

    def show(self, scope: Scope, value: str, is_index: bool = False) -> None:
        """Most values go into what the program returns, for no pass can be wrong about dead code."""
        value = self.value(scope, f"arith.index_cast {value} : index to i32") if is_index else value
        scope.integers.append(value)
        if self.random.random() < 0.8:
            old = self.value(scope, f"memref.load %m[%n0] : {_WORDS}")
            tripled = self.value(scope, f"arith.muli {old}, %k3 : i32")
            scope.lines.append(
                f"memref.store {self.value(scope, f'arith.addi {tripled}, {value} : i32')}, %m[%n0] : {_WORDS}"
            )

    def any_symbol(self, scope: Scope) -> str:
        return self.choose(["%n0", "%n2", "%n3", *scope.symbols])

    def any_dimension(self, scope: Scope) -> str:
        return self.choose(scope.dimensions) if scope.dimensions else self.any_symbol(scope)

    def operands(self, scope: Scope) -> str:
        return f"({self.any_dimension(scope)})[{self.any_symbol(scope)}]"

    def expression(self) -> str:
        """Of `d` and `s`, and never negative."""
        return self.random.choice(
            ["d", "s", "d + s", "d * 2 + 1", "(d + s) floordiv 2", "d ceildiv 2 + s", "d mod (s + 1)"]
        )

    def tensor(self, scope: Scope) -> str:
        """A dynamic tensor of at least two elements."""
        element = self.choose(scope.integers)
        if self.random.random() < 0.4:
            static = self.value(scope, f"tensor.from_elements {element}, %x, %y : tensor<3xi32>")
            return self.value(scope, f"tensor.cast {static} : tensor<3xi32> to {_DYNAMIC}")
        size = self.value(scope, f"arith.addi {self.index(scope)}, %n2 : index")
        made = self.value(scope, f"tensor.splat {element}[{size}] : {_DYNAMIC}")
        if self.random.random() < 0.5:
            return made
        grid = self.value(scope, f"tensor.splat {element}[{size}] : tensor<?x2xi32>")
        return self.value(scope, f"tensor.collapse_shape {grid} [[0, 1]] : tensor<?x2xi32> into {_DYNAMIC}")

    def symbol(self, scope: Scope, depth: int) -> None:
        first, second = self.any_symbol(scope), self.any_symbol(scope)
        texts = [
            f"arith.{self.random.choice(['addi', 'andi', 'minsi', 'maxui'])} {first}, {second} : index",
            f"tensor.dim {self.choose(scope.tensors)}, %n0 : {_DYNAMIC}",
            f"affine.min affine_map<(d)[s] -> ({self.expression()}, 3)>({first})[{second}]",
            f"affine.apply affine_map<(d)[s] -> ({self.expression()})>({first})[{second}]",
            f"""affine.if affine_set<()[s] : (s - 1 >= 0)>()[{first}] -> index
                {{ affine.yield {self.any_dimension(scope)} : index }} else {{ affine.yield {second} : index }}""",
        ]
        self.define(scope, self.random.choice(texts), pool=scope.symbols)
        self.affine_access(scope, depth)

    def affine_access(self, scope: Scope, depth: int) -> None:
        if self.random.random() < 0.4:
            text = f"affine.apply affine_map<(d)[s] -> ({self.expression()})>{self.operands(scope)}"
            self.define(scope, text, pool=scope.dimensions)
        names = {"d": self.any_dimension(scope), "s": f"symbol({self.any_symbol(scope)})"}
        index = self.random.choice(["{d} mod 2", "{s} mod 2", "({d} + {s}) mod 2", "({d} + {s} + 1) mod 2", "1"])
        place = f"%m[{index.format(**names)}] : {_WORDS}"
        if self.random.random() < 0.7:
            self.show(scope, self.value(scope, f"affine.load {place}"))
        else:
            scope.lines.append(f"affine.store {self.choose(scope.integers)}, {place}")

    def loose_index(self, scope: Scope, depth: int) -> None:
        """A dimension in disguise, where only the disguise lets it be a symbol."""
        dimension = self.any_dimension(scope)
        if self.random.random() < 0.3:
            text = f"affine.{self.random.choice(['min', 'max'])} affine_map<()[s] -> (s + 1)>()[{dimension}]"
        else:
            disguises = [f"arith.addi {dimension}, %n0", f"arith.select %true, {dimension}, %n1"]
            hidden = self.value(scope, f"{self.random.choice(disguises)} : index")
            text = f"affine.apply affine_map<(d)[s] -> ({self.expression()})>({self.any_dimension(scope)})[{hidden}]"
        self.show(scope, self.value(scope, text), is_index=True)

    def affine_arm(self, scope: Scope, depth: int) -> str:
        self.fill(scope, depth)
        return f"{{\n{scope}\naffine.yield {self.choose(scope.integers)} : i32\n}}"

    def affine_loop(self, scope: Scope, depth: int) -> None:
        variable, carried = self.fresh(2)
        lower = self.random.choice(["0", "1", f"max affine_map<(d)[s] -> (d - 2, 0)>{self.operands(scope)}"])
        least = f"min affine_map<(d)[s] -> ({self.expression()}, 3)>{self.operands(scope)}"
        upper, inner = self.random.choice(["1", "2", "3", least, least]), scope.inner(carried)
        inner.dimensions.append(variable)
        header = f"{variable} = {lower} to {upper} step {self.random.choice([1, 1, 2])}"
        body = self.affine_arm(inner, depth)
        text = f"affine.for {header} iter_args({carried} = {self.choose(scope.integers)}) -> i32 {body}"
        self.show(scope, self.value(scope, text))

    def affine_branch(self, scope: Scope, depth: int) -> None:
        tests = [
            f"{self.expression()} - {self.random.randint(0, 2)} {self.random.choice(['>=', '=='])} 0" for _ in "ab"
        ]
        condition = f"affine_set<(d)[s] : ({', '.join(tests[: self.random.randint(1, 2)])})>{self.operands(scope)}"
        then, otherwise = (self.affine_arm(scope.inner(), depth) for _ in range(2))
        self.show(scope, self.value(scope, f"affine.if {condition} -> i32 {then} else {otherwise}"))

    def guarded_division(self, scope: Scope, depth: int) -> None:
        """An invariant op that traps if a symbol is 0, in a place that does not run then."""
        divisor = self.random.choice(scope.symbols[:2])
        inner, (variable,) = scope.inner(), self.fresh()
        for _ in range(3):
            self.show(inner, *self.division(inner, divisor))
        trips = self.value(scope, f"arith.minui {divisor}, %n2 : index")
        # No pass can tell that this is false, and so none removes a division by a constant 0.
        square = self.value(scope, "arith.muli %x, %x : i32")
        never = self.value(scope, f"arith.cmpi eq, {square}, %k2 : i32")
        nonzero = self.value(scope, f"arith.cmpi ne, {divisor}, %n0 : index")
        guards = [
            f"scf.for {variable} = %n0 to {trips} step %n1",
            f"affine.for {variable} = 0 to min affine_map<()[s] -> (s, 2)>()[{divisor}]",
            f"scf.if {self.value(scope, f'arith.ori {nonzero}, {never} : i1')}",
        ]
        scope.lines.append(f"{self.random.choice(guards)} {{\n{inner}\n}}")

    def division(self, scope: Scope, divisor: str) -> tuple[str, bool]:
        """The result, and whether it is an index."""
        dividend, operator = self.any_symbol(scope), self.random.choice(["floordiv", "ceildiv", "mod"])
        quotient = self.random.choice([f"(a + 5) {operator} b", f"((a + 5) {operator} b) floordiv 2 + a"])
        given, kind = f"()[{dividend}, {divisor}]", self.random.randrange(6)
        if kind == 0:
            base = self.value(scope, f"arith.index_cast {divisor} : index to i32")
            exponent = self.value(scope, f"arith.subi {self.small(scope)}, %k3 : i32")
            return self.value(scope, f"math.ipowi {base}, {exponent} : i32"), False
        if kind == 1:
            place = f"(symbol({dividend}) {operator} symbol({divisor})) mod 2"
            return self.value(scope, f"affine.load %m[{place}] : {_WORDS}"), False
        texts = [
            *[f"affine.apply affine_map<()[a, b] -> ({quotient})>{given}"] * 2,
            f"affine.{self.random.choice(['min', 'max'])} affine_map<()[a, b] -> (a + 1, {quotient})>{given}",
            f"arith.{self.random.choice(['divui', 'remsi', 'ceildivui'])} {dividend}, {divisor} : index",
        ]
        return self.value(scope, texts[kind - 2]), True

    def view(self, scope: Scope, buffer: str) -> str:
        """Of one element or two, which may start at either."""
        start = self.random.randint(0, 1)
        window = self.random.choice(["[0] [2] [1]", "[1] [1] [1]"])
        part = _WORDS if window[1] == "0" else "memref<1xi32, strided<[1], offset: 1>>"
        type, text = self.random.choice(
            [
                (part, f"memref.subview {buffer}{window} : {_WORDS} to {part}"),
                ("memref<?xi32>", f"memref.cast {buffer} : {_WORDS} to memref<?xi32>"),
                (
                    _ANY_WORDS,
                    f"""memref.reinterpret_cast {buffer} to offset: [%n{start}], sizes: [%n{2 - start}], strides: [%n1]
                    : {_WORDS} to {_ANY_WORDS}""",
                ),
            ]
        )
        return self.value(scope, f"memref.cast {self.value(scope, text)} : {type} to {_ANY_WORDS}")

    def buffer(self, scope: Scope) -> str:
        kind = self.random.randrange(4)
        if kind == 0:
            return "%m"
        if kind == 1:
            made = self.value(scope, f"memref.alloca() : {_WORDS}")
            scope.lines.append(f"memref.copy %m, {made} : {_WORDS} to {_WORDS}")
            return made
        table = self.value(scope, f"memref.get_global {self.table} : {_WORDS}")
        chosen = f"arith.select {self.choose(scope.conditions)}, {table}, %m : {_WORDS}"
        return table if kind == 2 else self.value(scope, chosen)

    def aliases(self, scope: Scope, depth: int) -> None:
        """Loads and stores through views that may overlap."""
        buffers = [self.buffer(scope) for _ in range(2)]
        views, loaded = [self.view(scope, self.random.choice(buffers)) for _ in range(2)], []
        for _ in range(4):
            place = f"{self.random.choice(views)}[%n0] : {_ANY_WORDS}"
            if self.random.random() < 0.5:
                scope.lines.append(f"memref.store {self.choose(scope.integers)}, {place}")
            else:
                loaded.append(self.value(scope, f"memref.load {place}"))
        for value in [*loaded, self.value(scope, f"memref.load {buffers[0]}[%n1] : {_WORDS}")]:
            self.show(scope, value)
        self.show(scope, self.value(scope, f"memref.dim {views[0]}, %n0 : {_ANY_WORDS}"), is_index=True)

    def grid(self, scope: Scope, depth: int) -> None:
        """A buffer of two dynamic sizes, and views of it that have other sizes, one even in the same type."""
        rows, half = (self.value(scope, f"arith.addi {self.index(scope)}, %n1 : index") for _ in range(2))
        doubled, columns = (self.value(scope, f"arith.muli {each}, %n2 : index") for each in (rows, half))
        made = self.value(scope, f"memref.{self.random.choice(['alloc', 'alloca'])}({rows}, {columns}) : {_GRID}")
        flat, strided = "memref<?x?xi32>", "memref<?x2x?xi32, strided<[?, ?, 1]>>"
        collapsed = self.value(scope, f"memref.collapse_shape {made} [[0, 1], [2]] : {_GRID} into {flat}")
        views = {
            _GRID: f"expand_shape {collapsed} [[0], [1, 2]] output_shape [{doubled}, 2, {half}] : {flat} into {_GRID}",
            strided: f"subview {made}[0, 0, 0] [%n1, 2, {half}] [1, 1, 1] : {_GRID} to {strided}",
            "memref<*xi32>": f"cast {made} : {_GRID} to memref<*xi32>",
        }
        for type, text in views.items():
            view, axis = self.value(scope, f"memref.{text}"), self.random.choice(["%n0", "%n2"])
            self.show(scope, self.value(scope, f"memref.dim {view}, {axis} : {type}"), is_index=True)

    def chain(self, scope: Scope, depth: int) -> None:
        """Functions that only call the next, some of which stay because a pointer leads to them."""
        if self.random.random() < 0.4:
            leaf = self.fill(self.function_scope(), min(depth, 1), 2)
        else:  # small enough to be inlined however often it is used
            leaf = super().function_scope()
            self.define(leaf, f"affine.load %m[symbol({self.cast(leaf, '%x')}) mod 2] : {_WORDS}")
        names = [self.function(leaf, leaf.integers[-1])]
        for _ in range(self.random.choice([1, 1, 2])):
            body = super().function_scope()
            self.define(body, f"func.call {names[-1]}(%x, %y, %p, %q, %m) : {self.SIGNATURE}")
            names.append(self.function(body, body.integers[-1]))
        inner = scope.inner()
        for caller in self.random.choice([[scope], [inner], [inner], [scope, inner]]):
            self.show(caller, self.value(caller, f"func.call {self.choose(names[1:])}{self.arguments(caller)}"))
        scope.lines.append(f"scf.if {self.choose(scope.conditions)} {{\n{inner}\n}}")
        if self.random.random() < 0.6:
            lines = f"%f = func.constant {names[-1]} : {self.SIGNATURE}\nreturn %f : {self.SIGNATURE}"
            self.functions.append(f"func.func {names[-1]}.pointer() -> ({self.SIGNATURE}) {{\n{lines}\n}}")
        if self.random.random() < 0.3:
            pointers = [self.value(scope, f"func.constant {name} : {self.SIGNATURE}") for name in names[-2:]]
            chosen = self.value(scope, f"arith.select %p, {', '.join(pointers)} : {self.SIGNATURE}")
            self.show(scope, self.value(scope, f"func.call_indirect {chosen}{self.arguments(scope)}"))

    def float_loop(self, scope: Scope, depth: int) -> None:
        """Constants that differ only in type, invariants, and a branch that picks a float or a complex number."""
        narrow, wide = self.random.choice(_FLOATS[:3]), self.random.choice(_FLOATS[2:])
        wide = self.random.choice([narrow, wide, wide])
        variable, carried = self.fresh(2)
        inner = scope.inner()
        start = self.value(scope, f"arith.sitofp {self.small(scope)} : i32 to {narrow}")
        tenths = [self.value(inner, f"arith.constant 1.1 : {type}") for type in (narrow, wide)]
        scaled = self.value(inner, f"arith.mulf {start}, {tenths[0]} : {narrow}")
        wider = scaled if narrow == wide else self.value(inner, f"arith.extf {scaled} : {narrow} to {wide}")
        is_complex = wide in ("f32", "f64") and self.random.random() < 0.5
        type, add = (f"complex<{wide}>", "complex.add") if is_complex else (wide, "arith.addf")
        first = self.value(scope, f"arith.constant 0.5 : {wide}")
        steps = [wider, tenths[1]]
        if is_complex:
            first = self.value(scope, f"complex.constant [0.5 : {wide}, 1.5 : {wide}] : {type}")
            literal = f"complex.constant [0.5 : {wide}, {self.random.choice(['1.5', '2.5'])} : {wide}] : {type}"
            steps = [self.value(inner, text) for text in (f"complex.create {wider}, {tenths[1]} : {type}", literal)]
        arms = [f"{{ scf.yield {step} : {type} }}" for step in steps]
        step = self.value(inner, f"scf.if {self.choose(scope.conditions)} -> {type} {' else '.join(arms)}")
        total = self.value(inner, f"{add} {carried}, {step} : {type}")
        header = f"{variable} = %n0 to {self.index(scope)} step %n1 iter_args({carried} = {first}) -> {type}"
        result = self.value(scope, f"scf.for {header} {{\n{inner}\nscf.yield {total} : {type}\n}}")
        if is_complex:
            result = self.value(scope, f"complex.{self.random.choice(['re', 'im'])} {result} : {type}")
        self.show_float(scope, result, wide)

    def show_float(self, scope: Scope, value: str, type: str) -> None:
        if type != "f32":
            value = self.value(scope, f"arith.{'truncf' if type == 'f64' else 'extf'} {value} : {type} to f32")
        self.show(scope, self.value(scope, f"arith.bitcast {value} : f32 to i32"))

    def tensor_loop(self, scope: Scope, depth: int) -> None:
        """A loop that updates a dynamic tensor in place, or trades it for one of another size."""
        variable, carried = self.fresh(2)
        inner, kind = scope.inner(), self.random.randrange(3)
        following = carried if kind else self.tensor(inner)
        if kind == 2:
            size = self.value(inner, f"tensor.dim {carried}, %n0 : {_DYNAMIC}")
            longer = self.value(inner, f"arith.addi {size}, %n1 : index")
            filled = self.value(inner, f"tensor.splat %y[{longer}] : {_DYNAMIC}")
            text = f"tensor.insert_slice {carried} into {filled}[1] [{size}] [1] : {_DYNAMIC} into {_DYNAMIC}"
            following = self.value(inner, text)
        element = self.value(inner, f"arith.index_cast {variable} : index to i32")
        following = self.value(inner, f"tensor.insert {element} into {following}[%n1] : {_DYNAMIC}")
        header = f"{variable} = %n0 to {self.index(scope)} step %n1 iter_args({carried} = {self.tensor(scope)})"
        result = self.value(
            scope, f"scf.for {header} -> {_DYNAMIC} {{\n{inner}\nscf.yield {following} : {_DYNAMIC}\n}}"
        )
        self.show(scope, self.value(scope, f"tensor.extract {result}[%n{self.random.randint(0, 1)}] : {_DYNAMIC}"))
        self.show(scope, self.value(scope, f"tensor.dim {result}, %n0 : {_DYNAMIC}"), is_index=True)

    def conversion(self, scope: Scope, depth: int) -> None:
        """A `linalg` op on a dynamic buffer, which copies it onto itself or rounds it on the way."""
        size, narrow = self.random.randint(1, 3), self.random.choice(_FLOATS[:2])
        type = self.random.choice(["memref<?xf32>", f"memref<{size}xf32>"])
        made = self.value(scope, f"memref.alloc({f'%n{size}' if '?' in type else ''}) : {type}")
        whole = self.value(scope, f"memref.cast {made} : {type} to memref<?xf32>")
        number = self.value(scope, f"arith.sitofp {self.choose(scope.integers)} : i32 to f32")
        third = self.value(scope, f"arith.divf {number}, {self.value(scope, 'arith.constant 3.0e5 : f32')} : f32")
        scope.lines.append(f"linalg.fill ins({third} : f32) outs({whole} : memref<?xf32>)")
        inner, (element, unused) = scope.inner(), self.fresh(2)
        result, kind = element, self.random.randrange(3)
        if kind == 1:
            rounded = self.value(inner, f"arith.truncf {element} : f32 to {narrow}")
            result = self.value(inner, f"arith.extf {rounded} : {narrow} to f32")
        elif kind == 2:
            position = self.value(
                inner, f"arith.index_cast {self.value(inner, 'linalg.index 0 : index')} : index to i32"
            )
            result = self.value(inner, f"arith.sitofp {position} : i32 to f32")
        scope.lines.append(f"""linalg.generic {{iterator_types = ["parallel"],
            indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>]}}
            ins({whole} : memref<?xf32>) outs({whole} : memref<?xf32>) {{
            ^bb0({element}: f32, {unused}: f32):\n{inner}\nlinalg.yield {result} : f32 }}""")
        self.show_float(scope, self.value(scope, f"memref.load {whole}[%n{size - 1}] : memref<?xf32>"), "f32")
        scope.lines.append(f"memref.dealloc {made} : {type}")
