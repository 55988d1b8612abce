"""Several texts through one converter process, since starting it takes longer than converting a small text."""

from collections.abc import Sequence

from congrue.mlir.converter import Converter, ConverterError
from congrue.mlir.document import SPLIT_MARKER


class Batch:
    def __init__(self, converter: Converter, texts: Sequence[str], flags: Sequence[str]) -> None:
        self._count = len(texts)
        pieces = [piece for text in texts for piece in (f"\n{SPLIT_MARKER}\n", text)][1:]
        self._run = converter.start(pieces, [*flags, "--split-input-file"] if len(texts) > 1 else flags)
        self.diagnostics: str | None = None  # of a single text that failed

    def outputs(self) -> list[str | None]:
        """None for a text that must be converted alone to learn what is wrong with it."""
        if self._count == 1:
            outcome = self._run.finish()
            self.diagnostics = outcome.diagnostics
            return [outcome.output if outcome.succeeded else None]
        try:
            outputs = ("\n" + self._run.finish().output).replace(f"\n{SPLIT_MARKER}", "\n\0").split("\0")
        except ConverterError:
            outputs = []
        if len(outputs) != self._count:
            return [None] * self._count
        return [output[1:] if output.strip() else None for output in outputs]
