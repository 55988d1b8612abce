"""How many of the transformations in MLIR's own tests are judged, and what stands in the way of the others.

Each file of the corpus names its passes in a first line `// PASSES: …`, and each of its chunks is checked alone.
"""

import argparse
import json
import os
import re
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import congrue
from congrue.mlir.reading import MARKER_LINE
from harness import SHARED, print_table, tool

JUDGED = ("proved", "tested", "refuted")
GRACE = 2.0  # seconds past the limit, in which a check can still say what it was waiting for
_PRELOADED = ["congrue.pipelines.checking", "congrue.engine.verification.refinement", "congrue.engine.verification.smt"]

Outcome = dict[str, Any]


class Chunk(NamedTuple):
    name: str
    path: Path
    part: int


def chunks(folder: Path, pattern: str) -> Iterator[Chunk]:
    for path in sorted(folder.glob("*.mlir")):
        for number in range(len(MARKER_LINE.findall(path.read_text())) + 1):
            if re.search(pattern, name := f"{path.stem}.{number}"):
                yield Chunk(name, path, number + 1)


def check(chunk: Chunk, seconds: float) -> Outcome:
    text = chunk.path.read_text()
    command = f"{tool('mlir-opt')} --allow-unregistered-dialect {text.partition('\n')[0].removeprefix('// PASSES:')}"
    limits = {"time_limit": seconds, "pass_time_limit": seconds}
    try:
        verdict = congrue.check_passes(
            text, command, file=chunk.path.name, split_input_file=True, part=chunk.part, **limits
        )
    except congrue.CongrueError as error:
        return {"status": "refused", "causes": [str(error)]}
    except Exception:
        return {"status": "crashed", "causes": [traceback.format_exc(limit=-3)]}
    if verdict.exit_code == congrue.CongrueError.exit_code:
        return {"status": "refused", "causes": [verdict.summary]}
    findings = [part for step in verdict.steps if not step.is_bridged for part in step.findings]
    return {
        "status": str(verdict.status) if any(step.verdict is not None for step in verdict.steps) else "unchanged",
        "causes": [part.detail for part in findings if not part.counterexample],
        "refutations": [
            {"function": part.subject, "where": found.where, "labels": found.labels}
            for part in findings
            if (found := part.counterexample)
        ],
        "report": str(verdict),
    }


def _answer(chunk: Chunk, seconds: float, pipe: Connection) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the tool is stopped too
    start = time.perf_counter()
    pipe.send({**check(chunk, seconds), "seconds": round(time.perf_counter() - start, 2)})


def check_apart(chunk: Chunk, seconds: float) -> Outcome:
    """In a process of its own, which can be stopped, and which may die."""
    context = get_context("forkserver")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(chunk, seconds, theirs))
    process.start()
    theirs.close()
    try:
        outcome = ours.recv() if ours.poll(seconds + GRACE) else {"status": "late", "seconds": seconds + GRACE}
    except EOFError:
        outcome = {"status": "crashed", "causes": ["the process died"], "seconds": 0}
    process.join(0 if outcome["status"] == "late" else GRACE)
    process.terminate()
    process.join(GRACE)
    process.kill()
    if outcome["seconds"] > seconds and outcome["status"] in (*JUDGED, "late"):
        outcome |= {"status": "late", "causes": ["the time for the chunk ran out"]}
    return {"causes": [], "refutations": [], **outcome}


def report(outcomes: dict[str, Outcome]) -> None:
    counts = Counter(each["status"] for each in outcomes.values())
    print_table(["outcome", "chunks"], [list(row) for row in counts.most_common()])
    judged, transformed = sum(counts[each] for each in JUDGED), len(outcomes) - counts["unchanged"] - counts["refused"]
    print(f"\njudged: {judged} of the {transformed} chunks that the passes change, {judged / max(transformed, 1):.1%}")
    print(f"crashed: {counts['crashed']}\n")
    causes: dict[str, list[str]] = {}
    for name, outcome in outcomes.items():
        if outcome["status"] in ("cannot judge", "late"):
            for cause in {re.sub(r"@[\w.$]+|\b\d[\d,.]*|(?<=\w)<.*>", "…", each)[:110] for each in outcome["causes"]}:
                causes.setdefault(cause, []).append(name)
    by_frequency = sorted(causes.items(), key=lambda item: -len(item[1]))
    print_table(["chunks", "not judged because", "as in"], [[len(names), why, names[0]] for why, names in by_frequency])
    print()
    for name, outcome in outcomes.items():
        for found in outcome["refutations"]:
            print(f"refuted: {name} {found['function']}: {'; '.join([found['where'], *found['labels']])}")
    for name, outcome in outcomes.items():
        if outcome["status"] in ("crashed", "refused"):
            print(f"{outcome['status']}: {name}: {outcome['causes'][0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="?", default="", help="a pattern for the chunks' names, which are FILE.N from 0")
    parser.add_argument("--corpus", type=Path, default=SHARED / "corpus/passes")
    parser.add_argument("--seconds", type=float, default=10, help="for each chunk")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--json", type=Path, metavar="FILE", help="keep each chunk's outcome and report here")
    arguments = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    get_context("forkserver").set_forkserver_preload(_PRELOADED)
    chosen = list(chunks(arguments.corpus, arguments.names)) or sys.exit("no chunk has such a name")
    outcomes = {}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for chunk, outcome in zip(chosen, pool.map(lambda each: check_apart(each, arguments.seconds), chosen)):
            outcomes[chunk.name] = outcome
            print(f"{len(outcomes)}/{len(chosen)} {chunk.name}: {outcome['status']}", file=sys.stderr)
    if arguments.json:
        arguments.json.write_text(json.dumps(outcomes, indent=1))
    report(outcomes)


if __name__ == "__main__":
    main()
