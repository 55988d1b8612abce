"""What the soak asks of jaxlib. It aborts on much that it does not support, so these run in a process of their own."""

import re
from collections.abc import Sequence

import jax
import numpy as np
from jax.extend.backend import get_backend, get_compile_options
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

import stablehlo_oracles as oracles
from congrue.engine.ir.constants import Constant, parse_constant
from congrue.engine.ir.types import parse_type
from soaking.drafts import listed
from soaking.oracles import Answer, Job

_FROM_QUANTISED = "func.func(stablehlo-legalize-quantized-op-to-qdq,stablehlo-legalize-quant-to-math)"
_FROM_CHLO = "func.func(chlo-legalize-to-stablehlo)"
_SIZE = re.compile(r'%(\w+) = "stablehlo.get_dimension_size"\((%\w+)\) <\{dimension = (\d+) : i64\}> : \((.*)\) -> .*')
_SIZE_BY_DIM = r"""%x\1_axis = "arith.constant"() <{value = \3 : index}> : () -> index
%x\1_size = "tensor.dim"(\2, %x\1_axis) : (\4, index) -> index
%x\1_cast = "arith.index_cast"(%x\1_size) : (index) -> i32
%\1 = "tensor.from_elements"(%x\1_cast) : (i32) -> tensor<i32>"""

# Made once and inherited by each fork, since it costs more than many programs do.
CONTEXT = oracles.make_ir_context()
CONTEXT.enable_multithreading(False)
with CONTEXT:
    oracles.after("", "vhlo-legalize-to-stablehlo,stablehlo-legalize-to-linalg")  # which load `quant` and `tensor`
jax.config.update("jax_enable_x64", True)


def _as_main(job: Job, name: str) -> ir.Module:
    """The verified module, with that function as its `main`."""
    module = ir.Module.parse(job.text.replace(f'sym_name = "{name}"', 'sym_name = "main"'))
    for function in list(module.body):
        if function.attributes["sym_name"].value != "main":
            function.erase()
    return module


def _refined(job: Job, name: str) -> ir.Module:
    """In plain StableHLO, with the sizes of the first row."""
    module, passes = _as_main(job, name), []
    if "?" in job.text:
        _hide_constants(module)
        types = ",".join(each.type.text for each in job.rows[0])
        passes += [f"stablehlo-refine-arguments{{types='{types}'}}"] * bool(types)
        passes += ["stablehlo-refine-shapes", "func.func(stablehlo-canonicalize-dynamism)"]
    if "!quant" in job.text:
        passes += [_FROM_QUANTISED]
    if passes or "chlo." in job.text:
        oracles.PassManager.parse(f"builtin.module({','.join([*passes, _FROM_CHLO])})").run(module.operation)
    return module


def _hide_constants(module: ir.Module) -> None:
    """The refinement folds: it fails on an op whose type it has not refined yet, and drops the sign of `sign(-0)`."""
    for op in list(module.body.operations[0].regions[0].blocks[0]):
        name, is_dynamic = op.operation.name, any("?" in str(each.type) for each in op.results)
        if name == "stablehlo.sign" or (is_dynamic and "dynamic" not in name):
            with ir.InsertionPoint(op), op.location:
                for position, operand in enumerate(op.operands):
                    op.operands[position] = stablehlo.optimization_barrier([operand])


def interpret(job: Job) -> Answer:
    modules = [_refined(job, name) for name in job.names]
    if "stablehlo.scatter" in job.text:
        for module in modules:
            _copy_scattered_operands(module)
    has_complex = "complex" in job.signature.text
    return [each for row in job.rows for m in modules for each in (_in_parts if has_complex else _evaluate)(m, row)]


def _evaluate(module: ir.Module, row: Sequence[Constant]) -> Answer:
    results = stablehlo.eval_module(module, [ir.Attribute.parse(each.text) for each in row])
    return [np.asarray(parse_constant(str(each)).array()) for each in results]


def _in_parts(module: ir.Module, row: Sequence[Constant]) -> Answer:
    """The bindings pass no complex numbers, so these go in as constants and come out as two parts."""
    function = module.body.operations[0]
    signature = parse_type(str(function.attributes["function_type"].value))
    lines = [f"%a{number} = stablehlo.constant {each.text}" for number, each in enumerate(row)]
    lines += [f"%r:{len(signature.outputs)} = call @f({listed(f'%a{n}' for n in range(len(row)))}) : {signature}"]
    results = {}
    for number, type in enumerate(signature.outputs):
        if type.element.kind != "complex":
            results[f"%r#{number}"] = type
            continue
        for part in ("real", "imag"):
            results[f"%{part}{number}"] = real = type.with_element(type.element.members[0])
            lines.append(f"%{part}{number} = stablehlo.{part} %r#{number} : ({type}) -> {real}")
    types = listed(results.values())
    main = "\n".join([f"func.func @main() -> ({types}) {{", *lines, f"return {listed(results)} : {types}\n}}"])
    parts = iter(_evaluate(ir.Module.parse(str(function).replace("@main", "@f") + main), []))
    return [
        np.stack([next(parts), next(parts)], -1).astype("f8").view("c16")[..., 0]
        if type.element.kind == "complex"
        else next(parts)
        for type in signature.outputs
    ]


def _copy_scattered_operands(module: ir.Module) -> None:
    """The interpreter scatters in place, which the operand's other users would see."""
    for op in list(module.body.operations[0].regions[0].blocks[0]):
        if op.operation.name == "stablehlo.scatter":
            with ir.InsertionPoint(op), op.location:
                op.operands[0] = stablehlo.reverse(op.operands[0], ir.DenseI64ArrayAttr.get([]))


def compile_and_run(job: Job) -> Answer:
    backend, options = get_backend("cpu"), get_compile_options(1, 1)
    options.env_option_overrides = [
        ("xla_allow_excess_precision", False),
        ("xla_backend_optimization_level", 0),
        ("xla_disable_hlo_passes", "constant_folding"),  # which is slower than compiled code
    ]
    programs = [
        backend.compile_and_load(str(_refined(job, name)), backend.devices()[:1], options) for name in job.names
    ]
    return [
        np.asarray(each) for row in job.rows for program in programs for each in program.execute(oracles.on_device(row))
    ]


def lower_to_linalg(text: str) -> str:
    """Half of the programs get named ops such as `linalg.map`, and the others `linalg.generic`."""
    named = str(len(text) % 2 == 0).lower()
    text = _SIZE.sub(_SIZE_BY_DIM, text)  # the pass leaves this op alone
    module = oracles.after(text, f"stablehlo-legalize-to-linalg{{enable-primitive-ops={named}}}")
    lowered = module.body.operations[0].get_asm(print_generic_op_form=True, use_local_scope=True)
    if left := re.search(r"\b(stablehlo|chlo)\.\w+", lowered):
        raise NotImplementedError(f"{left[0]} is not lowered to linalg")
    return lowered
