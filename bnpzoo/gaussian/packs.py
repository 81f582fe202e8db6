"""A number type for Numba kernels that holds one value for each of WIDTH lanes.

A kernel on packs reads as if it had one lane, and each operation is one SIMD instruction or a few.
Left to find such instructions in loops over lanes, the compiler makes code several times slower.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from .._common import Array
from .compiled import inline

WIDTH = 16
Pack = Any
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


class _PackType(types.Type):
    pass


_PACK = _PackType(f"pack{WIDTH}")
register_model(_PackType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _PACK:
        return value
    first = builder.insert_element(
        _VECTOR(None), context.cast(builder, value, kind, types.float64), _INDEX(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _lanewise(emit: Callable[..., Any], result: Any = _PACK) -> Callable[..., Any]:
    """The typing rule of a function whose arguments are packs, or numbers that all lanes share."""

    def rule(*kinds: Any) -> tuple:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return emit(builder, *(_spread(context, builder, *pair) for pair in zip(values, kinds)))

        return result(*kinds), generate

    return rule


def _call(builder: Any, name: str, value: Any, result: Any = _VECTOR) -> Any:
    kind = ir.FunctionType(result, [_VECTOR])
    function = builder.module.declare_intrinsic(f"llvm.{name}.v{WIDTH}f64", fnty=kind)
    return builder.call(function, [value])


def _unary(emit: Callable[..., Any], result: Any = _PACK) -> Any:
    return intrinsic(lambda _, a: _lanewise(emit, result)(a))


def _arithmetic(name: str, *operators: Any) -> None:
    rule = _lanewise(lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",)))
    compute = intrinsic(lambda _, a, b: rule(a, b))
    for each in operators:
        overload(each)(lambda a, b: (lambda a, b: compute(a, b)) if _PACK in (a, b) else None)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv, operator.itruediv)
pack = _unary(lambda _, a: a)
sqrt = _unary(lambda builder, a: _call(builder, "sqrt", a))
log = _unary(lambda builder, a: _call(builder, "log", a))
largest = _unary(
    lambda builder, a: _call(builder, "vector.reduce.fmax", a, ir.DoubleType()), types.float64
)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> tuple:
    """`then` in the lanes where a < b."""
    rule = _lanewise(lambda builder, a, b, *c: builder.select(builder.fcmp_ordered("<", a, b), *c))
    return rule(a, b, then, otherwise)


def _two_to(builder: Any, power: Any) -> Any:
    integers = ir.VectorType(ir.IntType(64), WIDTH)
    bits = builder.bitcast(builder.fadd(power, _VECTOR([2.0**52 + 1023] * WIDTH)), integers)
    return builder.bitcast(builder.shl(bits, integers([52] * WIDTH)), _VECTOR)


_power_of_two, _nearest = _unary(_two_to), _unary(lambda builder, a: _call(builder, "rint", a))


@inline
def exp(a: Pack) -> Pack:
    """For a below 700. LLVM's own would call the C library once for each lane."""
    a = if_less(a, -700.0, -700.0, a)
    power = _nearest(a * (1 / math.log(2)))
    rest, value = a - power * math.log(2), pack(1.0)
    for k in range(13, 0, -1):
        value = 1 + value * (rest * (1 / k))
    return value * _power_of_two(power)


@intrinsic
def lane(_: Any, value: Any, index: Any) -> tuple:
    return types.float64(value, index), lambda _, builder, __, args: builder.extract_element(*args)


def _array(context: Any, builder: Any, kind: Any, data: Any, shape: list) -> Any:
    """Numba exports no way to view memory as an array of a new type, so this uses its context."""
    array = context.make_array(kind)(context, builder)
    strides = [context.get_constant(types.intp, 8 * WIDTH)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.bitcast(data, _VECTOR.as_pointer())
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


def _view(array: Any) -> tuple | None:
    kind = types.Array(_PACK, array.ndim - 1, "C", aligned=False)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        shape = [builder.extract_value(source.shape, k) for k in range(kind.ndim)]
        return _array(context, builder, kind, source.data, shape)

    return (kind(array), generate) if array.layout == "C" else None


@intrinsic
def packs(_: Any, array: Any) -> tuple | None:
    """A C-ordered array's last axis, of length WIDTH, as packs. The caller keeps the array alive."""
    return _view(array)


@intrinsic
def registers(_: Any, axes: Any) -> tuple | None:
    """Zero packs on the stack, with an axis as long as each tuple in `axes`.

    A tuple's length is part of its type, so loops over these unroll and leave them in registers.
    Where that would take too many, `axes` is an array of zeros to use in their place.
    """
    if isinstance(axes, types.Array):
        return _view(axes)
    shape, kind = [len(axis) for axis in axes], types.Array(_PACK, len(axes), "C")

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        room = ir.ArrayType(_VECTOR, int(np.prod(shape)))
        with builder.goto_entry_block():  # else a loop would take more stack at each turn
            data = builder.alloca(room)
        builder.store(room(None), data)
        lengths = [context.get_constant(types.intp, n) for n in shape]
        return _array(context, builder, kind, data, lengths)

    return kind(axes), generate


def packed(lanes: Array) -> Array:
    """(lanes, ...) as (packs, ..., WIDTH). The last lane is repeated to fill the last pack."""
    rows = np.minimum(np.arange(len(lanes) + -len(lanes) % WIDTH), len(lanes) - 1)
    table = lanes[rows.reshape(-1, WIDTH)]
    return table.transpose(0, *range(2, table.ndim), 1).astype(float, order="C")


def unpacked(values: Array, lanes: int) -> Array:
    """The reverse of `packed`."""
    table = values.transpose(0, -1, *range(1, values.ndim - 1))
    return table.reshape(-1, *table.shape[2:])[:lanes]


def aligned(*shape: int) -> Array:
    """Zero packs that start on a cache line. Any that straddled two would take twice as long."""
    count = math.prod(shape) * WIDTH
    room = np.zeros(count + 8)
    start = -room.__array_interface__["data"][0] % 64 // 8
    return room[start : start + count].reshape(*shape, WIDTH)
