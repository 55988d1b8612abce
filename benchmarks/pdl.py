"""Integer laws in PDL, for xDSL. A side is a variable, a number, or (op, left, right)."""

from itertools import count

Side = str | int | tuple[str, "Side", "Side"]

_COMMON: list[tuple[Side, Side]] = [
    (("addi", "x", 0), "x"),
    (("subi", "x", 0), "x"),
    (("muli", "x", 1), "x"),
    (("muli", "x", 0), 0),
    (("subi", "x", "x"), 0),
    (("xori", "x", "x"), 0),
]
# A dozen each. Congrue's patterns match operands in either order, which xDSL needs a rule for.
LAWS = {
    "identities alone": [
        *_COMMON,
        *(
            ((op, "x", right), "x")
            for op, right in [("andi", -1), ("ori", 0), ("xori", 0), ("andi", "x"), ("ori", "x")]
        ),
        (("andi", "x", 0), 0),
    ],
    "with commutativity and cancellation": [
        *_COMMON,
        *(((op, "x", "y"), (op, "y", "x")) for op in ("addi", "muli", "xori")),
        (("subi", ("addi", "x", "y"), "y"), "x"),
        (("addi", ("subi", "x", "y"), "y"), "x"),
        (("xori", ("xori", "x", "y"), "y"), "x"),
    ],
}


def pattern(left: Side, right: Side) -> str:
    lines, values, numbers = ["pdl.pattern : benefit(1) {", "%type = pdl.type"], {}, count()

    def value(side: Side) -> str:
        if side not in values:
            name = f"%v{next(numbers)}"
            if isinstance(side, str):
                lines.append(f"{name} = pdl.operand")
            else:
                if isinstance(side, int):
                    lines.append(f"{name}_number = pdl.attribute = {side} : i32")
                    op = f'"arith.constant" {{"value" = {name}_number}}'
                else:
                    op = f'"arith.{side[0]}" ({value(side[1])}, {value(side[2])} : !pdl.value, !pdl.value)'
                lines.append(f"{name}_op = pdl.operation {op} -> (%type : !pdl.type)")
                lines.append(f"{name} = pdl.result 0 of {name}_op")
            values[side] = name
        return values[side]

    root = value(left) + "_op"
    lines[-1] = f"pdl.rewrite {root} {{"
    replacement = value(right)
    return "\n".join([*lines, f"pdl.replace {root} with ({replacement} : !pdl.value)", "}", "}\n"])
