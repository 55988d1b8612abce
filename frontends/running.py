"""Interpreting a program: `congrue.run`, and what `congrue run` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from congrue import mlir
from congrue.engine.communication.topology import topology
from congrue.engine.compilation.compiler import Compiler
from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.scalable import LARGEST_VSCALE, at_vscale, depends_on_vscale
from congrue.engine.ir.types import Type
from congrue.engine.memory import one_run
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, carrier
from congrue.engine.semantics.buffers import as_scalars
from congrue.engine.semantics.interpreter import interpret
from congrue.engine.semantics.outcomes import Datum, Outcome, Settings

FUEL = 10_000_000


@dataclass
class Run:
    """What one function did. With several devices, each result has the device as its first axis."""

    function: str
    results: list[Any] = field(default_factory=list)  # NumPy arrays, masked where poison; tuples of them for tuples
    spelled: list[str] = field(default_factory=list)  # the results as MLIR writes them
    output: str = ""  # what it printed
    failures: list[str] = field(default_factory=list)  # expectations that did not hold, and undefined behaviour
    obstacle: str = ""  # why it could not be run to its end

    @property
    def exit_code(self) -> int:
        return 1 if self.failures else 3 if self.obstacle else 0

    @property
    def passed(self) -> bool:
        return not self.exit_code


@one_run()
def run(
    text: str,
    function: str | None = None,
    arguments: Sequence[Any] = (),
    *,
    index_width: int = 64,
    vscale: int = 1,
    fuel: int = FUEL,
    file: str = "<input>",
    mlir_opt: str | None = None,
) -> list[Run]:
    """Interpret the named function, or `main`, or else each function without arguments.

    An argument is a number, an array or a Constant; every device gets the same.
    """
    module = mlir.read(text, file, mlir_opt).module.op
    with mlir.blaming_invalid_ops(text, file, mlir_opt):
        return list(run_module(module, function, arguments, index_width, fuel, vscale))


def run_module(
    module: Op,
    function: str | None = None,
    arguments: Sequence[Any] = (),
    index_width: int = 64,
    fuel: int = FUEL,
    vscale: int = 1,
) -> Iterator[Run]:
    if not 0 < vscale <= LARGEST_VSCALE:
        raise CongrueError(f"error: vscale is a whole number from 1 to {LARGEST_VSCALE}")
    module = at_vscale(module, vscale) if depends_on_vscale(module) else module
    for name, entry, table in _entries(module, function, bool(arguments)):
        parameters = [each.type for each in entry.regions[0][0].arguments]
        if len(parameters) != len(arguments):
            raise CongrueError(f"error: @{name} takes {len(parameters)} arguments, and {len(arguments)} are given")
        layout = topology(table, function=name)
        settings = Settings(
            index_width,
            devices=layout.devices,
            partitions=layout.partitions,
            fuel=fuel,
            unknown_ops=False,
            compiler=Compiler(),
        )
        with types.index_width(index_width):
            try:
                given = [
                    _argument(value, type, place) for place, (value, type) in enumerate(zip(arguments, parameters))
                ]
                (outcome,) = interpret(entry, given, table, settings)
                done = _report(name, outcome, settings)
            except CannotRun as obstacle:
                done = Run(name, obstacle=str(obstacle))
        yield done


def _functions(table: Op) -> Iterator[tuple[str, Op, Op]]:
    for op in (op for region in table.regions for block in region for op in block.ops):
        if op.name == "builtin.module":
            yield from _functions(op)
        elif op.name.endswith(".func") and op.regions and op.regions[0]:
            yield (op.get("sym_name") or "")[1:-1], op, table


def _entries(module: Op, function: str | None, has_arguments: bool) -> list[tuple[str, Op, Op]]:
    every = list(_functions(module))
    wanted = (function or "main").removeprefix("@")
    if named := [entry for entry in every if entry[0] == wanted]:
        return named
    if function:
        raise CongrueError(f"error: there is no function @{wanted}{did_you_mean(wanted, [each[0] for each in every])}")
    if has_arguments and len(every) == 1:
        return every
    closed = [entry for entry in every if not entry[1].regions[0][0].arguments]
    if has_arguments or (every and not closed):
        raise CongrueError("error: there is no @main to run: name a function with --function, and give it --arg")
    return closed


def _argument(value: Any, type: Type, place: int) -> Datum:
    if type.kind == "tuple":
        return tuple(_argument(each, member, place) for each, member in zip(value, type.members))
    type = as_scalars(type)
    if isinstance(value, Constant):
        if value.type.element is not type.element:
            raise CongrueError(f"error: argument {place} is of type {type}, not {value.type}")
        made = Array.from_constant(value)
    else:
        try:
            numbers = value if isinstance(value, int) else np.asarray(value)
            if type.is_integer and np.any(numbers != numbers // 1):
                raise ValueError
            made = Array.of(carrier(type.element), numbers)
        except ValueError, TypeError, OverflowError:
            raise CongrueError(f"error: argument {place} is no value of type {type}") from None
    if not made.rank and type.is_static:
        return made.broadcast_to(type.shape)
    fits = made.rank == type.rank and all(size in (None, found) for size, found in zip(type.shape, made.shape))
    if type.is_ranked and not fits:
        raise CongrueError(f"error: argument {place} has the shape {list(made.shape)}, which does not fit {type}")
    return made


def _at(op: Op | None) -> str:
    return f"{op.name}{' at ' + op.location if op.location else ''}: " if op else ""


def _report(name: str, outcome: Outcome, settings: Settings) -> Run:
    done = Run(name, output=outcome.output, failures=[_at(op) + message for message, op in outcome.failures])
    if outcome.causes:
        done.failures.append(f"{_at(outcome.causes[0].op)}undefined behaviour: {outcome.causes[0].cause}")
    elif outcome.results is None or not outcome.unfinished.never():
        done.obstacle = f"it is still going after {settings.fuel:,} ops (see --fuel), or its calls nest too deeply"
    else:
        done.results = [_to_numpy(each, settings.devices) for each in outcome.results]
        done.spelled = [_spell(each, settings.devices) for each in outcome.results]
    return done


def _to_numpy(value: Datum, devices: int) -> Any:
    if isinstance(value, tuple):
        return tuple(_to_numpy(each, devices) for each in value)
    if not isinstance(value, Array):
        return value
    value = value.in_lanes(devices)
    data, poison = (
        each.data if devices > 1 else each.data[0, ...] for each in (value, value.is_poison().in_lanes(devices))
    )
    if data.dtype.kind in "iu" and value.element.width in (8, 16, 32):
        data = data.astype(f"{data.dtype.kind}{value.element.width // 8}")
    return np.ma.masked_array(data, poison) if poison.any() else np.array(data)


def _spell(value: Datum, devices: int) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(_spell(each, devices) for each in value)})"
    if not isinstance(value, Array):
        return str(value)
    type = value.element.with_shape(value.shape) if value.rank else value.element
    numbers = _to_numpy(value, devices)
    data, poison = np.ma.getdata(numbers).ravel(), np.ma.getmaskarray(numbers).ravel()
    places = np.arange(data.size).reshape(numbers.shape)
    formatter: Any = {"all": lambda place: "poison" if poison[place] else str(data[place]).lower()}
    text = np.array2string(places, separator=", ", formatter=formatter, max_line_width=120)
    return f"{text} : {type}" + (f", by device (of {devices})" if devices > 1 else "")
