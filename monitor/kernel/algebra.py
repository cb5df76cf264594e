"""Small vector loops for compiled code, which cannot allocate."""

from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Vector


@compiled
def dot(left: Vector, right: Vector) -> float:
    """Over the length of `left`."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@compiled
def clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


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
def draw(state: int) -> tuple[int, float]:
    """A generator's next state, and a number that is uniform on [0, 1)."""
    state = (state * 1103515245 + 12345) & 0x7FFFFFFF
    return state, (state >> 8) / (1 << 23)
