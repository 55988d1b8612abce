"""Keeping the user's locations and no others.

A converter gives each op without a location its line in the converter's input, a temporary file.
"""

import re

from congrue.engine.ir.scanner import Scanner
from congrue.mlir import edits
from congrue.mlir.converter import INPUT_NAME

_INVENTED = rf'loc\("[^"\n]*{re.escape(INPUT_NAME)}[^"\n]*":\d+:\d+\)'
_LOCATION = r"loc(?<![\w.%@#$]loc)\s*\("


def has_locations(text: str) -> bool:
    return edits.occurs(_LOCATION, text)


def without_invented(text: str) -> str:
    """A converter's output without the locations that it made up."""
    if INPUT_NAME not in text:
        return text
    definition = re.compile(rf"^(#loc\d*) = {_INVENTED}\n", re.M)
    invented = set(definition.findall(text))
    use = rf" loc\((#loc\d*)\)| {_INVENTED}"
    text = re.sub(
        use, lambda found: "" if found[1] is None or found[1] in invented else found[0], definition.sub("", text)
    )
    return re.sub(r"#loc\d*\b", lambda found: "unknown" if found[0] in invented else found[0], text)


def blanked(text: str) -> str:
    """The text with spaces for the locations of its ops, so that diagnostics point at the ops themselves."""
    scanner, changes = Scanner(text, ""), []
    for found in edits.find(rf"(=\s*)?{_LOCATION}", text):
        if found[1] is None and found.start() >= scanner.position:
            scanner.position = found.start()
            scanner.location()
            changes.append((found.start(), scanner.position, re.sub(".", " ", text[found.start() : scanner.position])))
    return edits.Edited(text, changes).text
