"""Times whole lowerings: two models pass by pass from TOSA to `llvm`, and a matmul against its loops."""

import argparse
import time

import congrue
from congrue.pipelines.reports import Step
from harness import SHARED, print_table, tool

TO_LINALG = "func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor),canonicalize,cse"
FUSION = "linalg-generalize-named-ops,linalg-fuse-elementwise-ops,canonicalize"
TO_BUFFERS = "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map}"
TO_LOOPS = "convert-linalg-to-loops,expand-strided-metadata,lower-affine,canonicalize,convert-scf-to-cf"
TO_LLVM = (
    "func.func(convert-math-to-llvm),convert-math-to-libm,convert-arith-to-llvm,finalize-memref-to-llvm,"
    "convert-func-to-llvm,convert-cf-to-llvm,reconcile-unrealized-casts"
)
LOWERING = f"--pass-pipeline=builtin.module({TO_LINALG},{FUSION},{TO_BUFFERS},{TO_LOOPS},{TO_LLVM})"

MATMUL = """
func.func @matmul(%a: memref<128x128xf32>, %b: memref<128x128xf32>, %c: memref<128x128xf32>) {
  linalg.matmul ins(%a, %b : memref<128x128xf32>, memref<128x128xf32>) outs(%c : memref<128x128xf32>)
  return
}"""


def case(name: str) -> tuple[str, str]:
    if name == "matmul":
        return MATMUL, "--convert-linalg-to-loops"
    return (SHARED / f"corpus/torch/{name}.tosa.mlir").read_text(), LOWERING


def measure(name: str, time_limit: float, jobs: int) -> list[object]:
    text, passes = case(name)
    start = last = time.perf_counter()

    def show(step: Step) -> None:
        nonlocal last
        print(f"{time.perf_counter() - last:6.1f} s  {step}"[:600], flush=True)
        last = time.perf_counter()

    print(name)
    command = [tool("mlir-opt"), passes]
    verdict = congrue.check_passes(text, command, time_limit=time_limit, jobs=jobs, keep_going=True, progress=show)
    return [name, verdict.summary, f"{time.perf_counter() - start:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=("matmul", "resnet", "gpt2"), help="default: all")
    parser.add_argument("--time-limit", type=float, default=120, help="seconds for each pass")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    names = arguments.cases or ("matmul", "resnet", "gpt2")
    rows = [measure(name, arguments.time_limit, arguments.jobs) for name in names]
    print_table(["program", "verdict", "seconds"], rows)


if __name__ == "__main__":
    main()
