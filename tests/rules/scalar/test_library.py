"""The scalar rules at work: against the canonicaliser, and on what it leaves undone."""

import re
import subprocess
from random import Random

import pytest

import congrue
from support import tool

OPS = ["addi", "subi", "muli", "andi", "ori", "xori"] * 3 + [
    "shli",
    "shrui",
    "shrsi",
    "minsi",
    "maxui",
    "divui",
    "remsi",
]


def count(text):
    return len(re.findall(r"= (?:arith|math|index)\.(?!constant)", text))


def random_function(random, name, size):
    numbers = [0, 1, -1, 2, 3, 8, 31, 255]
    lines = [f"%c{place} = arith.constant {number} : i32" for place, number in enumerate(numbers)]
    values = ["%a", "%b", "%c"]

    def pick():
        return f"%c{random.randrange(len(numbers))}" if random.random() < 0.25 else random.choice(values[-4:])

    for place in range(size):
        if random.random() < 0.1:
            predicate = random.choice(["eq", "ne", "slt", "uge"])
            lines.append(f"%p{place} = arith.cmpi {predicate}, {pick()}, {pick()} : i32")
            lines.append(f"%{place} = arith.select %p{place}, {pick()}, {pick()} : i32")
        else:
            lines.append(f"%{place} = arith.{random.choice(OPS)} {pick()}, {pick()} : i32")
        values.append(f"%{place}")
    lines.append(f"return {', '.join([values[-1], *random.sample(values, 2)])} : i32, i32, i32")
    return f"func.func @{name}(%a: i32, %b: i32, %c: i32) -> (i32, i32, i32) {{\n" + "\n".join(lines) + "\n}\n"


def test_random_programs_end_no_longer_than_the_canonicaliser_leaves_them():
    random = Random(0)
    text = "".join(random_function(random, f"f{number}", 25) for number in range(200))
    peer = subprocess.run([tool("mlir-opt"), "-canonicalize", "-cse"], input=text, capture_output=True, text=True)
    ours, theirs = (
        list(map(count, each.split("func.func")[1:])) for each in (congrue.optimize(text).text, peer.stdout)
    )
    assert len(ours) == len(theirs) == 200
    assert [number for number in range(200) if ours[number] > theirs[number]] == []
    assert sum(ours) < sum(theirs)


def function(signature, body):
    constants = {
        f"%{value}_{type} = arith.constant {value.replace('m', '-').lstrip('k')} : {type}"
        for value, type in re.findall(r"%(k[m\d.]+)_(\w+)", body)
    }
    result = signature.rpartition("-> ")[2]
    return "\n".join([f"func.func @f{signature} {{", *sorted(constants), *body.split(";"), f"return %r : {result} }}"])


CASES = {
    "bounds decide a comparison": (
        "(%x: i32) -> i1",
        "%m = arith.remui %x, %k10_i32 : i32; %s = arith.addi %m, %k5_i32 : i32; "
        "%r = arith.cmpi slt, %s, %k15_i32 : i32",
        [],
    ),
    "two bounds are one": (
        "(%x: i8) -> i1",
        "%a = arith.cmpi sgt, %x, %k3_i8 : i8; %b = arith.cmpi slt, %x, %k5_i8 : i8; %r = arith.andi %a, %b : i1",
        ["arith.cmpi eq"],
    ),
    "a flag survives": (
        "(%x: i8) -> i8",
        "%a = arith.addi %x, %k3_i8 overflow<nsw> : i8; %r = arith.addi %a, %k4_i8 overflow<nsw> : i8",
        [r"arith.addi .* overflow<nsw>"],
    ),
    "a flag goes where the constants overflow": (
        "(%x: i8) -> i8",
        "%a = arith.addi %x, %k100_i8 overflow<nsw> : i8; %r = arith.addi %a, %k100_i8 overflow<nsw> : i8",
        [r"arith.addi \S+ \S+ : i8"],
    ),
    "a float comparison of an integer": (
        "(%x: i16) -> i1",
        "%f = arith.sitofp %x : i16 to f32; %r = arith.cmpf olt, %f, %k3.5_f32 : f32",
        ["arith.cmpi sle"],
    ),
    "double rounding stays": (
        "(%x: i64) -> f32",
        "%f = arith.sitofp %x : i64 to f64; %r = arith.truncf %f : f64 to f32",
        ["arith.sitofp", "arith.truncf"],
    ),
    "adding zero needs a permission": ("(%x: f32) -> f32", "%r = arith.addf %x, %k0.0_f32 : f32", ["arith.addf"]),
    "which a flag gives": ("(%x: f32) -> f32", "%r = arith.addf %x, %k0.0_f32 fastmath<nsz> : f32", []),
    "doubling stays a product": ("(%x: f32) -> f32", "%r = arith.mulf %x, %k2.0_f32 : f32", ["arith.mulf"]),
    "index may be narrow": (
        "(%x: i64) -> i64",
        "%i = arith.index_cast %x : i64 to index; %r = arith.index_cast %i : index to i64",
        ["arith.index_cast"] * 2,
    ),
    "a clamp decides a comparison": (
        "(%x: index) -> i1",
        "%m = arith.minsi %x, %k7_index : index; %r = arith.cmpi sle, %m, %k9_index : index",
        [],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_is_left(name):
    signature, body, expected = CASES[name]
    output = congrue.optimize(function(signature, body)).text
    left = [line for line in output.splitlines() if count(line)]
    assert len(left) == len(expected), output
    assert all(map(re.search, expected, left)), output
