"""From a failing program to a file for a bug report."""

from dataclasses import replace

from congrue.fuzzing.reports import Find
from congrue.fuzzing.search import Search


def as_it_is(find: Find) -> Find:
    return replace(find, text=f"// RUN: {find.command} %s\n{find.text}\n")


def reduced(find: Find, search: Search) -> Find:
    return as_it_is(find)
