"""Short ways to write a program and to look at what became of it."""

import re

import congrue


def function(arguments, results, *lines):
    """A function of these lines; the last names what it returns."""
    *body, returned = lines
    return "\n".join([f"func.func @f({arguments}) -> ({results}) {{", *body, f"return {returned} : {results}", "}"])


def rewritten(text, rules="", **options):
    """Optimised by these rules alone, which are trusted."""
    return congrue.optimize(text, rules=rules, default_rules=False, trust_rules=True, **options)


def ops_in(result):
    """The names of the ops in the output, in order, without the dialect, constants and structure."""
    names = re.findall(r"^\s*(?:%\S+(?:, %\S+)* = )?\"?\w+\.([\w.]+)", str(result), re.M)
    return [name for name in names if name not in ("func", "constant", "yield", "return", "module")]


def scalars(*lines, results="i32"):
    return function("%a: i32, %b: i32, %c: i32", results, *(f"{line} : i32" for line in lines[:-1]), lines[-1])
