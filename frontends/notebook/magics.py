"""`%%rules`, `%%mlir`, `%%check` and `%%fuzz`. They take the options of the commands that they stand for."""

import argparse
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from IPython.display import display

from congrue import progress
from congrue.checking import check
from congrue.cli import check as checking
from congrue.cli import fuzz, opt, without_tool
from congrue.engine.errors import CongrueError, InputError
from congrue.engine.language.library import Rules
from congrue.engine.verification.families import by_name
from congrue.engine.verification.trust import ensure_verified, remembered
from congrue.engine.verification.verdicts import Status, Verdict
from congrue.fuzzing.reports import FuzzReport
from congrue.mlir.reading import MARKER_LINE
from congrue.pipelines.checking import check_log, check_passes
from congrue.pipelines.dumps import is_log
from congrue.pipelines.reducing import reduce
from congrue.pipelines.reports import PipelineVerdict
from congrue.results import CheckFailed, Result, require
from congrue.views.markup import Html, fragment, note
from congrue.views.results import suggestions_view
from congrue.views.rules import judged_view

CELL = "<cell>"
_CHECK_SUMMARY = (
    "Judge whether the program after `// -----` refines the one before it. With a command after `--`, judge each of "
    "its passes on the cell; or those of a log of --mlir-print-ir-after-all, if the cell holds one."
)


class Interrupted(KeyboardInterrupt):
    def _render_traceback_(self) -> list[str]:
        return ["interrupted; nothing was changed"]


@dataclass
class _Shown:
    view: Html
    text: str

    def _repr_html_(self) -> str:
        return fragment(self.view)

    def __repr__(self) -> str:
        return self.text


class _Parser(argparse.ArgumentParser):
    def __init__(self, magic: str, summary: str, bound: str) -> None:
        super().__init__(f"%%{magic}", description=summary, add_help=False)
        self.add_argument("name", metavar="NAME", nargs="?", help=f"a Python variable for the {bound}")

    def error(self, message: str) -> NoReturn:
        raise CongrueError(f"{self.prog}: error: {message} (see {self.prog}?)")

    def read(self, line: str) -> argparse.Namespace:
        try:
            words, tool = without_tool(shlex.split(line, comments=True))
            if tool is not None and self.prog not in ("%%check", "%%fuzz"):
                self.error("it takes no command")
            arguments = self.parse_args(words, argparse.Namespace(tool=tool))
        except ValueError as error:
            self.error(str(error).lower())
        if arguments.name and not arguments.name.isidentifier():
            self.error(f"'{arguments.name}' cannot name a Python variable")
        return arguments


