"""The ops of the `tensor` dialect in plain NumPy, as an oracle that owes nothing to their meanings."""

import numpy as np

from congrue.engine.heads import Decoder

OPS = [
    f"tensor.{name}"
    for name in (
        "cast", "collapse_shape", "concat", "dim", "expand_shape", "extract", "extract_slice", "from_elements",
        "insert", "insert_slice", "pad", "reshape", "splat",
    )
]  # fmt: skip


def fits(head):
    """NumPy's own integers have at most 64 bits."""
    return all(each.width <= 64 for each in (*head.types, *head.operand_types))


def evaluate(head, operands):
    """The op's results. Raises ValueError where it is undefined."""
    result = np.asarray(_result(head, *operands))
    sizes = head.type.shape if head.type.is_ranked else result.shape
    _require(len(sizes) == result.ndim and all(size in (None, found) for size, found in zip(sizes, result.shape)))
    return [result]


def _require(condition):
    if not condition:
        raise ValueError("undefined")


def _merged(dynamic, *lists):
    """Each list, with the next operand in the place of every None. None of the numbers may be negative."""
    dynamic = iter(dynamic)
    merged = [[int(next(dynamic)) if each is None else each for each in entries] for entries in lists]
    _require(all(each >= 0 for entries in merged for each in entries))
    return merged


def _window(head, whole, dynamic):
    """The NumPy index, and the shape of the part without the dimensions of size 1 that the op drops."""
    lists = _merged(dynamic, *(head.attrs[f"static_{name}"] for name in ("offsets", "sizes", "strides")))
    index = tuple(slice(start, start + size * step, step) for start, size, step in zip(*lists))
    _require(whole[index].shape == tuple(lists[1]) and all(start < size for start, size in zip(lists[0], whole.shape)))
    part = head.type if head.op.name == "tensor.extract_slice" else head.operand_types[0]
    kept = []
    for stated, size in zip(head.attrs["static_sizes"], lists[1]):
        kept += [size] if part.shape[len(kept) : len(kept) + 1] == (stated,) else []
    return index, tuple(kept)


def _position(indices):
    return tuple(*_merged(indices, [None] * len(indices)))


def _padding(body, captured):
    *others, last = body.block.ops
    _require(all(op.name == "arith.constant" for op in others))
    if others:
        return Decoder().head(last.operands[0].op).constant.value
    return captured[body.block.arguments.index(last.operands[0]) - len(body.block.arguments)]


def _result(head, x=None, *rest):
    match head.op.name.removeprefix("tensor."):
        case "cast":
            return x
        case "dim":
            return x.shape[_position(rest)[0]]
        case "splat":
            return np.full(*_merged(rest, head.type.shape), x)
        case "from_elements":
            return np.reshape([x, *rest], head.type.shape)
        case "extract":
            return x[_position(rest)]
        case "insert":
            result = rest[0].copy()
            result[_position(rest[1:])] = x
            return result
        case "extract_slice":
            index, shape = _window(head, x, rest)
            return x[index].reshape(shape)
        case "insert_slice":
            result, (index, shape) = rest[0].copy(), _window(head, rest[0], rest[1:])
            _require(x.shape == shape)
            result[index] = x.reshape(result[index].shape)
            return result
        case "pad":
            widths = list(zip(*_merged(rest, head.attrs["static_low"], head.attrs["static_high"])))
            return np.pad(x, widths or 0, constant_values=_padding(head.attrs["body"], rest))
        case "concat":
            return np.concatenate([x, *rest], head.attrs["dim"])
        case "reshape":
            return x.reshape(_position(rest[0]))
        case "collapse_shape":
            return x.reshape([np.prod([x.shape[axis] for axis in group]) for group in head.attrs["reassociation"]])
        case "expand_shape":
            (sizes,), groups = _merged(rest, head.attrs["static_output_shape"]), head.attrs["reassociation"]
            _require(tuple(np.prod([sizes[axis] for axis in group]) for group in groups) == x.shape)
            return x.reshape(sizes)
