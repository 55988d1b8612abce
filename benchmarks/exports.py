"""What is left of PyTorch's exports, beside MLIR's fusion and its canonicaliser.

exports.py [--check] [FILE ...]   each named like `model.linalg.mlir`; without any, those in ../shared/corpus/torch
"""

import argparse
from pathlib import Path

import congrue
from congrue import mlir
from congrue.engine.dialects.linalg.loops import is_structured
from congrue.engine.ir.nodes import Op
from congrue.engine.options import Options
from congrue.engine.rewriting.measuring import measure
from counting import CANONICALIZE, IREE_OPT, MLIR_OPT, count_ops, run_peer
from harness import SHARED, print_table

FUSE = ("-linalg-fuse-elementwise-ops", *CANONICALIZE)
SIDES = ("input", "peer", "Congrue")


def _peer(text: str, is_linalg: bool) -> tuple[str, str]:
    """Its name and output. `mlir-opt` is given the generic form of a file that has dialects which it lacks."""
    passes = FUSE if is_linalg else CANONICALIZE
    generic = run_peer(IREE_OPT, (), text) or text
    if "stablehlo." not in text and (output := run_peer(MLIR_OPT, passes, text) or run_peer(MLIR_OPT, passes, generic)):
        return "mlir-opt", output
    return "iree-opt", run_peer(IREE_OPT, passes, text) or text


def _counted(module: Op, is_linalg: bool) -> int:
    return sum(is_structured(op.name) for op in module.walk()) if is_linalg else count_ops(module)


def compare(file: Path, check: bool) -> list[object]:
    text, is_linalg = file.read_text(), ".linalg" in file.suffixes
    name, theirs = _peer(text, is_linalg)
    result = congrue.optimize(text, generic=True)
    modules = [mlir.read(each).module.op for each in (text, theirs, result.text)]
    counts = [_counted(each, is_linalg) for each in modules]
    flops = [f"{measure([each], Options()).work.flops:,.0f}" for each in modules]
    checks = [sum(op.name in ("cf.assert", "shape.assuming") for op in each.walk()) for each in modules]
    row = [file.stem, name, *counts, f"{counts[2] / counts[1]:.0%}", *flops, " / ".join(map(str, checks))]
    return [*row, result.check().status] if check else row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--check", action="store_true", help="also judge each output against its input")
    arguments = parser.parse_args()
    files = arguments.files or sorted(SHARED.glob("corpus/torch/*.mlir"))
    if not files:
        print("Skipped: ../shared is absent.")
        return
    print(f"In a `linalg` file, the `linalg` ops; the peer runs `{' '.join(FUSE)}`.")
    print(f"In any other, all ops; it runs `{' '.join(CANONICALIZE)}`. FLOPs take a dynamic size as 64.\n")
    header = ["file", "peer", *(f"ops: {each}" for each in SIDES), "of the peer's"]
    header += [*(f"FLOPs: {each}" for each in SIDES), "assertions and assumptions", *["check"] * arguments.check]
    print_table(header, [compare(file, arguments.check) for file in files])


if __name__ == "__main__":
    main()