class Magics:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self._defined: dict[str, tuple[Rules, str | None]] = {}  # by name, with the cell that each came from
        self._cell: str | None = None  # the running one's id, where the front end gives it

    @property
    def in_use(self) -> Rules:
        return Rules.of(rule for rules, _ in self._defined.values() for rule in rules)

    def register(self) -> None:
        rules = _Parser("rules", "Define and verify rules. %%mlir uses those that pass.", "rules that pass")
        rules.add_argument("--effort", metavar="N", type=float, default=1, help="do N times the usual work")
        rules.add_argument("--seed", type=int, default=0, help="for the drawn inputs")
        rules.add_argument("--trust", action="store_true", help="also use rules that cannot be judged")

        mlir = _Parser("mlir", "Optimise the cell, with the library and the rules of %%rules cells.", "result")
        mlir.add_argument("--explore", metavar="FOCUS", nargs="?", const="", help="show the e-graph explorer")
        mlir.add_argument("--mlir-opt", metavar="PATH", help="the *-opt program that converts custom syntax")
        mlir.add_argument("--split-input-file", action="store_true", help="take each part between `// -----` alone")
        mlir.set_defaults(jobs=1, scheduler=None, command_line="")
        opt.add_options(mlir)

        pair = _Parser("check", _CHECK_SUMMARY, "verdict")
        pair.usage = "%%%%check [NAME] [options] [-- TOOL PASSES…]"
        checking.add_judging_options(pair)
        pair.add_argument("--mlir-opt", metavar="PATH", help="the *-opt program that converts custom syntax")
        add = checking.add_pipeline_options(pair).add_argument
        add("--split-input-file", action="store_true", help="take each part between `// -----` alone")
        add("--reduce", action="store_true", help="show the smallest program on which the pass still goes wrong")
        pair.add_argument("--seed", type=int, default=0, help="for the drawn inputs")

        search = _Parser("fuzz", "Look for programs on which passes go wrong. A cell holds seeds to mutate.", "report")
        search.usage = "%%%%fuzz [NAME] [options] -- TOOL PASSES…"
        fuzz.add_options(search, output=None)
        self.shell.register_magic_function(self._magic(search, _fuzz), "line_cell", "fuzz")

        for parser, run in ((rules, self._rules), (mlir, self._mlir), (pair, self._check)):
            self.shell.register_magic_function(self._magic(parser, run), "cell", parser.prog.lstrip("%"))
        self.shell.register_magic_function(self._listing, "line", "rules")
        self.shell.events.register("pre_run_cell", self._note_cell)

    def _note_cell(self, info: Any) -> None:
        self._cell = getattr(info, "cell_id", None)

    def _magic(self, parser: _Parser, run: Callable[[argparse.Namespace, str], Any]) -> Callable[[str, str], None]:
        def magic(line: str, cell: str = "") -> None:
            arguments = parser.read(line)
            text = "\n" + cell  # so that lines have the numbers that the editor gives them
            try:
                value = run(arguments, text)
            except KeyboardInterrupt:
                raise Interrupted from None
            except InputError as error:
                if error.file == CELL and (quoted := text.split("\n")[error.line - 1 : error.line]):
                    error.add_note(f"{quoted[0]}\n{'^':>{error.column}}")
                raise
            if arguments.name:
                self.shell.user_ns[arguments.name] = value

        magic.__doc__ = parser.format_help()
        return magic

    def _rules(self, arguments: argparse.Namespace, text: str) -> Rules:
        families = [Rules.of(family) for family in by_name(Rules(text, CELL))]
        verdicts: list[Verdict] = []
        with progress.working("verifying", len(families)):
            for family in families:
                progress.counting(verdicts.append)(_verify(family, arguments))
        passed = [
            family
            for family, verdict in zip(families, verdicts)
            if verdict or (arguments.trust and verdict.status is Status.UNJUDGED)
        ]
        # Running a cell again replaces all that it defined, and a rule that fails takes its older self with it.
        names = {verdict.subject for verdict in verdicts}
        self._defined = {
            name: (rules, cell)
            for name, (rules, cell) in self._defined.items()
            if name not in names and (cell is None or cell != self._cell)
        } | {family.names[0]: (family, self._cell) for family in passed}
        view = judged_view((verdict, family in passed) for family, verdict in zip(families, verdicts))
        display(_Shown(view or note("The cell has no rules."), "\n".join(map(str, verdicts))))
        return sum(passed, Rules())

    def _listing(self, line: str) -> Rules:
        """The rules that %%mlir adds to the library. `%rules --drop NAME…` and `%rules --clear` forget some."""
        action, *names = line.split() or [""]
        if action == "--drop" and names:
            kept = self.in_use.without(*names).names
            self._defined = {name: self._defined[name] for name in kept}
        elif action == "--clear" and not names:
            self._defined = {}
        elif action:
            raise CongrueError("%rules: error: expected nothing, --clear, or --drop and the names of rules")
        return self.in_use

    def _mlir(self, arguments: argparse.Namespace, text: str) -> Result:
        from_files = list(map(Rules.load, arguments.rules))
        if not arguments.trust_rules:
            with progress.working("verifying the rules"):
                ensure_verified(sum(from_files, Rules()))
        arguments.rules, arguments.trust_rules = [*from_files, self.in_use], True
        try:
            result = opt.optimize_as_asked(arguments, text, CELL, keeps_history=arguments.explore is not None)
        except CheckFailed as error:
            display(error.verdict)
            raise CongrueError("error: the optimised program differs from the input") from None
        findings, suggestions = opt.answers(result, arguments)
        shown: list[Any] = [result, *([result.explain()] if arguments.explain else []), *findings]
        if suggestions is not None:
            shown.append(_Shown(suggestions_view(suggestions), "\n".join(map(str, suggestions))))
        if arguments.explore is not None:
            shown.append(result.explore(arguments.explore))
        display(*shown)
        if result.verdict is not None:
            require(result.verdict)
        return result

    def _check(self, arguments: argparse.Namespace, text: str) -> Verdict | PipelineVerdict:
        options, how = checking.judging_options(arguments), checking.pipeline_options(arguments)
        if arguments.tool is not None:
            return _check_passes(arguments, text, options | how)
        if arguments.reduce or "pass_time_limit" in how or (how and not is_log(text)):
            raise CongrueError("%%check: error: the options for a pipeline need a command after `--`")
        options["mlir_opt"] = arguments.mlir_opt
        if is_log(text):
            display(logged := check_log(text, files=(CELL, CELL), **options, **how))
            return logged
        parts = MARKER_LINE.split(text)
        if len(parts) != 2:
            raise CongrueError("%%check: error: expected two programs, with a line of `// -----` between them")
        verdict = check(parts[0], "\n" * parts[0].count("\n") + parts[1], files=(CELL, CELL), **options)
        display(verdict)
        return verdict


def _check_passes(arguments: argparse.Namespace, text: str, options: dict[str, Any]) -> PipelineVerdict:
    verdict = check_passes(text, arguments.tool, file=CELL, **options)
    display(verdict)
    if arguments.reduce and (verdict.guilty or verdict.failed):
        limit = arguments.reduce_time_limit
        verdict = replace(
            verdict, reduction=reduce(text, arguments.tool, found=verdict, reduce_time_limit=limit, **options)
        )
        display(verdict.reduction)
    return verdict


def _fuzz(arguments: argparse.Namespace, text: str) -> FuzzReport:
    display(report := fuzz.fuzz_as_asked(arguments, {CELL: text}))
    return report


def _verify(family: Rules, arguments: argparse.Namespace) -> Verdict:
    if (arguments.effort, arguments.seed) == (1, 0):
        return remembered(list(family))
    from congrue.verifying import verify

    return verify(family, seed=arguments.seed, effort=arguments.effort).parts[0]
