"""Holding a module to the values that were found while its programs were generated."""

from congrue import mlir
from congrue.engine import semantics as sem
from congrue.engine.generation import dataflow


def assert_results(text, programs, values):
    module = mlir.read(text).module.op
    functions = module.symbols()

    def value(x):
        return sem.Array.of(x.type.element, values[x])

    for name, roots in programs.items():
        (outcome,) = sem.interpret(functions[name], [*map(value, dataflow.parameters(roots))], module)
        assert outcome.undefined.never(), (outcome.causes, dataflow.to_text({name: roots}))
        for wanted, found in zip(map(value, roots), outcome.results, strict=True):
            is_same = found.shape == wanted.shape and sem.identical(found, wanted).data.all()
            assert is_same and found.is_poison().never(), dataflow.to_text({name: roots})
