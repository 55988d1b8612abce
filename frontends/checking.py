"""`congrue.check`: does one program refine another?"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from congrue import mlir
from congrue.engine.errors import CongrueError, InputError
from congrue.engine.memory import one_run
from congrue.engine.permissions import permissions
from congrue.engine.verification.judging import TIME_LIMIT, Part, Request, UnknownFunction, judge_all
from congrue.engine.verification.verdicts import Status, Verdict
from congrue.progress import counting, working

MOST_EFFORT = 1_000_000


def checked_options(allow: str | Iterable[str] = (), fast_math: bool = False, **others: Any) -> dict[str, Any]:
    """The options of `check` that say what is asked, as the judge takes them."""
    options = {"allow": permissions(allow, fast_math), **others}
    request = Request(**options)
    if request.index_width not in (None, 32, 64):
        raise CongrueError(f"error: the index is 32 or 64 bits wide, not {request.index_width}")
    if not request.time_limit > 0:
        raise CongrueError("error: the time limit must be positive")
    if not 0 < request.effort <= MOST_EFFORT:
        raise CongrueError(f"error: the effort must be positive, and at most {MOST_EFFORT:,}")
    return options


@working("checking")
@one_run()
def check(
    source: str,
    target: str,
    *,
    allow: str | Iterable[str] = (),
    fast_math: bool = False,
    index_width: int | None = None,
    both_ways: bool = False,
    ordinary_inputs: bool = False,
    seed: int = 0,
    effort: float = 1,
    time_limit: float = TIME_LIMIT,
    function: str | None = None,
    replay: str | None = None,
    files: tuple[str, str] = ("<source>", "<target>"),
    mlir_opt: str | None = None,
    split_input_file: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[Verdict], None] = lambda _: None,
) -> Verdict:
    """Judge two programs, given as text. The verdict is true if the target refines the source.

    `effort` scales the work. A function that takes over `time_limit` seconds is not judged. `replay` runs one input
    only: a counterexample's `text`. `ordinary_inputs` rules out poison arguments, aliased buffers, overflowing indices
    and unusual strides.
    Bad input raises CongrueError.
    """
    texts = source, target
    if not all(isinstance(each, str) for each in texts):
        raise TypeError("check takes the texts of two programs")
    options = checked_options(
        allow=allow,
        fast_math=fast_math,
        index_width=index_width,
        both_ways=both_ways,
        ordinary_inputs=ordinary_inputs,
        seed=seed,
        effort=effort,
        time_limit=time_limit,
        function=function,
        replay=replay,
    )
    readings = [
        mlir.Reading(text, file, mlir_opt, split_input_file, origins=mlir.Origins.LINES)
        for text, file in zip(texts, files)
    ]
    sources, targets = (list(reading.results()) for reading in readings)
    parts = _parts(sources, targets)
    if len(sources) != len(targets):
        raise InputError(f"the source has {len(sources)} parts and the target {len(targets)}", files[1])
    try:
        with (
            mlir.blaming_invalid_ops(source, files[0], mlir_opt, split_input_file),
            mlir.blaming_invalid_ops(target, files[1], mlir_opt, split_input_file),
        ):
            return judge_all(
                parts,
                **options,
                jobs=jobs,
                scheduler=scheduler,
                progress=counting(progress),
            )
    except UnknownFunction as error:
        raise InputError(error.cause, files[0]) from None


def _parts(sources: Sequence[mlir.Document | InputError], targets: Sequence[mlir.Document | InputError]) -> list[Part]:
    """A part of a split file that cannot be read is not judged. Where none can be, that is an error."""
    errors = [each for each in (*sources, *targets) if isinstance(each, InputError)]
    parts: list[Part] = []
    for number, (ours, theirs) in enumerate(zip(sources, targets), 1):
        if isinstance(ours, InputError) or isinstance(theirs, InputError):
            error = ours if isinstance(ours, InputError) else theirs
            parts.append(Verdict(Status.UNJUDGED, str(error), f"<part {number}>"))
        else:
            parts.append((ours.module, theirs.module))
    if errors and (len(sources) != len(targets) or all(isinstance(each, Verdict) for each in parts)):
        raise errors[0]
    return parts
