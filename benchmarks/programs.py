"""Generated inputs of any size."""

import random

BINARY = ("addi", "subi", "muli", "andi", "ori", "xori", "addi", "subi", "xori", "maxsi", "minui")


def _function(name: str, arguments: list[str], body: list[str], results: list[str], type: str = "i32") -> str:
    types = ", ".join([type] * len(results))
    header = f"func.func @{name}({', '.join(f'{each}: {type}' for each in arguments)}) -> ({types}) {{"
    return "\n".join([header, *body, f"  return {', '.join(results)} : {types}", "}\n"])


def integer_dag(ops: int, seed: int = 0, name: str = "dag") -> str:
    """Random i32 arithmetic on recent values, with a constant in every fifth op. Nothing is dead."""
    chance = random.Random(seed)
    arguments = [f"%a{n}" for n in range(8)]
    constants = [0, 1, -1, 2, 3, 7, 8, 255, 1000]
    body = [f"  %c{n} = arith.constant {value} : i32" for n, value in enumerate(constants)]
    values, unused = list(arguments), dict.fromkeys(arguments)
    for n in range(ops):
        left = next(iter(unused)) if len(unused) > 8 else chance.choice(values[-30:])
        roll = chance.random()
        right = f"%c{chance.randrange(len(constants))}" if roll < 0.2 else chance.choice(values[-30:])
        right = chance.choice(arguments) if roll > 0.9 else right
        body.append(f"  %v{n} = arith.{chance.choice(BINARY)} {left}, {right} : i32")
        unused.pop(left, None)
        unused.pop(right, None)
        values.append(f"%v{n}")
        unused[f"%v{n}"] = None
    return _function(name, arguments, body, list(unused))


def cascade(ops: int) -> str:
    """`((v ^ y) - y) ^ y …` with `v = x - x`: each step collapses only once the one before has."""
    body = ["  %v0 = arith.subi %x, %x : i32"]
    body += [f"  %v{n} = arith.{'xori' if n % 2 else 'subi'} %v{n - 1}, %y : i32" for n in range(1, ops)]
    return _function("cascade", ["%x", "%y"], body, [f"%v{ops - 1}"])


def small_functions(ops: int) -> str:
    return "".join(integer_dag(20, seed, f"f{seed}") for seed in range(max(1, ops // 20)))
