"""jaxlib's MLIR bindings as a converter, for the `sdy` and `mhlo` ops that Congrue does not respell itself.

It is a process of its own because the bindings can crash on bad input, and it takes the flags of `mlir-opt`.
"""

import re
import sys

_DIALECTS = "arith builtin cf chlo func gpu llvm math memref mhlo scf sdy stablehlo vector"


def main(path: str, *flags: str) -> int:
    if "--show-dialects" in flags:
        print(_DIALECTS)
        return 0
    import jaxlib
    from jax.interpreters.mlir import ir, make_ir_context

    if "--version" in flags:
        print(f"jaxlib version {jaxlib.__version__}")
        return 0
    with make_ir_context() as context:
        context.allow_unregistered_dialects = True
        try:
            module = ir.Module.parseFile(path)
        except ir.MLIRError as error:
            for diagnostic in error.error_diagnostics:
                place = re.sub(r'^loc\("(.*)"(:\d+:\d+)\)$', r"\1\2", str(diagnostic.location))
                print(f"{place}: error: {diagnostic.message}", file=sys.stderr)
            return 1
        generic, locations = "--mlir-print-op-generic" in flags, "--mlir-print-debuginfo" in flags
        print(module.operation.get_asm(print_generic_op_form=generic, enable_debug_info=locations))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
