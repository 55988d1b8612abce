"""Inlining must not pile up stack memory. Each program fits a stack of 8 MB only as long as its calls give it back."""

from itertools import product
from random import Random

import congrue
from support.runner import results_of

TOUCH = """func.func private @touch(%m: memref<?xi32>, %x: i32) -> i32 attributes {no_inline} {
  affine.store %x, %m[0] : memref<?xi32>
  %r = affine.load %m[0] : memref<?xi32>
  return %r : i32
}
func.func private @rank(%m: memref<*xi32>) -> i32 attributes {no_inline} {
  %n = memref.rank %m : memref<*xi32>
  %r = arith.index_cast %n : index to i32
  return %r : i32
}
memref.global "private" @cell : memref<4xi32> = dense<0>
"""


def using(type, sizes=""):
    return f"""%m = memref.alloca({sizes}) : {type}
    %any = memref.cast %m : {type} to memref<?xi32>
    %r = func.call @touch(%any, %x) : (memref<?xi32>, i32) -> i32"""


LEAVES = [
    using("memref<1024xi32>"),
    using("memref<250000xi32>"),
    f"""%million = arith.constant 250000 : i32
    %size = arith.ori %x, %million : i32
    %n = arith.index_cast %size : i32 to index
    {using("memref<?xi32>", "%n")}""",
    f"""%sum = affine.for %i = 0 to 250 iter_args(%a = %x) -> i32 {{ {using("memref<1024xi32>")}
    affine.yield %r : i32 }}
    %r = arith.addi %sum, %x : i32""",
    """%m = memref.get_global @cell : memref<4xi32>
    %any = memref.cast %m : memref<4xi32> to memref<*xi32>
    %r = func.call @rank(%any) : (memref<*xi32>) -> i32""",
]
TRIPS = [5000, 40, 40, 40, 400_000]
CALL = "func.call @CALLEE({}) : (i32) -> i32"
CALLERS = [
    f"%r = scf.for %i = %zero to %n step %one iter_args(%a = %x) -> i32 : i32 {{ %b = {CALL.format('%a')}\n"
    "scf.yield %b : i32 }",
    f"""cf.br ^loop(%zero, %x : i32, i32)
    ^loop(%i: i32, %a: i32):
    %r = {CALL.format("%a")}
    %next = arith.addi %i, %one : i32
    %more = arith.cmpi slt, %next, %n : i32
    cf.cond_br %more, ^loop(%next, %r : i32, i32), ^end
    ^end:""",
    "\n".join(f"%t{i + 1} = {CALL.format(f'%t{i}' if i else '%x')}" for i in range(20)).replace("%t20", "%r"),
    *(
        f"""%a = {CALL.format("%x")}
        %most = arith.constant 5000 : i32
        %depth = arith.minsi %n, %most : i32
        %more = arith.cmpi sgt, %depth, %zero : i32
        %r = scf.if %more -> i32 {{
          %fewer = arith.subi %depth, %one : i32
          {recursion}(%a, %fewer) : (i32, i32) -> i32
          scf.yield %b : i32
        }} else {{ scf.yield %a : i32 }}"""
        for recursion in (
            "%b = func.call @SELF",
            "%f = func.call @SELF.pointer() : () -> ((i32, i32) -> i32)\n%b = func.call_indirect %f",
        )
    ),
]


def pointer(name, target, type):
    body = f"%f = func.constant @{target} : {type}\nreturn %f : {type}"
    return f"func.func @{name}.pointer() -> ({type}) {{\n{body}\n}}"


def program(name, leaf, caller, random):
    """The leaf is reached through a chain of calls, some links of which stay. The functions come in any order."""
    bodies = [leaf, *(f"%r = func.call @{name}.{i}(%x) : (i32) -> i32" for i in range(random.randint(0, 3)))]
    functions = [
        f"func.func private @{name}.{i}(%x: i32) -> i32 {{\n{body}\nreturn %r : i32\n}}"
        for i, body in enumerate(bodies)
    ]
    kept = [i for i in range(len(bodies)) if random.random() < 0.6]
    functions += [pointer(f"{name}.{i}", f"{name}.{i}", "(i32) -> i32") for i in kept]
    body = caller.replace("CALLEE", f"{name}.{len(bodies) - 1}").replace("SELF", name)
    constants = "%zero = arith.constant 0 : i32\n%one = arith.constant 1 : i32"
    functions.append(f"func.func @{name}(%x: i32, %n: i32) -> i32 {{\n{constants}\n{body}\nreturn %r : i32\n}}")
    functions.append(pointer(name, name, "(i32, i32) -> i32"))
    random.shuffle(functions)
    return "\n".join(functions)


def test_no_chain_of_calls_comes_to_overflow_the_stack():
    random, texts, inputs = Random(0), [TOUCH], {}
    for number, ((leaf, trips), caller, _) in enumerate(product(zip(LEAVES, TRIPS), CALLERS, range(3))):
        texts.append(program(f"f{number}", leaf, caller, random))
        inputs[f"f{number}"] = [(0, trips)]
    text = "\n".join(texts)
    assert results_of(congrue.optimize(text).text, inputs) == results_of(text, inputs)


def test_a_parallel_loop_of_one_trip_keeps_its_stack_memory():
    """On threads, each iteration gives it back."""
    text = f"""{TOUCH}func.func @f(%n: index, %x: i32) {{
      affine.for %i = 0 to %n {{ scf.forall (%j) in (1) {{ {LEAVES[0]} }} }}
      return
    }}"""
    output = congrue.optimize(text).text
    assert output.index("scf.forall") < output.index("memref.alloca")
