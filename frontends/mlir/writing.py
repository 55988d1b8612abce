"""From documents to text, in the syntax and the spellings that each came in."""

import re
from collections.abc import Sequence

from congrue.engine.ir.printer import print_module
from congrue.mlir import hiding, locations, respelling
from congrue.mlir.batches import Batch
from congrue.mlir.converter import INPUT_NAME, Converter, ConverterError
from congrue.mlir.document import SPLIT_MARKER, Document
from congrue.mlir.weights import IN_GENERIC_FORM, Weights


def write(document: Document, generic: bool = False) -> str:
    """Raises CongrueError if the converter refuses the program. The document is left as it was."""
    return write_all([document], generic)


def write_all(documents: Sequence[Document], generic: bool = False) -> str:
    """The documents, with `// -----` between them."""
    return Writing(documents, generic).text()


class Writing:
    """Making one starts the converter, which works until `text` collects what it made."""

    def __init__(self, documents: Sequence[Document], generic: bool = False) -> None:
        self._documents = documents
        self._texts: list[str] = []
        self._weights: list[Weights] = []
        groups: dict[tuple[Converter, bool], list[int]] = {}
        for index, document in enumerate(documents):
            converter = None if generic else document.converter
            with respelling.as_it_came(document.module, document.spelling, converter):
                self._weights.append(Weights(print_module(document.module), IN_GENERIC_FORM))
            self._texts.append(respelling.after_printer(self._weights[-1].without.text, document.spelling, converter))
            if converter:
                groups.setdefault((converter, document.spelling.locations), []).append(index)
        self._batches = [
            (converter, indices, Batch(converter, [self._texts[index] for index in indices], _flags(has_locations)))
            for (converter, has_locations), indices in groups.items()
        ]

    def text(self) -> str:
        texts = list(self._texts)
        for converter, indices, batch in self._batches:
            for index, output in zip(indices, batch.outputs()):
                document = self._documents[index]
                text = output or _convert_alone(converter, texts[index], document)
                text = locations.without_invented(text) if document.spelling.locations else text
                text = respelling.after_converter(text, document.spelling)
                texts[index] = text[:-1] if text.endswith("\n\n") else text
        return f"\n{SPLIT_MARKER}\n".join(map(Weights.put_back, self._weights, texts))


def _flags(has_locations: bool) -> list[str]:
    return ["--mlir-print-debuginfo"] if has_locations else []


def _convert_alone(converter: Converter, text: str, document: Document) -> str:
    outcome = converter.start([text], _flags(document.spelling.locations)).finish()
    if outcome.succeeded and outcome.output:
        return outcome.output
    said = re.sub(rf"\S*{re.escape(INPUT_NAME)}:\d+:\d+: (?:error: )?", "", outcome.diagnostics)
    lines = [line[:500] for line in said.replace(hiding.PREFIX, "").splitlines()[:2]]
    raise ConverterError(
        f"the converter {converter.name} refused the output for {document.file}:{document.line}"
        " (--mlir-print-op-generic shows it): " + "\n".join(lines)
    )
