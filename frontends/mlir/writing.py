"""From documents to text, in the syntax and the spellings that each came in."""

import re
from collections.abc import Sequence

from congrue.engine.ir.printer import print_module
from congrue.mlir import hiding, locations, respelling
from congrue.mlir.batches import Batch
from congrue.mlir.converter import INPUT_NAME, Converter, ConverterError
from congrue.mlir.document import SPLIT_MARKER, Document


def write(document: Document, generic: bool = False) -> str:
    """Raises CongrueError if the converter refuses the program. The document is left as it was."""
    return write_all([document], generic)


def write_all(documents: Sequence[Document], generic: bool = False) -> str:
    """The documents, with `// -----` between them."""
    texts = []
    groups: dict[tuple[Converter, bool], list[int]] = {}
    for index, document in enumerate(documents):
        converter = None if generic else document.converter
        with respelling.as_it_came(document.module, document.spelling, converter):
            texts.append(respelling.after_printer(print_module(document.module), document.spelling, converter))
        if converter:
            groups.setdefault((converter, document.spelling.locations), []).append(index)
    for (converter, has_locations), indices in groups.items():
        flags = ["--mlir-print-debuginfo"] if has_locations else []
        outputs = Batch(converter, [texts[index] for index in indices], flags).outputs()
        for index, output in zip(indices, outputs):
            text = output or _convert_alone(converter, texts[index], flags, documents[index])
            text = locations.without_invented(text) if has_locations else text
            text = respelling.after_converter(text, documents[index].spelling)
            texts[index] = text[:-1] if text.endswith("\n\n") else text
    return f"\n{SPLIT_MARKER}\n".join(texts)


def _convert_alone(converter: Converter, text: str, flags: list[str], document: Document) -> str:
    outcome = converter.start([text], flags).finish()
    if outcome.succeeded and outcome.output:
        return outcome.output
    said = re.sub(rf"\S*{re.escape(INPUT_NAME)}:\d+:\d+: (?:error: )?", "", outcome.diagnostics)
    lines = [line[:500] for line in said.replace(hiding.PREFIX, "").splitlines()[:2]]
    raise ConverterError(
        f"the converter {converter.name} refused the output for {document.file}:{document.line}"
        " (--mlir-print-op-generic shows it): " + "\n".join(lines)
    )
