"""Explicit SIMD vectors for Numba.

A ``Vector`` is an LLVM vector of any length, which LLVM splits over the registers that the processor has. Unlike an
array, it stays in registers across a loop. Arithmetic, bitwise and comparison operators work lane by lane, keep the
lane type (Numba widens scalars to 64 bits), and broadcast a scalar operand. Addresses are plain integers, in bytes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_I32 = ir.IntType(32)
_ONE_BITS = 0x3F800000


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _kind(like: Any) -> Any:
    """Functions that take ``like`` accept a type, or a value of that type."""
    return getattr(like, "instance_type", like)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def _broadcast(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, vector.dtype), _I32(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


def _call(builder: Any, name: str, result: Any, arguments: list[Any], vector: Vector, **options: Any) -> Any:
    suffix = f"v{vector.lanes}{'f' if isinstance(vector.dtype, types.Float) else 'i'}{vector.dtype.bitwidth}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments, **options)


def _lanewise(operands: tuple[Any, ...], emit: Callable[..., Any], compares: bool = False) -> Any:
    """Signature and code for ``emit(builder, vector type, *operands)``; None unless the vector operands agree."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    if len(vectors) != 1:
        return None
    (vector,) = vectors

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spread = [_broadcast(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True)]
        return emit(builder, vector, *spread)

    return (Vector(types.boolean, vector.lanes) if compares else vector)(*operands), generate


def _pick(vector: Vector, floating: str, signed: str, unsigned: str) -> str:
    if isinstance(vector.dtype, types.Float):
        return floating
    return signed if getattr(vector.dtype, "signed", False) else unsigned


def _define(operations: list[Any], emit: Callable[..., Any], compares: bool = False) -> None:
    """Not by ``overload``, which would compile a function for every operator and pair of types."""

    def result_type(left: Any, right: Any) -> Any:
        found = _lanewise((left, right), emit, compares)
        return found and found[0].return_type

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(signature.args, emit, compares)[1](context, builder, signature, values)

    for operation in operations:
        type_callable(operation)(lambda _: result_type)
        for operands in ((Vector, Vector), (Vector, types.Any), (types.Any, Vector)):
            lower_builtin(operation, *operands)(generate)


def _instruction(*names: str) -> Callable[..., Any]:
    return lambda builder, vector, left, right: getattr(builder, _pick(vector, *names))(left, right)


def _comparison(symbol: str) -> Callable[..., Any]:
    names = ("fcmp_ordered", "icmp_signed", "icmp_unsigned")
    return lambda builder, vector, left, right: getattr(builder, _pick(vector, *names))(symbol, left, right)


