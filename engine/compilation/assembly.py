"""One LLVM function, from its text to machine code.

The function runs one lane. It takes that lane's frame of 64-bit words, a table of what all lanes share, and memory.
"""

import ctypes
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from congrue.engine.memory import cached_for_run
from congrue.engine.semantics import CannotRun

_MOST_INSTRUCTIONS = 40_000  # more come from large vectors or tensors, which NumPy is good at
# It holds the interpreter's lock, and an exception that a callback leaves behind is raised when it returns.
_SIGNATURE = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4)
_CALL_PYTHON = ctypes.cast(ctypes.pythonapi.PyObject_CallNoArgs, ctypes.c_void_p).value

CURRENT: ContextVar[Assembly] = ContextVar("assembly")


class Assembly:
    def __init__(self) -> None:
        self.count = 0  # instructions so far; those that call Python count for as many as would take as long
        self.words = 0  # of the frame
        self.shared: list[Any] = []
        self._names = 0
        self._entry: list[str] = []
        self._body: list[str] = []
        self._declared: dict[str, None] = {}
        self._loaded: dict[int, str] = {}

    def emit(self, instruction: str, at_entry: bool = False) -> str:
        name = f"%v{self.label()}"
        (self._entry.append if at_entry else self.do)(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.count += 1
        self._body.append(instruction)
        if len(self._body) > _MOST_INSTRUCTIONS:
            raise CannotRun("the loop is too long to compile")

    def call(self, name: str, result: str, *operands: tuple[str, str]) -> str:
        """An intrinsic, or a function of the C library."""
        self._declared[f"declare {result} @{name}({', '.join(type for type, _ in operands)})"] = None
        call = f"call {result} @{name}({', '.join(map(' '.join, operands))})"
        return (self.do(call) or "") if result == "void" else self.emit(call)  # type: ignore[func-returns-value]

    def label(self) -> str:
        self._names += 1
        return f"b{self._names}"

    def begin(self, label: str) -> None:
        self._body.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def leave_if(self, condition: str, label: str) -> None:
        following = self.label()
        self.do(f"br i1 {condition}, label %{label}, label %{following}")
        self.begin(following)

    def slot(self, type: str, initial: str = "zeroinitializer") -> str:
        """A local variable."""
        pointer = self.emit(f"alloca {type}", at_entry=True)
        self._entry.append(f"store {type} {initial}, ptr {pointer}")
        return pointer

    def word(self) -> str:
        """The next word of the frame."""
        self.words += 1
        return self.emit(f"getelementptr i64, ptr %frame, i64 {self.words - 1}", at_entry=True)

    def pointer_to(self, thing: Any) -> str:
        """To an array's data, or to any other object. No address stands in the text, so that equal loops share code."""
        if id(thing) not in self._loaded:
            place = self.emit(f"getelementptr ptr, ptr %shared, i64 {len(self.shared)}", at_entry=True)
            self._loaded[id(thing)] = self.emit(f"load ptr, ptr {place}", at_entry=True)
            self.shared.append(thing)
        return self._loaded[id(thing)]

    def call_python(self, function: Callable[[], None]) -> None:
        """None is immortal, so its reference need not be given back."""
        answer = self.emit(f"call ptr {self.pointer_to(_CALL_PYTHON)}(ptr {self.pointer_to(function)})")
        self.leave_if(self.emit(f"icmp eq ptr {answer}, null"), "raised")

    def finish(self) -> tuple[Callable[..., int], np.ndarray]:
        """The machine code, and its shared table."""
        start = "define i64 @loop(ptr noalias %frame, ptr noalias %shared, ptr noalias %table, ptr noalias %arena) {"
        text = "\n".join([*self._declared, start, *self._entry, *self._body, "raised:", "ret i64 0", "}"])
        addresses = (
            each.ctypes.data if isinstance(each, np.ndarray) else each if isinstance(each, int) else id(each)
            for each in self.shared
        )
        return _machine_code(text), np.fromiter(addresses, np.uint64)


@cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@cached_for_run(1 << 12)
def _machine_code(text: str) -> Callable[..., int]:
    llvm = _llvm()
    target = llvm.Target.from_default_triple().create_target_machine(opt=1, jit=True)
    try:
        module = llvm.parse_assembly(text)
        module.verify()  # LLVM's passes may crash on what its parser lets through
    except RuntimeError as error:
        raise CannotRun(f"LLVM rejects the loop: {error}") from error
    passes = llvm.create_new_module_pass_manager()
    for name in ("sroa", "sccp", "instruction_combine", "simplify_cfg", "aggressive_dce"):
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=1)))
    engine = llvm.create_mcjit_compiler(module, target)
    engine.finalize_object()
    function: Any = _SIGNATURE(engine.get_function_address("loop"))
    function.engine = engine  # which owns the code
    return function
