"""The user's `*-opt` command, taken apart into the tool, its passes and its other options."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import takewhile

from congrue.engine.errors import CongrueError
from congrue.engine.ir.nodes import MODULE
from congrue.mlir.document import SPLIT_MARKER
from congrue.pipelines import tools

Words = str | Iterable[str | os.PathLike[str]]

# These say what is printed and where, which is for Congrue to choose.
_PRINTING = re.compile(
    r"mlir-(print|elide|pretty|use-nameloc|timing|output-format|pass-statistics|disable-threading).*"
    r"|emit-bytecode.*|elide-resource.*|dump-pass-pipeline|(output-)?split-(input-file|marker)|verify-diagnostics|o"
)
_TAKES_A_WORD = ("o", "p", "pass-pipeline", "mlir-print-ir-after", "mlir-print-ir-before", tools.TREE_FLAG)
_PIPELINE_TOKEN = re.compile(r"""\s*([\w.$-]+)\s*(\(?)|\s*([,)])""")
_OPTIONS_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[{}]""")


@dataclass(frozen=True)
class Pass:
    name: str  # as on the command line
    options: str = ""
    anchors: tuple[str, ...] = ()  # the ops that it is nested under, from the top
    is_flag: bool = False  # the user gave it as a flag of its own

    def __str__(self) -> str:
        return f"{self.name}{{{self.options}}}" if self.options else self.name


def parse_pipeline(text: str) -> list[Pass]:
    """The passes of a textual pipeline, in order. It ends where its outermost bracket closes."""
    passes, anchors, position = list[Pass](), list[str](), 0
    while token := _PIPELINE_TOKEN.match(text, position):
        position = token.end()
        if token[2]:
            anchors.append(token[1])
        elif token[1]:
            end = _end_of_options(text, position)
            passes.append(Pass(token[1], " ".join(text[position + 1 : end - 1].split()), tuple(anchors)))
            position = end
        elif token[3] == ")" and not (anchors := anchors[:-1]):
            break
    return passes


def _end_of_options(text: str, start: int) -> int:
    depth = 0
    for token in _OPTIONS_TOKEN.finditer(text, start) if text.startswith("{", start) else ():
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return token.end()
    return start


@dataclass(frozen=True)
class Command:
    tool: str  # as the user named it
    arguments: tuple[str, ...] = ()  # without the input, the output and the options for printing
    marker: str = ""  # between the parts of the input, if the tool was asked to split it

    @staticmethod
    def of(words: Words | Command, file: str = "-") -> Command:
        """From a list of words, or from a string, which is split as a shell would split it but is given to none."""
        if isinstance(words, Command):
            return words
        try:
            given = shlex.split(words) if isinstance(words, str) else [os.fspath(each) for each in words]
        except ValueError as error:
            raise CongrueError(f"error: cannot read the command: {str(error).lower()}") from None
        tool, *rest = given or [""]
        if not tool or tool.startswith("-"):
            raise CongrueError("error: expected a command that starts with a tool, as in `mlir-opt --canonicalize`")
        kept, marker = [], ""
        for word in _joined(rest):
            name, value = _flag(word)
            if name == "split-input-file":
                marker = value or SPLIT_MARKER
            if not _PRINTING.fullmatch(name) and not _is_input(word, file):
                kept.append(word)
        return Command(tool, tuple(kept), marker)

    def __str__(self) -> str:
        return shlex.join([self.tool, *self.arguments])

    @property
    def name(self) -> str:
        """Of the tool, which may stand behind a launcher, as in `python my_opt.py`."""
        return os.path.basename([self.tool, *takewhile(lambda word: not word.startswith("-"), self.arguments)][-1])

    @cached_property
    def path(self) -> str:
        if found := shutil.which(os.path.expanduser(self.tool)):
            return os.path.abspath(found)
        raise CongrueError(f"error: the tool '{self.tool}' is missing or not executable")

    def run(self, text: str, flags: Sequence[str], time_limit: float, **how: bool) -> tools.Outcome:
        return tools.run([self.path, *self.arguments, *flags], text, time_limit, **how)

    @property
    def passes(self) -> list[Pass]:
        """As the user spelled them, among flags that may be no passes at all."""
        found: list[Pass] = []
        for name, value in map(_flag, self.arguments):
            found += parse_pipeline(value) if name in ("p", "pass-pipeline") else [Pass(name, value, is_flag=True)]
        return found

    def with_passes(self, passes: Sequence[Pass]) -> Command:
        """The same tool and options, with these passes in place of its own."""
        known = _pass_flags(self.path, self.arguments) | {"p", "pass-pipeline"}
        options = [word for word in self.arguments if _flag(word)[0] not in known]
        if all(each.is_flag for each in passes):
            flags = [f"--{each.name}{each.options and '='}{each.options}" for each in passes]
        else:
            nested = (
                "".join(f"{op}(" for op in each.anchors[1:]) + str(each) + ")" * len(each.anchors[1:])
                for each in passes
            )
            flags = [f"--pass-pipeline={(*passes[0].anchors, MODULE)[0]}({','.join(nested)})"]
        return replace(self, arguments=(*options, *flags), marker="")

    def respelled(self, passes: Sequence[Pass]) -> list[Pass]:
        """The passes that the tool lists, with the options that the user gave in place of all their defaults."""
        result, own = list(passes), self.passes
        for name in {each.name for each in passes}:
            places = [place for place, each in enumerate(passes) if each.name == name]
            spelled = [each for each in own if each.name == name]
            for place, each in zip(places, spelled) if len(places) == len(spelled) else ():
                result[place] = replace(each, anchors=passes[place].anchors)
        return result


def _is_input(word: str, file: str) -> bool:
    with suppress(OSError, ValueError):
        return word in ("-", "%s", "/dev/stdin", file) or os.path.samefile(word, file)
    return False


def _flag(word: str) -> tuple[str, str]:
    name, _, value = word.partition("=")
    return (name.lstrip("-"), value) if word.startswith("-") else ("", "")


def _joined(words: Sequence[str]) -> Iterator[str]:
    """With `-o FILE` as the one word `-o=FILE`."""
    rest = iter(words)
    for word in rest:
        yield f"{word}={next(rest, '')}" if word.startswith("-") and word.lstrip("-") in _TAKES_A_WORD else word


@lru_cache
def _pass_flags(path: str, arguments: tuple[str, ...]) -> frozenset[str]:
    """The help lists passes and named pipelines deeper than other options, and their own options deeper still."""
    listing = tools.run([path, *arguments, "--help"], "", tools.TIME_LIMIT).output
    return frozenset(re.findall(r"^ {6}--([\w.$-]+)", listing, re.M))
