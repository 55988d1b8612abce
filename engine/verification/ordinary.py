"""What sets an input apart from those that programs usually get, and the nearest input without it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.outcomes import HUGE_ANSWERS
from congrue.engine.verification.aliasing import forwards
from congrue.engine.verification.inputs import Inputs, InputSpace
from congrue.engine.verification.verdicts import Need


def plainer(space: InputSpace, inputs: Inputs) -> Iterator[tuple[Need, Inputs]]:
    """Each unusual trait of these inputs, with the inputs that lack it."""
    arrays, arrangement = inputs.arrays, inputs.arrangement
    if not all(each.is_poison().never() for each in arrays):
        yield Need.POISON, replace(inputs, arrays=[each.frozen() for each in arrays])
    gets_old_buffers = space.aliasing.is_given_buffers and arrangement.conduct
    if inputs.aliases or arrangement.addresses or gets_old_buffers:
        apart = replace(arrangement, addresses={}, conduct=0 if gets_old_buffers else arrangement.conduct)
        yield Need.ALIASING, replace(inputs, aliases={}, arrangement=apart)
    modest = [Array(each.element, space.modest(n, each.data), each.poison) for n, each in enumerate(arrays)]
    is_modest = all(new.data is old.data or np.array_equal(new.data, old.data) for new, old in zip(modest, arrays))
    if not is_modest or (space.source.asks_for_index and (inputs.salts & HUGE_ANSWERS).any()):
        yield Need.HUGE_INDEX, replace(inputs, arrays=modest, salts=inputs.salts & ~HUGE_ANSWERS)
    spacings = {number: forwards(each) for number, each in arrangement.spacings.items()}
    if any(spacings[number][:3] != each[:3] or any(each[3:]) for number, each in arrangement.spacings.items()):
        yield Need.STRIDES, replace(inputs, arrangement=replace(arrangement, spacings=spacings))
