"""From the user's text to documents. Generic text is parsed as it is; any other goes through a converter first."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise

from congrue.engine.errors import CongrueError, InputError, needs_extra
from congrue.engine.files import plain
from congrue.engine.ir.limits import LimitError
from congrue.engine.ir.nodes import Module
from congrue.engine.ir.parser import CustomSyntaxError, FormError, parse, parse_with_offsets
from congrue.mlir import dictionaries, guards, hiding, locations, mhlo, respelling
from congrue.mlir.batches import Batch
from congrue.mlir.converter import (
    INPUT_NAME,
    Converter,
    ConverterError,
    default_converter,
    find_converter,
    jaxlib_converter,
)
from congrue.mlir.document import SPLIT_MARKER, Document, Spelling
from congrue.mlir.edits import Edited
from congrue.mlir.origins import Offsets, annotate, converted_offsets
from congrue.mlir.weights import IN_CUSTOM_SYNTAX, Weights

MlirOpt = str | os.PathLike[str] | None

MARKER_LINE = re.compile(rf"^[ \t]*{SPLIT_MARKER}-*[ \t]*$", re.M)
_DIAGNOSTIC = re.compile(r"^(?:(.*?):(\d+):(\d+): )?(?:.*?: )??error: (.*)", re.M)
_WANTS_KEYWORD = re.compile(r"custom op '([\w.]+)' expected '(\w+)'")
_UNKNOWN_DIALECT = re.compile(r"Dialect `(\w+)' not found")


class Origins(Enum):
    """What the locations of ops and arguments are to say, in place of those in the text."""

    LINES = auto()  # the names of values, and their lines in this text
    NAMES = auto()  # the names, and the lines that the locations in the text give


def read(text: str, file: str = "<input>", mlir_opt: MlirOpt = None, origins: Origins | None = None) -> Document:
    """Raises InputError for bad text, and CongrueError if the converter cannot be run."""
    return Reading(text, file, mlir_opt, origins=origins).documents()[0]


def read_all(text: str, file: str = "<input>", mlir_opt: MlirOpt = None, split: bool = True) -> list[Document]:
    """One document for each part between `// -----` lines."""
    return Reading(text, file, mlir_opt, split).documents()


@contextmanager
def blaming_invalid_ops(text: str, file: str, mlir_opt: MlirOpt = None, split: bool = False) -> Iterator[None]:
    """Generic text skips MLIR's verifier, and the engine trusts it. If the engine fails, the verifier gets a say."""
    try:
        yield
    except Exception as error:
        in_library = isinstance(error, InputError) and error.file.startswith("rules/")
        if in_library or not isinstance(error, CongrueError):
            Reading(text, file, mlir_opt, split, verify=True).documents()
        raise


class Reading:
    """Making one starts the converter, which works until `documents` or `results` collects what it made."""

    def __init__(
        self,
        text: str,
        file: str = "<input>",
        mlir_opt: MlirOpt = None,
        split: bool = False,
        verify: bool = False,
        origins: Origins | None = None,
    ) -> None:
        guards.check_size(text, file)
        text = plain(text)
        self._chunks, line = [], 1
        for part in MARKER_LINE.split(text) if split else [text]:
            weights = Weights(part, IN_CUSTOM_SYNTAX)
            self._chunks.append(
                _Chunk(weights.without.text, file, line, respelling.detect(weights.without.text), weights, origins)
            )
            line += part.count("\n") if split else 0
        groups: dict[tuple[Converter, bool], list[_Chunk]] = {}
        for chunk in self._chunks:
            with chunk.noting_errors():
                if converter := chunk.prepare(mlir_opt, verify):
                    groups.setdefault((converter, chunk.spelling.locations), []).append(chunk)
        for chunks in groups.values():
            for before, chunk in pairwise(chunks if origins else ()):
                chunk.converted_line = before.converted_line + before.edited.text.count("\n") + 2
        self._batches = [
            (chunks, Batch(converter, [chunk.for_converter() for chunk in chunks], chunks[0].flags()))
            for (converter, _), chunks in groups.items()
        ]

    def documents(self) -> list[Document]:
        """Raises the first error in the file."""
        documents = []
        for result in self.results():
            if isinstance(result, InputError):
                raise result
            documents.append(result)
        return documents

    def results(self) -> Iterator[Document | InputError]:
        """For each part, its document or what is wrong with it."""
        while self._batches:
            chunks, batch = self._batches.pop()
            for chunk, output in zip(chunks, batch.outputs()):
                chunk.output, chunk.diagnostics = output, batch.diagnostics
        for chunk in self._chunks:
            if chunk.result is None:
                with chunk.noting_errors():
                    chunk.finish()
            assert chunk.result is not None
            yield chunk.result


