"""Large tensors in a compiled loop. They lie in memory, and an op that changes one does so in place.

That is a bet. Where the trace then comes to a use of the old value, it starts again, and that op works on a copy.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from congrue.engine.compilation.arena import is_word
from congrue.engine.compilation.assembly import Assembly
from congrue.engine.compilation.loops import is_large_tensor
from congrue.engine.compilation.memory import is_static
from congrue.engine.compilation.pointers import PointerTracer
from congrue.engine.compilation.variables import Origins, Tensor
from congrue.engine.dialects.linalg.loops import is_structured
from congrue.engine.dialects.memref.views import dim
from congrue.engine.dialects.tensor.mixed import kept_dimensions
from congrue.engine.dialects.tensor.slices import checked_window
from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import I64, Type
from congrue.engine.ops.interfaces import For, While
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.outcomes import Datum

# The meanings of these take a buffer for a tensor, and leave it as it is.
_READERS = ("vector.transfer_read", "vector.gather", "func.call")


def belongs_in_memory(x: Datum, type: Type) -> bool:
    return isinstance(x, Array) and is_large_tensor(type) and is_word(x.element)


class Overwritten(Exception):
    """A tensor is used after this op has changed it in place."""

    def __init__(self, op: Op) -> None:
        self.op = op


class TensorTracer(PointerTracer):
    def __init__(self, host: Machine, assembly: Assembly, origins: Origins, buffers: int, copying: set[Op]) -> None:
        super().__init__(host, assembly, origins, buffers)
        self._copying = copying
        self._writers: dict[Any, list[Op]] = defaultdict(list)  # for each storage, what has ended each version
        # A loop's body may change only what belongs to the same trip. The inputs belong to the outermost scope, 0.
        self._scope: object = 0
        self._scopes: dict[Any, object] = defaultdict(int)

    def apply(self, head: Head, *operands: Datum) -> list[Datum]:
        is_loop = isinstance(head.op.interface, For | While)
        if is_loop or is_structured(head.op.name):
            operands = tuple(map(self._stored, operands, head.operand_types))
        if not any(type(each) is Tensor for each in operands):
            return super().apply(head, *operands)
        self.require_current(*operands)
        use: Any = head.op.name, *operands
        match use:
            case "tensor.extract", x, *indices:
                return [self.load(x, indices)]
            case "tensor.dim", x, axis:
                return [dim(self, head, x, axis)]
            case "tensor.insert", value, x, *indices:
                self.store(made := self._writable(x), value, indices)
            case "tensor.extract_slice", x, *window:
                made = self._slice(head, x, head.type, window)
            case "tensor.insert_slice", part, x, *window:
                made = self._writable(x)
                target = self._slice(head, made, head.operand_types[0], window)
                for ours, theirs in zip(part.shape, target.shape):
                    self.agree(ours, theirs, "the slice's shape disagrees")
                self._assign(target, part)
            case "vector.transfer_write", value, x, *rest:
                super().apply(head, value, made := self._writable(x), *rest)
            case name, *_ if is_structured(name) and head.types:
                count = len(operands) - len(head.types)
                inits = [self._writable(each) for each in operands[count:]]
                self.require_current(*operands[:count])
                inputs = [self._copied(x) if type(x) is Array and x.rank else x for x in operands[:count]]
                return super().apply(head, *inputs, *inits)
            case name, *_:
                passes_on = is_loop or name in _READERS
                return super().apply(head, *(operands if passes_on else map(self._elements, operands)))
        return [made]

    def require_current(self, *values: Datum) -> None:
        for x in values:
            if type(x) is Tensor and x.version < len(writers := self._writers[x.storage]):
                raise Overwritten(writers[x.version])

    def _stored(self, x: Datum, type: Type) -> Datum:
        return self._copied(x) if belongs_in_memory(x, type) and self.lanes == 1 else x

    def _elements(self, x: Datum) -> Datum:
        if type(x) is not Tensor:
            return x
        self.require_current(x)
        if not is_static(x):
            raise CannotRun("the shape of a tensor is not known when the loop is compiled")
        return self.load(x)

    def _slice(self, head: Head, x: Tensor, part: Type, operands: Sequence[Array]) -> Tensor:
        offsets, sizes, steps = (
            [self.number(each) if type(each) is Array else each for each in entries]
            for entries in checked_window(self, head, x.shape, operands)
        )
        bounds = [size if type(size) is int else bound for size, bound in zip(sizes, x.bounds)]
        for size, bound in zip(sizes, bounds):
            self.undefined(size < 0, "a size is negative or does not fit")
            self.possible(Array.of(I64, size) > bound)  # by a stride of 0
        kept = kept_dimensions(head.attrs["static_sizes"], part.shape) or ()
        offset = sum((each * stride for each, stride in zip(offsets, x.strides)), x.offset)
        view: Any = x.viewed([sizes[axis] for axis in kept], [steps[axis] * x.strides[axis] for axis in kept], offset)
        return replace(view, bounds=tuple(bounds[axis] for axis in kept), is_view=True)

    def _assign(self, target: Tensor, x: Datum) -> None:
        self.require_current(x)
        if type(x) is Tensor:
            self.copy(x, target)
        else:
            self.store(replace(target, shape=x.shape), x)

    def _copied(self, x: Datum) -> Tensor:
        if type(x) is Tensor:
            made = replace(Tensor.filling(self.allocate(Array.poisoned(x.element, x.bounds))), shape=x.shape)
            self._assign(made, x)
        else:
            made = Tensor.filling(self.allocate(x))
        self._scopes[made.storage] = self._scope
        return made

    def _writable(self, x: Datum) -> Tensor:
        """The same elements, in memory that the op being run may change."""
        self.require_current(x)
        is_own = type(x) is Tensor and not x.is_view and self._scope is not None and self.lanes == 1
        if not is_own or self._scopes[x.storage] != self._scope or self.op in self._copying:
            return self._copied(x)
        self._writers[x.storage].append(self.op)
        return self._renewed(x)

    def _renewed(self, x: Tensor) -> Tensor:
        """Whatever its memory holds now, as a value of this scope."""
        self._scopes[x.storage] = self._scope
        return replace(x, version=len(self._writers[x.storage]))

    @contextmanager
    def _in_scope(self, scope: object) -> Iterator[None]:
        outer, self._scope = self._scope, scope
        try:
            yield
        finally:
            self._scope = outer

    def run_blocks(self, *arguments: Any) -> None:  # type: ignore[override]
        with self._in_scope(None):  # The order of the trace is not that of the jumps, so nothing is changed in place.
            super().run_blocks(*arguments)

    def merge(self, condition: Array, a: Datum, b: Datum) -> Datum:
        if Tensor not in (type(a), type(b)):
            return super().merge(condition, a, b)
        made = self._copied(b)
        with self.only(condition):
            self._replace(made, a)
        return made

    def _replace(self, target: Tensor, x: Datum) -> None:
        for ours, theirs in zip(target.shape, x.shape):
            self.possible(Array.of(I64, ours).ne(theirs))
        self._assign(target, x)

    def repeat(self, going: Array, step: Callable[[list[Datum]], Sequence[Datum]], carried: list[Datum]) -> list[Datum]:
        homes = {at: self._writable(x) for at, x in enumerate(carried) if type(x) is Tensor}

        def without_tensors(values: Sequence[Datum]) -> list[Datum]:
            return [None if at in homes else self._elements(x) for at, x in enumerate(values)]

        def with_tensors(values: Sequence[Datum]) -> list[Datum]:
            return [self._renewed(homes[at]) if at in homes else x for at, x in enumerate(values)]

        def trip(values: list[Datum]) -> list[Datum]:
            with self._in_scope(object()):
                again, *following = step(with_tensors(values))
                self.require_current(*following)
                rest = without_tensors(following)
                # One may lie in the home of another, so all are set aside before any is replaced.
                moved = {at: self._copied(following[at]) for at in homes if not _is_in(following[at], homes[at])}
                for at, x in moved.items():
                    self._replace(homes[at], x)
            return [again, *rest]

        return with_tensors(super().repeat(going, trip, without_tensors(carried)))


def _is_in(x: Datum, home: Tensor) -> bool:
    return type(x) is Tensor and x.storage is home.storage and not x.is_view
