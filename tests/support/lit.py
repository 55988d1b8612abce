"""Running the `// RUN:` lines of a file, as LLVM's `lit` would."""

import os
import re
import shlex
import subprocess

from support import PATH, tool


def run_lines(path):
    """The file's commands, with `%s` standing for the file and `%S` for its folder."""
    text = "\n".join(re.findall(r"^\s*//\s*RUN:(.*)$", path.read_text(), re.M)).replace("\\\n", " ")
    places = {"%s": path, "%S": path.parent}
    return [re.sub("%[sS]", lambda found: shlex.quote(str(places[found[0]])), line) for line in text.splitlines()]


def run_file(path):
    """Fail unless the file has RUN lines, and every stage of each succeeds."""
    commands = run_lines(path)
    assert commands, f"{path} has no RUN line"
    for command in commands:
        for oracle in re.findall(r"\b(?:FileCheck|mlir-opt|mlir-runner|iree-opt)(?=\s|$)", command):
            tool(oracle)
        environment = {**os.environ, "PATH": PATH}
        shell = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(shell, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
