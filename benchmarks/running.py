"""`congrue run` on StableHLO's own test programs, and on the models beside XLA."""

import re
import sys
from collections import Counter

import numpy as np

import congrue
import stablehlo_oracles as oracles
from congrue.engine.errors import CongrueError
from counting import chunks
from harness import SHARED, print_table

# Complex numbers run, but count apart. The others have no meaning, or need the reference interpreter's own ops.
OUT_OF_SCOPE = re.compile(r"complex<|!quant\.|f[46]E\d|\btf32\b|interpreter\.")


def obstacle(text: str) -> str:
    """Why the program does not pass, or nothing."""
    try:
        runs = congrue.run(text)
    except CongrueError as error:
        return str(error)
    return next((each for done in runs for each in (*done.failures, done.obstacle) if each), "")


def expectations() -> None:
    tried: Counter[tuple[str, bool]] = Counter()
    passed: Counter[tuple[str, bool]] = Counter()
    for path in sorted(SHARED.glob("corpus/stablehlo-[ti]*/*.mlir")):
        for chunk in chunks(path.read_text()):
            code = re.sub(r"//.*", "", chunk)
            if "func.func" in code:
                group, why = (path.parent.name, bool(OUT_OF_SCOPE.search(code))), obstacle(chunk)
                tried[group] += 1
                passed[group] += not why
                if why:
                    print(f"{path.name}: {why.splitlines()[0][:160]}", file=sys.stderr)
    kinds = {False: "integers and floats of 8 bits or more", True: "other types, or `interpreter.*` ops"}
    rows = [[name, kinds[other], tried[name, other], passed[name, other]] for name, other in sorted(tried)]
    print_table(["corpus", "chunks with", "chunks", "passed"], rows)


def models() -> None:
    rows = []
    for path in sorted(SHARED.glob("corpus/models/*.mlir")):
        if "sdy." not in (text := path.read_text()):
            arguments = oracles.draw_arguments(text)
            theirs = oracles.compile_with_xla(text).execute(oracles.on_device(arguments))
            (done,) = congrue.run(text, arguments=arguments)
            error = oracles.largest_error(list(map(np.asarray, theirs)), done.results)
            rows.append([path.stem, len(theirs), f"{error:.0e}"])
    print_table(["model", "results", "largest difference from XLA, over the result's largest element"], rows)


if __name__ == "__main__":
    if not SHARED.is_dir():
        print("skipped: ../shared is absent")
    else:
        expectations()
        models()