@dataclass
class _Chunk:
    text: str
    file: str
    line: int
    spelling: Spelling
    weights: Weights
    origins: Origins | None = None
    converted_line: int = 1  # at which it starts in the converter's input
    converter: Converter | None = None
    edited: Edited = field(default_factory=lambda: Edited("", []))
    output: str | None = None
    diagnostics: str | None = None
    result: Document | InputError | None = None

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            before = self.weights.without.original_offset
            column = error.column and before(error.line, error.column) - before(error.line, 1) + 1
            self.result = type(error)(error.cause, self.file, error.line + self.line - 1, column)

    def flags(self) -> list[str]:
        return [
            "--mlir-print-op-generic",
            *(["--mlir-print-debuginfo"] if self.spelling.locations or self.origins else []),
        ]

    def for_converter(self) -> str:
        """A converter gives an op its line only if it has no location of its own."""
        hides = self.origins is Origins.LINES and self.spelling.locations
        return locations.blanked(self.edited.text) if hides else self.edited.text

    def prepare(self, mlir_opt: MlirOpt, verify: bool) -> Converter | None:
        """Parse the text if it is generic; otherwise get it ready for the converter that this returns."""
        self.edited = respelling.for_parser(self.text)
        try:
            text = self.edited.text
            module, offsets = parse_with_offsets(text, self.file) if self.origins else (parse(text, self.file), {})
        except CustomSyntaxError:
            pass
        except InputError as error:
            raise self.error(error.cause, error.line, error.column, type(error)) from None
        else:
            # Comments alone are in neither form, and come back as mlir-opt gives them.
            if not verify and (next(module.op.walk(), None) or '"builtin.module"' in self.text):
                self.accept(module, self.text, offsets)
                return None
        guards.check_nesting(self.text, self.file)
        self.spelling.locations = locations.has_locations(self.text)
        converter = find_converter(mlir_opt)
        if mhlo.has_ops(self.text, "mhlo") and not (converter.knows("mhlo") or converter.knows("stablehlo")):
            converter = default_converter()
        self.use(converter)
        return converter

    def use(self, converter: Converter) -> None:
        self.converter = converter
        self.edited = respelling.for_converter(self.text, self.file, converter, self.spelling)

    def convert(self) -> None:
        assert self.converter
        self.converted_line = 1
        # A location that is an attribute cannot be left out.
        for text in dict.fromkeys((self.for_converter(), self.edited.text)):
            batch = Batch(self.converter, [text], self.flags())
            self.output, self.diagnostics = batch.outputs()[0], batch.diagnostics
            if self.output is not None:
                break

    def finish(self) -> None:
        assert self.converter
        if self.output is None and (self.diagnostics is None or self.for_converter() != self.edited.text):
            self.convert()
        if self.output is None:
            self.recover()
        generic, self.output = self.output or "", None
        generic = locations.without_invented(generic) if self.spelling.locations and not self.origins else generic
        try:
            module = parse(self.weights.put_back(respelling.for_parser(generic).text))
        except LimitError as error:
            raise LimitError(error.cause) from None
        except FormError as error:
            raise FormError(error.cause, self.file) from None
        except InputError as error:
            cause = f"the converter {self.converter.name} did not print MLIR's generic form: {error.cause}"
            raise ConverterError(cause) from None
        if not generic.strip():
            raise ConverterError(f"the converter {self.converter.name} printed nothing")
        offsets = converted_offsets(module, self.edited.text, self.converted_line) if self.origins else {}
        self.accept(module, generic, offsets)

    def recover(self) -> None:
        """Try again in the ways that the converter's complaint suggests, or raise it."""
        assert self.converter
        while self.output is None and self.learn_older_syntax():
            self.convert()
        if self.output is not None:
            return
        complaint = self.complaint()
        missing = _UNKNOWN_DIALECT.search(complaint.cause)
        needs_jaxlib = missing is not None and missing[1] in ("sdy", "mhlo")
        # Hidden, a `manual_computation` is no longer isolated, and names inside it can clash with those outside.
        clashes = "redefinition" in complaint.cause or "already in use" in complaint.cause
        if (needs_jaxlib or (clashes and "sdy." in self.text)) and (jaxlib := jaxlib_converter()):
            self.use(jaxlib)
            self.convert()
            if self.output is not None:
                return
            raise self.complaint()
        if needs_jaxlib:
            advice = "it " + needs_extra("jax")
        elif any(name in complaint.cause for name in self.spelling.in_dictionary) or self.stops_at_intrinsic(complaint):
            advice = "if this is the syntax of an older MLIR, name that version's tool with --mlir-opt"
        elif missing:
            advice = f"name a converter that has `{missing[1]}` with --mlir-opt, or give the generic form"
        else:
            raise complaint
        raise InputError(f"{complaint.cause}; {advice}", self.file, complaint.line, complaint.column)

    def stops_at_intrinsic(self, complaint: InputError) -> bool:
        """The syntax of LLVM's intrinsics changes from one release to the next."""
        return "llvm.intr." in "".join(self.text.split("\n", complaint.line)[complaint.line - 1 : complaint.line])

    def learn_older_syntax(self) -> bool:
        """If the converter stopped at attributes in a dictionary, respell that op, and say so."""
        assert self.converter
        complaint = self.complaint()
        if found := dictionaries.REFUSAL.match(complaint.cause):
            keys = self.spelling.in_dictionary.setdefault(found[1], set())
            is_new = found[2] not in keys
            keys.add(found[2])
        elif found := _WANTS_KEYWORD.match(complaint.cause):
            line = self.text.split("\n", complaint.line)[complaint.line - 1]
            in_dictionary = re.search(rf"{{.*\b{found[2]}\s*=", line) is not None
            is_new = in_dictionary and found[1] not in self.spelling.older_syntax
            self.spelling.older_syntax.add(found[1])
        else:
            return False
        if not is_new:
            return False
        try:
            self.use(self.converter)
        except InputError:
            raise complaint from None
        return True

    def complaint(self) -> InputError:
        """The converter's first error, at its place in the user's text."""
        assert self.converter
        found = _DIAGNOSTIC.search(self.diagnostics or "")
        if found is None:
            said = (self.diagnostics or "").strip().partition("\n")[0][:200]
            raise ConverterError(f"the converter {self.converter.name} failed" + (said and f": {said}"))
        if INPUT_NAME not in (found[1] or "") and self.spelling.locations:
            batch = Batch(self.converter, [locations.blanked(self.edited.text)], self.flags())
            batch.outputs()
            found = _DIAGNOSTIC.search(batch.diagnostics or "") or found
        cause = found[4].replace(hiding.PREFIX, "").strip()[:1000]
        if INPUT_NAME not in (found[1] or ""):
            return InputError(cause, self.file)
        line = int(found[2])
        before = ["", *self.edited.text.split("\n", line)[:line]][-1].encode(errors="replace")[: int(found[3]) - 1]
        return self.error(cause, line, len(before.decode(errors="ignore")) + 1)  # it counts bytes

    def error(self, cause: str, line: int, column: int, kind: type[InputError] = InputError) -> InputError:
        return kind.at(cause, self.file, self.text, self.edited.original_offset(line, column))

    def accept(self, module: Module, generic: str, offsets: Offsets) -> None:
        if self.origins:
            file = self.file if self.origins is Origins.LINES else None
            annotate(module, offsets, self.edited, self.text, file, self.line)
        respelled = self.spelling.quoted_gpu_op or self.spelling.in_dictionary or self.spelling.named_linalg
        if respelled or any(name in generic for name in (hiding.PREFIX, '"mesh.', '"mhlo.')):
            try:
                respelling.modernise(module, self.spelling)
            except ValueError as error:
                first = re.search(r"m(?:esh|hlo)\.", self.text)
                raise InputError.at(str(error), self.file, self.text, first.start() if first else 0) from None
        self.result = Document(module, self.file, self.line, self.converter, self.spelling)
        self.text, self.edited, self.weights = "", Edited("", []), Weights("", IN_CUSTOM_SYNTAX)  # they are large
