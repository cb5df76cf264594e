"""Named numbers and arrays in one block of memory, the same to Python and to compiled code.

A subclass declares its fields by annotation. Compiled code reaches an instance through its address, so
one call can step thousands of streams, and the block's bytes are the instance's whole state.

The block is 64-bit words: one for each number, then (start, rows, columns) for each array, then the
arrays' contents.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import imputils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, register_model
from numba.np.arrayobj import populate_array

Vector = np.ndarray[tuple[int], np.dtype[np.float64]]
Matrix = np.ndarray[tuple[int, int], np.dtype[np.float64]]
Counts = np.ndarray[tuple[int], np.dtype[np.int64]]
Mask = np.ndarray[tuple[int, ...], np.dtype[np.bool_]]

_NUMBA_TYPES = {
    int: types.int64,
    float: types.float64,
    Vector: types.float64[::1],
    Matrix: types.float64[:, ::1],
    Counts: types.int64[::1],
}
_CODES = {int: "i", float: "f", Vector: "V", Matrix: "M", Counts: "C"}
_FIELDS: dict[str, dict[str, tuple[int, Any]]] = {}  # class name → field name → (word, Numba type)
_WORD = ir.IntType(64)


class Packed:
    _header_words: ClassVar[int]
    schema: ClassVar[str]  # each field as name:type, which with a block tells all that it holds

    def __init_subclass__(cls) -> None:
        fields = _FIELDS[cls.__name__] = {}
        word = 0
        for name, annotation in cls.__annotations__.items():
            fields[name] = (word, _NUMBA_TYPES[annotation])
            if annotation in (int, float):
                setattr(cls, name, _number(word, annotation))
                word += 1
            else:
                view = _array(word, annotation)
                view.__set_name__(cls, name)
                setattr(cls, name, view)
                word += 3
        cls._header_words = word
        cls.schema = " ".join(f"{name}:{_CODES[kind]}" for name, kind in cls.__annotations__.items())

    def __init__(self, block: Vector) -> None:
        self.block = block
        self.address: int = block.__array_interface__["data"][0]
        self._floats = block.data
        self._integers = block.data.cast("B").cast("q")

    @classmethod
    def zeros(cls, length: int = 0, /, **shapes: int | tuple[int, ...]) -> Self:
        """An array whose shape is not given has this `length`."""
        header, size = [0] * cls._header_words, cls._header_words
        for name, (word, kind) in _FIELDS[cls.__name__].items():
            if isinstance(kind, types.Array):
                shape = shapes.get(name, length)
                rows, columns = (*shape, 1)[:2] if isinstance(shape, tuple) else (shape, 1)
                header[word : word + 3] = size, rows, columns
                size += rows * columns
        block = np.zeros(size)
        block.view(np.int64)[: len(header)] = header
        return cls(block)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """From arrays and numbers by name. Unknown names are passed over, and absent numbers are 0."""
        fields = _FIELDS[cls.__name__]
        packed = cls.zeros(
            **{name: np.shape(values[name]) for name in fields if np.ndim(values.get(name, 0))}
        )
        for name in fields.keys() & values.keys():
            if np.ndim(values[name]):
                getattr(packed, name)[...] = values[name]
            else:
                setattr(packed, name, values[name])
        return packed

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS[type(self).__name__]}

    @classmethod
    def load(cls, schema: str, data: memoryview) -> Self:
        """From the block of a class that had this `schema`, whatever the order of its fields."""
        if schema == cls.schema:
            return cls(np.frombuffer(data, np.float64).copy())
        return cls.of(**unpack(schema, data))

    def drop_views(self) -> None:
        """Python's views of the arrays are made on first use, and together outweigh a small model."""
        self.__dict__ = {name: self.__dict__[name] for name in ("block", "address", "_floats", "_integers")}

    def copy(self) -> Self:
        return type(self)(self.block.copy())


def _number(word: int, annotation: type) -> property:
    words = "_floats" if annotation is float else "_integers"

    def write(packed: Packed, value: float) -> None:
        packed.__dict__[words][word] = value

    return property(lambda packed: packed.__dict__[words][word], write)


def _array(word: int, annotation: Any) -> cached_property[Any]:
    def view(packed: Packed) -> Any:
        return _view(packed.block, _CODES[annotation], *packed._integers[word : word + 3])

    return cached_property(view)


def _view(block: Vector, code: str, start: int, rows: int, columns: int) -> Any:
    words = block[start : start + rows * columns]
    if code == "M":
        return words.reshape(rows, columns)
    return words.view(np.int64) if code == "C" else words


def unpack(schema: str, data: memoryview) -> dict[str, Any]:
    """A stored block's fields by name."""
    block = np.frombuffer(data, np.float64).copy()
    integers, word, values = block.view(np.int64), 0, dict[str, Any]()
    for name, code in (field.split(":") for field in schema.split()):
        if code.islower():
            values[name], word = (integers if code == "i" else block)[word].item(), word + 1
        else:
            values[name], word = _view(block, code, *integers[word : word + 3].tolist()), word + 3
    return values


def pointer_to[P: Packed](cls: type[P]) -> Callable[[int], P]:
    """A compiled function that gives the instance at an address. Python must keep the instance alive."""
    pointer = _Pointer(cls.__name__)

    def at(_context: Any, _address: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(pointer))

        return pointer(types.int64), generate

    return cast(Callable[[int], P], intrinsic(at))


class _Pointer(types.Type):  # type: ignore[misc]
    pass


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _Pointer

    def generic_resolve(self, pointer: _Pointer, name: str) -> Any:
        return _FIELDS[pointer.name][name][1]


def _word_at(builder: Any, block: Any, index: Any, element: Any = _WORD) -> Any:
    index = _WORD(index) if isinstance(index, int) else index
    return builder.gep(builder.bitcast(block, element.as_pointer()), [index])


def _read_field(context: Any, builder: Any, pointer: _Pointer, block: Any, name: str) -> Any:
    word, kind = _FIELDS[pointer.name][name]
    if not isinstance(kind, types.Array):
        return builder.load(_word_at(builder, block, word, context.get_value_type(kind)))
    start, *shape = place = [builder.load(_word_at(builder, block, word + i)) for i in range(1 + kind.ndim)]
    for load in place:  # an array never moves within its block, so loops need not ask again
        load.set_metadata("invariant.load", builder.module.add_metadata([]))
    array = context.make_array(kind)(context, builder)
    populate_array(
        array,
        data=_word_at(builder, block, start, context.get_value_type(kind.dtype)),
        shape=shape,
        strides=[builder.mul(length, _WORD(8)) for length in shape[1:]] + [_WORD(8)],
        itemsize=_WORD(8),
        meminfo=None,
    )
    return array._getvalue()


def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    pointer, given = signature.args
    word, kind = _FIELDS[pointer.name][name]
    value = context.cast(builder, arguments[1], given, kind)
    builder.store(value, _word_at(builder, arguments[0], word, context.get_value_type(kind)))


register_model(_Pointer)(models.OpaqueModel)
infer_getattr(_Attributes)
imputils.lower_getattr_generic(_Pointer)(_read_field)
imputils.lower_setattr_generic(_Pointer)(_write_field)
