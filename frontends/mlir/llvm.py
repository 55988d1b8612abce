"""What MLIR 22's lowerings print in the `llvm` dialect, and the default converter no longer reads."""

from congrue.mlir import edits
from congrue.mlir.edits import Edit

_INDEX_CONSTANT = (
    r'((?:llvm\.mlir\.constant\(|"llvm\.mlir\.constant"\(\) <\{value =)[^\n:]*: (?:vector<[^<>\n]*x)?)'
    r"index(>?(?:\)|\}>)\s*:[^\n/]*?)(i\d+)\b"
)
_MASKED = r"(llvm\.intr\.masked\.(?:load|store|gather|scatter)) (%[^{\n]*?) \{alignment = (\d+) : i32\}"


def as_newer(text: str) -> list[Edit]:
    """A constant has the type of its result, and the alignment of a masked access follows its operands."""
    changes = edits.replacing(_INDEX_CONSTANT, lambda found: found.expand(r"\1\3\2\3"), text, "llvm.mlir.constant")
    return changes + edits.replacing(_MASKED, lambda found: found.expand(r"\1(\2), alignment(\3)"), text, ".masked.")
