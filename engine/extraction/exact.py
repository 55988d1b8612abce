"""Extraction as an integer program, solved by HiGHS under a time limit. It can only improve on the greedy picks."""

import time

from congrue.engine.extraction.choices import Choices
from congrue.engine.extraction.greedy import move


def extract_exactly(choices: Choices, deadline: float) -> bool:
    """Whether the picks are now proved to be the cheapest, to within the solver's tolerance."""
    import highspy

    solver = highspy.Highs()
    solver.silent()
    components = choices.components(set(range(len(choices.nodes))))
    numbers = [number for members in components for number in members]
    options = {number: choices.options_of(number) for number in numbers}
    unit = max(1, sum(choices.costs[number] for number in choices.used()) // 10**9)
    taken = {n: [solver.addBinary(obj=min(option.cost // unit, 2 * 10**9)) for option in options[n]] for n in numbers}
    is_used = {number: solver.qsum(variables) for number, variables in taken.items()}
    for root in set(choices.roots):
        solver.addConstr(is_used[root] >= 1)
    for members in components:
        if time.monotonic() > deadline:
            return False
        # In a cycle, a class must stand higher than the operands of its pick.
        height = {number: solver.addVariable(0, len(members)) for number in members} if len(members) > 1 else {}
        for number in members:
            solver.addConstr(is_used[number] <= 1)
            needing: dict[int, list[highspy.highs_var]] = {}
            for option, variable in zip(options[number], taken[number]):
                for operand in set(option.operands):
                    needing.setdefault(operand, []).append(variable)
            for operand, variables in needing.items():
                needed = solver.qsum(variables)
                solver.addConstr(is_used[operand] - needed >= 0)
                if operand in height:
                    solver.addConstr(height[number] - height[operand] - (len(members) + 1) * needed >= -len(members))
    solver.setOptionValue("time_limit", max(0.0, deadline - time.monotonic()))
    solver.setOptionValue("mip_rel_gap", 0.0)
    solver.run()
    solution = solver.getSolution()
    if solution.value_valid:
        values = list(solution.col_value)
        picks = {n: option for n in choices.options for option, v in zip(options[n], taken[n]) if values[v.index] > 0.5}
        greedy = {number: choices.current(number) for number in picks}
        if move(choices, picks) >= 0:
            move(choices, greedy)
    return solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
