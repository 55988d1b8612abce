"""Congrue: a term-rewriting engine for MLIR."""

from importlib import import_module
from typing import Any

from congrue.engine import library_package

library_package.install("congrue.rules")

# Imported on first use, so that a command loads only what it needs and the engine loads no front end.
_EXPORTS = {
    "optimize": "congrue.optimizing",
    "Result": "congrue.results",
    "CheckFailed": "congrue.results",
    "UnjudgedWarning": "congrue.results",
    "Verdict": "congrue.engine.verification.verdicts",
    "Rules": "congrue.engine.language.library",
    "helper": "congrue.engine.language.helpers",
    "check": "congrue.checking",
    "check_passes": "congrue.pipelines.checking",
    "check_log": "congrue.pipelines.checking",
    "reduce": "congrue.pipelines.reducing",
    "reduce_while": "congrue.pipelines.reducing",
    "PipelineVerdict": "congrue.pipelines.reports",
    "fuzz": "congrue.fuzzing.campaign",
    "FuzzReport": "congrue.fuzzing.reports",
    "verify": "congrue.verifying",
    "run": "congrue.running",
    "define": "congrue.defining",
    "CongrueError": "congrue.engine.errors",
    "InputError": "congrue.engine.errors",
    "load_ipython_extension": "congrue.notebook",
}
_MODULES = ("jax", "sympy", "testing")
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"congrue.{name}")
    if name not in _EXPORTS:
        raise AttributeError(f"module 'congrue' has no attribute '{name}'")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
