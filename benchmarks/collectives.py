"""`congrue opt` on many collectives, beside the integer DAG; and `congrue check` on 256 devices."""

import random
import subprocess
import tempfile
from pathlib import Path

from harness import CONGRUE, print_table, side_by_side
from programs import integer_dag

COLLECTIVES = 10_000
WHOLE = "tensor<16x8xi32>"


def collectives(count: int, grid: tuple[int, int, int] = (2, 2, 4), seed: int = 0) -> tuple[str, int]:
    """Layers of a sharded model, most of which send more than they need to; and the number of ops."""
    chance = random.Random(seed)
    piece = f"tensor<{16 // grid[2]}x8xi32>"
    lines: list[str] = []

    def local(name: str, left: str, right: str) -> str:
        lines.append(f"  %v{len(lines)} = arith.{name} {left}, {right} : {WHOLE}")
        return f"%v{len(lines) - 1}"

    def collective(name: str, x: str, axes: list[int], rest: str = "", source: str = WHOLE, result: str = WHOLE) -> str:
        nonlocal count
        count -= 1
        lines.append(f"  %v{len(lines)} = shard.{name} {x} on @g grid_axes = {axes} {rest} : {source} -> {result}")
        return f"%v{len(lines) - 1}"

    x = "%x"
    while count > 0:
        x, axes, layer = local("xori", x, "%w"), chance.sample(range(3), 3), chance.randrange(5)
        if layer == 0:
            x = collective("all_reduce", collective("all_reduce", x, axes[:1]), axes[1:])
        elif layer == 1:
            x = local("addi", *(collective("all_reduce", each, axes[:2]) for each in (x, local("muli", x, "%w"))))
        elif layer == 2:
            x = collective("reduce_scatter", x, [2], "scatter_axis = 0", result=piece)
            x = collective("all_gather", x, [2], "gather_axis = 0", source=piece)
        elif layer == 3:
            x = collective("all_slice", collective("all_reduce", x, [2]), [2], "slice_axis = 0", result=piece)
            x = collective("all_gather", x, [2], "gather_axis = 0", source=piece)
        else:
            x = collective("all_to_all", x, [2], "split_axis = 0 concat_axis = 0")
    header = f"shard.grid @g(shape = {'x'.join(map(str, grid))})\nfunc.func @f(%x: {WHOLE}, %w: {WHOLE}) -> {WHOLE} {{"
    return "\n".join([header, *lines, f"  return {x} : {WHOLE}", "}\n"]), len(lines)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        sharded, dag, wide, output = (Path(name, f"{each}.mlir") for each in ("sharded", "dag", "wide", "output"))
        text, ops = collectives(COLLECTIVES)
        sharded.write_text(text)
        dag.write_text(integer_dag(ops))
        mine, plain = side_by_side([CONGRUE, "opt", sharded, "-o", output], [CONGRUE, "opt", dag])
        left = output.read_text().count("= shard.")
        print_table(
            ["ops", "collectives", "left", "µs per op", "integer DAG, µs per op", "ratio"],
            [
                [
                    f"{ops:,}",
                    f"{text.count('= shard.'):,}",
                    f"{left:,}",
                    *(f"{each.seconds / ops * 1e6:.0f}" for each in (mine, plain)),
                    f"{mine.seconds / plain.seconds:.2f}",
                ]
            ],
        )

        wide.write_text(collectives(20, grid=(4, 8, 8))[0])
        subprocess.run([CONGRUE, "opt", wide, "-o", output], check=True)
        (checked,) = side_by_side([CONGRUE, "check", wide, output], repeats=1)
        row = [256, wide.read_text().count("= shard."), f"{checked.seconds:.1f}", f"{checked.megabytes:.0f}"]
        print_table(["devices", "collectives", "check, s", "MB"], [[*row]])


if __name__ == "__main__":
    main()
