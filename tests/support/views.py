"""A small program whose e-graph takes a few iterations, under a name that must stay text."""

import congrue

HOSTILE = "<script>window.injected=1</script><img src=x onerror=window.injected=2>$x$"
RULES = """
rule associate: arith.xori(arith.xori(a, b), c) <=> arith.xori(a, arith.xori(b, c))
rule cancel: arith.xori(arith.xori(a, b), a) => b
"""
PROGRAM = f"""func.func @"{HOSTILE}"(%a: i32, %b: i32, %c: i32) -> i32 {{
  %0 = arith.xori %a, %b : i32
  %1 = arith.xori %0, %c : i32
  %2 = arith.xori %1, %a : i32
  %3 = arith.muli %2, %b : i32
  return %3 : i32
}}"""
# Work that goes on until a limit or an interrupt ends it.
ENDLESS_RULES = """
rule associate: arith.addi(arith.addi(a, b), c) <=> arith.addi(a, arith.addi(b, c))
rule distribute: arith.muli(a, arith.addi(b, c)) <=> arith.addi(arith.muli(a, b), arith.muli(a, c))
"""
ENDLESS_PROGRAM = "\n".join(
    [
        "func.func @f(%v0: i32, %a: i32, %b: i32) -> i32 {",
        *(f"%s{n} = arith.addi %v{n}, %a : i32  %v{n + 1} = arith.muli %s{n}, %b : i32" for n in range(200)),
        "return %v200 : i32 }",
    ]
)


def explored():
    return congrue.optimize(PROGRAM, rules=RULES, default_rules=False, trust_rules=True, explain=True)
