"""How many planted faults CI catches, of those that show only on unusual types, shapes and regions.

    python benchmarks/faults.py [NAME ...]

Each fault is one edit to a copy of the source. A fault in a rule must fail `congrue verify` at the effort that it
gives the library; any other must fail the tests named beside it. Both are run on the unchanged copy first.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from congrue.verifying import LIBRARY_EFFORT
from harness import CONGRUE, print_table

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {"frontends": "congrue", "engine": "congrue/engine", "rules": "congrue/rules"}


class Fault(NamedTuple):
    name: str
    file: str
    old: str
    new: str
    judge: str  # a rule, or a path of tests


def hlo(name: str, file: str, old: str, new: str, rule: str) -> Fault:
    return Fault(name, f"rules/stablehlo/{file}", old, new, rule)


def region(name: str, file: str, old: str, new: str) -> Fault:
    return Fault(name, f"engine/{file}", old, new, "tests/engine/passes")


FAULTS = [
    hlo(
        "an update of the same dynamic type covers everything",
        "indexing.rules",
        "if x.type == update.type and x.is_static",
        "if x.type == update.type",
        "hlo_write_everything",
    ),
    hlo(
        "a dynamic update hides another of its type",
        "indexing.rules",
        " and new.is_static",
        "",
        "hlo_write_twice",
    ),
    hlo(
        "a dynamic update is empty", "indexing.rules", "if update.size == 0", "if not update.size", "hlo_write_nothing"
    ),
    hlo(
        "a dynamic size is 1",
        "layout.rules",
        "all(x.shape[i] == 1 for i in d)",
        "all((x.shape[i] or 1) == 1 for i in d)",
        "hlo_reverse_of_units",
    ),
    Fault(
        "a gather equals one that does not promise sorted indices",
        "rules/movement/axes.py",
        "if value is True)",
        "if False)",
        "op_of_transpose",
    ),
    Fault(
        "an unranked tensor has rank 0",
        "rules/shapes/dimensions.rules",
        "const(known_rank(x))",
        "const(len(x.shape))",
        "rank_is_known",
    ),
    hlo(
        "a complex number is its own conjugate",
        "arithmetic.rules",
        "op(x) == x  if x.is_float",
        "op(x) == x  if not x.is_integer",
        "hlo_already_real",
    ),
    hlo(
        "a complex square is a product",
        "arithmetic.rules",
        "stablehlo.multiply(x, x)  if x.is_float",
        "stablehlo.multiply(x, x)",
        "hlo_square_as_product",
    ),
    hlo("bf16 has the range of f16", "selects.rules", "(bf16, 8, 7)", "(bf16, 5, 7)", "hlo_reduce_no_precision"),
    hlo(
        "only four axes are looked at",
        "layout.rules",
        "== x  if is_sorted(p)",
        "== x  if is_sorted(p[:4]) and x.rank > 0 and max(p[:4]) < 4",
        "hlo_identity_transpose",
    ),
    Fault(
        "a chain is reordered across a change of precision",
        "engine/einsum/chains.py",
        "is_plain(a) and a.type.element is element",
        "is_plain(a)",
        "reorder_linalg_chain",
    ),
    hlo(
        "a wider product of no terms is negative zero",
        "contractions.rules",
        "stablehlo.dot_general(x, y, **_) => const(0)",
        "stablehlo.dot_general(x, y, **_): T => const(0 if T.element == x.element else -0.0)",
        "hlo_empty_dot",
    ),
    Fault(
        "rules match quantised and other undrawn types",
        "engine/heads.py",
        " and not self._is_verifiable(is_inferred):",
        " and False:",
        "tests/engine/verification/test_coverage.py",
    ),
    region(
        "a caller forgets the affine ops that it took in",
        "passes/inlining.py",
        "own.has_scoped_ops or added.has_scoped_ops",
        "own.has_scoped_ops",
    ),
    region(
        "a division inside a dividend is overlooked",
        "ir/affine.py",
        "atom.left.divisors() + atom.right.divisors()",
        "atom.right.divisors()",
    ),
    region(
        "an alloca of dynamic size counts as small",
        "passes/stack.py",
        "type.is_static and not type.encoding",
        "not type.encoding",
    ),
    region(
        "each dynamic size of an allocation is its first",
        "dialects/memref/folding.py",
        "allocation.operands[shape[:axis].count(None)]",
        "allocation.operands[0]",
    ),
    region(
        "an expansion undoes a collapse of dynamic shape",
        "dialects/memref/folding.py",
        " and whole.type.is_static and ",
        " and ",
    ),
    region(
        "a branch is taken though it yields a more static type",
        "passes/branches.py",
        "a.type is not b.type for a, b",
        "a.type.element is not b.type.element for a, b",
    ),
    region(
        "a cast that changes the encoding sinks through a loop",
        "dialects/tensor/loop_casts.py",
        " or source.encoding != target.encoding:",
        ":",
    ),
]


def install(folder: Path, fault: Fault | None) -> None:
    for source, package in PACKAGES.items():
        shutil.copytree(ROOT / source, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    if fault:
        top, _, rest = fault.file.partition("/")
        path = folder / PACKAGES[top] / rest
        text = path.read_text()
        if text.count(fault.old) != 1:
            sys.exit(f"{fault.file} does not have exactly one `{fault.old}`")
        path.write_text(text.replace(fault.old, fault.new))


@cache
def fails(judge: str, fault: Fault | None) -> bool:
    command = [CONGRUE, "verify", "--rule", judge, "--effort", str(LIBRARY_EFFORT)]
    if judge.startswith("tests/"):
        command = [sys.executable, "-m", "pytest", "-x", "-q", judge]
    with tempfile.TemporaryDirectory() as folder:
        install(Path(folder), fault)
        environment = {**os.environ, "PYTHONPATH": folder, "CONGRUE_CACHE": f"{folder}/cache"}
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True).returncode in (1, 3)


def main(names: list[str]) -> None:
    rows = []
    for fault in (each for each in FAULTS if not names or any(name in each.name for name in names)):
        if fails(fault.judge, None):
            sys.exit(f"{fault.judge} fails without any fault")
        rows.append([fault.name, fault.judge, "caught" if fails(fault.judge, fault) else "missed"])
    print_table(["fault", "judge", "outcome"], rows)
    print(f"\n{sum(row[-1] == 'caught' for row in rows)} of {len(rows)} caught")


if __name__ == "__main__":
    main(sys.argv[1:])
