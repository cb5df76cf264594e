"""The vector loops that the per-record step spends its time in."""

from monitor.model.compiler import compiled
from monitor.model.packed import Matrix, Vector


@compiled
def dot(left: Vector, right: Vector) -> float:
    """Over the length of `left`."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@compiled
def fill(target: Vector, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@compiled
def copy(target: Vector, source: Vector) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@compiled
def scale(target: Vector, factor: float) -> None:
    for i in range(len(target)):
        target[i] *= factor


@compiled
def blend(target: Vector, keep: float, source: Vector, gain: float) -> None:
    """target = keep · target + gain · source"""
    for i in range(len(target)):
        target[i] = keep * target[i] + gain * source[i]


@compiled
def add_product(target: Vector, weights: Vector, matrix: Matrix, first: int, slope: int) -> None:
    """target += weights @ matrix, where row r is needed only from column first + slope · r on."""
    columns, whole = len(target), len(weights) & ~3
    for row in range(0, whole, 4):  # four rows a pass, to read and write `target` a quarter as often
        a, b, c, d = weights[row], weights[row + 1], weights[row + 2], weights[row + 3]
        for j in range(max(first + slope * row, 0), columns):
            pair = a * matrix[row, j] + b * matrix[row + 1, j]
            target[j] += pair + c * matrix[row + 2, j] + d * matrix[row + 3, j]
    for row in range(whole, len(weights)):
        a = weights[row]
        for j in range(max(first + slope * row, 0), columns):
            target[j] += a * matrix[row, j]
