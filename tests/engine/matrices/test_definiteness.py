"""Symmetry, on what JAX lowers."""

import numpy as np
import pytest

from congrue.engine.heads import Decoder
from congrue.engine.ir.parser import parse
from congrue.engine.matrices.definiteness import is_symmetric, looks_definite
from congrue.engine.matrices.editing import Editor
from support.matrices import jax, lowered

jnp = jax.numpy


def mean(x):
    return (x + x.T) / 2


# Each with whether it is symmetric, and whether it looks definite.
CASES = {
    "gram": (lambda x, y, v: x.T @ x + jnp.eye(4), True, True),
    "weighted": (lambda x, y, v: (x * v) @ x.T * v[0], True, True),
    "congruence": (lambda x, y, v: y @ (x.T @ x) @ y.T, True, True),
    "kernel": (lambda x, y, v: jnp.exp(-((x[:, None] - x) ** 2).sum(-1)) + jnp.eye(4) * v, True, True),
    "difference": (lambda x, y, v: x.T @ x - y.T @ y, True, False),
    "mean": (lambda x, y, v: x @ mean(y) @ x.T, True, False),
    "two outer products": (lambda x, y, v: v[:, None] * jnp.sin(v) + jnp.sin(v)[:, None] * v, True, False),
    "square": (lambda x, y, v: x @ x, False, None),
    "other middle": (lambda x, y, v: x @ y @ x.T, False, None),
    "antisymmetric": (lambda x, y, v: x - x.T, False, None),
    "odd function": (lambda x, y, v: jnp.sin(v[:, None] - v), False, None),
    "scaled rows": (lambda x, y, v: x.T @ x * v, False, None),
    "product of two": (lambda x, y, v: mean(x) @ mean(y), False, None),
}


@pytest.fixture(scope="module")
def terms():
    def everything(*arguments):
        return [function(*arguments) for function, _, _ in CASES.values()]

    module = parse(lowered(everything, np.eye(4), np.eye(4), np.ones(4)), "cases").op
    main = module.symbols()["main"]
    return dict(zip(CASES, map(Editor(main, Decoder(module)).term, main.members()[-1].operands), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_symmetry_and_definiteness(terms, name):
    _, symmetric, definite = CASES[name]
    assert is_symmetric(terms[name]) == symmetric
    assert not symmetric or looks_definite(terms[name]) == definite
