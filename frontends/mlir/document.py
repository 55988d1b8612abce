"""A program, with what it takes to write it back as it came."""

from dataclasses import dataclass, field

from congrue.engine.ir.nodes import Attributes, Module
from congrue.mlir.converter import Converter

SPLIT_MARKER = "// -----"


@dataclass
class Spelling:
    """Where the input differs from today's spellings, which are all that the engine sees."""

    grid_dialect: str = "shard"  # or `mesh`, or `draft` for the first form of `mesh`
    grids: dict[str, tuple[str, Attributes]] = field(default_factory=dict)  # each mesh op as it came, by symbol
    bare_reduction: bool = False  # `reduction = max` in `mesh`, where older versions have `<max>`
    mhlo: bool = False
    bare_func: bool = False  # `func @f`
    quoted_gpu_op: bool = False  # `op = "and"`
    dotted_gpu_enums: bool | None = None  # `#gpu.dim<x>` or `#gpu<dim x>`; None if the input has neither
    stablehlo_checks: bool = False  # `check.*` is StableHLO's dialect and not IREE's
    in_dictionary: dict[str, set[str]] = field(default_factory=dict)  # by op, the properties that came in `{…}`
    older_syntax: set[str] = field(default_factory=set)  # ops whose custom syntax the converter has moved on from
    older_tosa: bool = False  # `{axis = 0 : i32}`, where newer versions have `axis(0)`
    older_linalg: bool = False  # `linalg.add`, or `linalg.elementwise kind=…`
    named_linalg: bool = False  # only the first of those
    locations: bool = False


@dataclass
class Document:
    module: Module
    file: str = "<input>"
    line: int = 1  # where it starts in its file
    converter: Converter | None = None  # None for generic input
    spelling: Spelling = field(default_factory=Spelling)

    @property
    def converted_with(self) -> str:
        """For `--stats`. Asking starts the converter once, for its version."""
        return self.converter.description() if self.converter else "nothing (generic form)"