for _name, _instructions in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    _define([getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")], _instruction(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define([getattr(operator, _name)], _comparison(_symbol), compares=True)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return _lanewise((left, right), lambda b, vector, x, y: b.select(_comparison("<")(b, vector, x, y), x, y))


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _lanewise((left, right), lambda b, vector, x, y: b.select(_comparison(">")(b, vector, x, y), x, y))


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    return _lanewise((left, right, addend), lambda b, vector, *xs: _call(b, "fmuladd", xs[0].type, list(xs), vector))


@intrinsic
def square_root(_: Any, value: Any) -> Any:
    return _lanewise((value,), lambda builder, vector, x: _call(builder, "sqrt", x.type, [x], vector))


@intrinsic
def absolute(_: Any, value: Any) -> Any:
    return _lanewise((value,), lambda builder, vector, x: _call(builder, "fabs", x.type, [x], vector))


@intrinsic
def select(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    vector = chosen if isinstance(chosen, Vector) else otherwise

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second = (_broadcast(context, builder, values[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(values[0], first, second)

    return vector(mask, chosen, otherwise), generate


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    vector = _kind(like)
    return vector(like, value), lambda context, builder, _, values: _broadcast(
        context, builder, values[1], value, vector
    )


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    vector = _kind(like)
    return vector(like), lambda context, *_: ir.Constant(context.get_value_type(vector), list(range(vector.lanes)))


@intrinsic
def lane_bytes(_: Any, like: Any) -> Any:
    return types.int64(like), lambda *_: ir.IntType(64)(_kind(like).dtype.bitwidth // 8)


@intrinsic
def reinterpret(_: Any, like: Any, value: Any) -> Any:
    """The same bits as another type. A mask of 64 lanes and a 64-bit integer convert both ways."""
    kind = _kind(like)
    return kind(like, value), lambda context, builder, _, values: builder.bitcast(
        values[1], context.get_value_type(kind)
    )


@intrinsic
def to_float(_: Any, like: Any, integers: Any) -> Any:
    kind = _kind(like)
    return kind(like, integers), lambda context, builder, _, xs: builder.sitofp(xs[1], context.get_value_type(kind))


@intrinsic
def narrow(_: Any, like: Any, integers: Any) -> Any:
    """The low bits of each lane."""
    kind = _kind(like)
    return kind(like, integers), lambda context, builder, _, xs: builder.trunc(xs[1], context.get_value_type(kind))


@intrinsic
def bits_above_one(_: Any, value: Any) -> Any:
    """The bit pattern of each float32 less that of 1.0, read as a signed integer and converted."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        integers = ir.VectorType(_I32, value.lanes)
        bits = builder.sub(builder.bitcast(values[0], integers), integers([_ONE_BITS] * value.lanes))
        return builder.sitofp(bits, values[0].type)

    return value(value), generate


@intrinsic
def mantissa(_: Any, value: Any) -> Any:
    """Each positive float32, scaled by a power of two into [1, 2)."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        integers = ir.VectorType(_I32, value.lanes)
        fraction = builder.and_(builder.bitcast(values[0], integers), integers([0x007FFFFF] * value.lanes))
        return builder.bitcast(builder.or_(fraction, integers([_ONE_BITS] * value.lanes)), values[0].type)

    return value(value), generate


@intrinsic
def shift_bits_left(_: Any, value: Any, places: Any) -> Any:
    """Shift the bit pattern of each float."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        integers = Vector(types.Integer.from_bitwidth(value.dtype.bitwidth), value.lanes)
        bits = builder.bitcast(values[0], context.get_value_type(integers))
        shifted = builder.shl(bits, _broadcast(context, builder, values[1], places, integers))
        return builder.bitcast(shifted, values[0].type)

    return value(value, places), generate


def _reduction(emit: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value, lanes = values[0], vector.lanes
            while lanes > 1:
                lanes //= 2
                low, high = (_shuffle(builder, value, value, list(range(at, at + lanes))) for at in (0, lanes))
                value = emit(builder, low, high)
            return builder.extract_element(value, _I32(0))

        return vector.dtype(vector), generate

    return reduce


lane_sum = _reduction(lambda builder, x, y: builder.fadd(x, y))
lane_product = _reduction(lambda builder, x, y: builder.fmul(x, y))
lane_maximum = _reduction(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))


@intrinsic
def load(_: Any, like: Any, address: Any) -> Any:
    """Read a vector or a scalar."""
    kind = _kind(like)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[1], context.get_value_type(kind).as_pointer()), align=1)

    return kind(like, address), generate


@intrinsic
def store(_: Any, address: Any, value: Any) -> Any:
    """Write a vector or a scalar, in the width of its own type."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()), align=1)

    return types.void(address, value), generate


@intrinsic
def load_where(_: Any, like: Any, address: Any, mask: Any) -> Any:
    """Read the lanes in ``mask`` and touch no other memory; the rest are zero."""
    vector = _kind(like)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        result = context.get_value_type(vector)
        arguments = [builder.inttoptr(values[1], result.as_pointer()), _I32(1), values[2], ir.Constant(result, None)]
        return _call(builder, "masked.load", result, arguments, vector)

    return vector(like, address, mask), generate


@intrinsic
def store_where(_: Any, address: Any, value: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        arguments = [values[1], builder.inttoptr(values[0], values[1].type.as_pointer()), _I32(1), values[2]]
        _call(builder, "masked.store", ir.VoidType(), arguments, value)

    return types.void(address, value, mask), generate


@intrinsic
def transpose_16x16(_: Any, source: Any, source_stride: Any, target: Any, target_stride: Any) -> Any:
    """Copy a block of 32-bit values, transposed in registers by four rounds of interleaving."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        def row(start: Any, stride: Any, index: int) -> Any:
            address = builder.add(start, builder.mul(stride, start.type(index)))
            return builder.inttoptr(address, ir.VectorType(ir.FloatType(), 16).as_pointer())

        rows = [builder.load(row(values[0], values[1], index), align=1) for index in range(16)]
        halves = [[lane + offset for lane in range(start, start + 8) for offset in (0, 16)] for start in (0, 8)]
        for _round in range(4):
            rows = [_shuffle(builder, rows[i], rows[i + 8], half) for i in range(8) for half in halves]
        for index, value in enumerate(rows):
            builder.store(value, row(values[2], values[3], index), align=1)

    return types.void(*[types.int64] * 4), generate


def _prefetch(for_writing: int) -> Any:
    @intrinsic
    def fetch(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
            pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
            signature = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
            function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
            builder.call(function, [pointer, _I32(for_writing), _I32(2), _I32(1)])

        return types.void(types.int64), generate

    return fetch


prefetch, prefetch_to_write = _prefetch(0), _prefetch(1)


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def lowest_one(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""
    return types.int64(types.uint64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic(prefer_literal=True)
def scratch(_: Any, n_bytes: Any) -> Any:
    """The address of a constant number of bytes on the caller's stack, aligned to a cache line."""
    if not isinstance(n_bytes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(ir.IntType(8), n_bytes.literal_value))
        memory.align = 64
        return builder.ptrtoint(memory, ir.IntType(64))

    return types.int64(n_bytes), generate
