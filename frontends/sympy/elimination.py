"""Inverses and determinants, for which StableHLO has no op: each is a named `stablehlo.composite` around a loop."""

import sympy

NAMES = {"congrue.inverse": sympy.Inverse, "congrue.determinant": sympy.Determinant}


def decomposition(symbol: str, size: int, element: str, gives_inverse: bool) -> str:
    """Gauss-Jordan elimination with partial pivoting, on the matrix with an identity beside it."""
    n, wide = size, 2 * size
    number, index, truth = f"tensor<{element}>", "tensor<i32>", "tensor<i1>"
    matrix, both = f"tensor<{n}x{n}x{element}>", f"tensor<{n}x{wide}x{element}>"
    row, column = f"tensor<1x{wide}x{element}>", f"tensor<{n}x1x{element}>"
    places, marks = f"tensor<{n}x1xi32>", f"tensor<{n}x1xi1>"
    result, type = ("%inverse", matrix) if gives_inverse else ("%done#2", number)
    return f"""
func.func private @{symbol}(%a: {matrix}) -> {type} {{
  %first = stablehlo.constant dense<0> : {index}
  %step = stablehlo.constant dense<1> : {index}
  %size = stablehlo.constant dense<{n}> : {index}
  %zero = stablehlo.constant dense<0.0> : {number}
  %one = stablehlo.constant dense<1.0> : {number}
  %never = stablehlo.constant dense<-1.0> : {column}
  %last = stablehlo.constant dense<{n - 1}> : {places}
  %i = stablehlo.iota dim = 0 : tensor<{n}x{n}xi32>
  %j = stablehlo.iota dim = 1 : tensor<{n}x{n}xi32>
  %diagonal = stablehlo.compare EQ, %i, %j : (tensor<{n}x{n}xi32>, tensor<{n}x{n}xi32>) -> tensor<{n}x{n}xi1>
  %identity = stablehlo.convert %diagonal : (tensor<{n}x{n}xi1>) -> {matrix}
  %start = stablehlo.concatenate %a, %identity, dim = 1 : ({matrix}, {matrix}) -> {both}
  %done:3 = stablehlo.while(%k = %first, %m = %start, %product = %one) : {index}, {both}, {number}
  cond {{
    %more = stablehlo.compare LT, %k, %size : ({index}, {index}) -> {truth}
    stablehlo.return %more : {truth}
  }} do {{
    %entries = stablehlo.dynamic_slice %m, %first, %k, sizes = [{n}, 1] : ({both}, {index}, {index}) -> {column}
    %rows = stablehlo.iota dim = 0 : {places}
    %ks = stablehlo.broadcast_in_dim %k, dims = [] : ({index}) -> {places}
    %below = stablehlo.compare GE, %rows, %ks : ({places}, {places}) -> {marks}
    %magnitudes = stablehlo.abs %entries : {column}
    %scores = stablehlo.select %below, %magnitudes, %never : {marks}, {column}
    %best = stablehlo.reduce(%scores init: %zero) applies stablehlo.maximum across dimensions = [0, 1]
      : ({column}, {number}) -> {number}
    %bests = stablehlo.broadcast_in_dim %best, dims = [] : ({number}) -> {column}
    %is_best = stablehlo.compare EQ, %scores, %bests : ({column}, {column}) -> {marks}
    %candidates = stablehlo.select %is_best, %rows, %last : {marks}, {places}
    %p = stablehlo.reduce(%candidates init: %size) applies stablehlo.minimum across dimensions = [0, 1]
      : ({places}, {index}) -> {index}
    %old = stablehlo.dynamic_slice %m, %k, %first, sizes = [1, {wide}] : ({both}, {index}, {index}) -> {row}
    %new = stablehlo.dynamic_slice %m, %p, %first, sizes = [1, {wide}] : ({both}, {index}, {index}) -> {row}
    %cell = stablehlo.dynamic_slice %m, %p, %k, sizes = [1, 1] : ({both}, {index}, {index}) -> tensor<1x1x{element}>
    %pivot = stablehlo.reshape %cell : (tensor<1x1x{element}>) -> {number}
    %pivots = stablehlo.broadcast_in_dim %pivot, dims = [] : ({number}) -> {row}
    %unit = stablehlo.divide %new, %pivots : {row}
    %swapped = stablehlo.dynamic_update_slice %m, %old, %p, %first : ({both}, {row}, {index}, {index}) -> {both}
    %factors = stablehlo.dynamic_slice %swapped, %first, %k, sizes = [{n}, 1] : ({both}, {index}, {index}) -> {column}
    %multiples = stablehlo.dot_general %factors, %unit, contracting_dims = [1] x [0], precision = [HIGHEST, HIGHEST]
      : ({column}, {row}) -> {both}
    %cleared = stablehlo.subtract %swapped, %multiples : {both}
    %next = stablehlo.dynamic_update_slice %cleared, %unit, %k, %first : ({both}, {row}, {index}, {index}) -> {both}
    %stays = stablehlo.compare EQ, %p, %k : ({index}, {index}) -> {truth}
    %negated = stablehlo.negate %pivot : {number}
    %signed = stablehlo.select %stays, %pivot, %negated : {truth}, {number}
    %grown = stablehlo.multiply %product, %signed : {number}
    %singular = stablehlo.compare EQ, %product, %zero : ({number}, {number}) -> {truth}
    %kept = stablehlo.select %singular, %zero, %grown : {truth}, {number}
    %following = stablehlo.add %k, %step : {index}
    stablehlo.return %following, %next, %kept : {index}, {both}, {number}
  }}
  %inverse = stablehlo.slice %done#1 [0:{n}, {n}:{wide}] : ({both}) -> {matrix}
  return {result} : {type}
}}
"""
