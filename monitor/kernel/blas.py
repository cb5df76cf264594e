"""SciPy's BLAS for compiled code, kept to one thread."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from threadpoolctl import ThreadpoolController

from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Matrix, Vector

PLAIN, TRANSPOSED, LOWER = ord("N"), ord("T"), ord("L")
PANEL = 64  # rows of a triangular matrix that are multiplied as one rectangle


def _routine(name: str) -> Callable[[tuple[Any, ...]], None]:
    """Takes its arguments as a tuple, and passes each by address, as Fortran wants."""
    symbol = f"monitor_{name}"  # cached code holds the name, since the address differs in each process
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", name))

    def call(_context: Any, kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            addresses = []
            for kind, value in zip(kinds, cgutils.unpack_tuple(builder, arguments[0]), strict=True):
                if isinstance(kind, types.Array):
                    addresses.append(context.make_array(kind)(context, builder, value).data)
                else:
                    narrow = (
                        builder.trunc(value, ir.IntType(32)) if isinstance(kind, types.Integer) else value
                    )
                    addresses.append(cgutils.alloca_once_value(builder, narrow))
            shape = ir.FunctionType(ir.VoidType(), [address.type for address in addresses])
            builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), addresses)

        return types.void(kinds), generate

    routine: Callable[[tuple[Any, ...]], None] = intrinsic(call)
    return routine


_dgemv, _dgemm, _dsyrk = _routine("dgemv"), _routine("dgemm"), _routine("dsyrk")


@compiled
def multiply(target: Vector, weights: Vector, matrix: Matrix) -> None:
    """target = weights @ matrix"""
    if len(weights):
        _dgemv((PLAIN, len(target), len(weights), 1.0, matrix, len(target), weights, 1, 0.0, target, 1))


@compiled
def multiply_upper(target: Vector, weights: Vector, upper: Matrix) -> None:
    """The same for an upper triangular matrix."""
    size = len(target)
    for row in range(0, size, PANEL):
        panel, kept = min(PANEL, size - row), 1.0 if row else 0.0
        _dgemv(
            (PLAIN, size - row, panel, 1.0, upper[row, row:], size, weights[row:], 1, kept, target[row:], 1)
        )


@compiled
def add_scatter(upper: Matrix, keep: float, rows: Matrix) -> None:
    """upper = keep · upper + rows′ rows, in the upper triangle. `rows` may be wider."""
    _dsyrk((LOWER, PLAIN, len(upper), len(rows), 1.0, rows, rows.shape[1], keep, upper, len(upper)))


@compiled
def add_products(target: Matrix, left: Matrix, right: Matrix) -> None:
    """target += left′ right"""
    rows, columns = target.shape
    _dgemm(
        (PLAIN, TRANSPOSED, columns, rows, len(left), 1.0, right, columns, left, rows, 1.0, target, columns)
    )


_LIBRARIES = ThreadpoolController().select(user_api="blas").lib_controllers


class OneThread:
    """More threads only slow such small matrices down, and could change the last bits of a result."""

    __slots__ = ("_before",)

    def __enter__(self) -> None:
        self._before = [(each, threads) for each in _LIBRARIES if (threads := each.get_num_threads()) != 1]
        for library, _ in self._before:
            library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        for library, threads in self._before:
            library.set_num_threads(threads)
