"""64 chains side by side: one word for each unit, one bit and one SIMD lane for each chain."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import boolean, float32, int8, int16, int64, types, uint8, uint64
from numba.extending import intrinsic

from boltzkit.kernels.cpu.jit import inline
from boltzkit.kernels.cpu.simd import (
    Vector,
    lane_numbers,
    load_where,
    reinterpret,
    select,
    splat,
    store,
    store_where,
)

LANES = 64
MASK = Vector(boolean, LANES)
_BYTES, _SIGNED_BYTES, _WORDS = Vector(uint8, LANES), Vector(int8, LANES), Vector(uint64, LANES)


@intrinsic
def lanes_like(_: Any, number: Any) -> Any:
    """The type of 64 such numbers, to pass to ``splat`` or ``load``."""
    return types.TypeRef(Vector(number, LANES))(number), lambda context, *_: context.get_dummy_value()


def _conversion(dtype: Any, from_floats: str, from_integers: str) -> Any:
    """A function that converts the lanes of a vector to ``dtype``, by one of two LLVM instructions."""

    @intrinsic
    def convert(_: Any, vector: Any) -> Any:
        result = Vector(dtype, vector.lanes)
        instruction = from_floats if isinstance(vector.dtype, types.Float) else from_integers
        return result(vector), lambda context, builder, _, values: getattr(builder, instruction)(
            values[0], context.get_value_type(result)
        )

    return convert


to_single, to_short = _conversion(float32, "fptrunc", "sitofp"), _conversion(int16, "fptosi", "sext")


@intrinsic
def as_bits(_: Any, mask: Any) -> Any:
    """A mask as a word. The empty assembly stops LLVM from carrying the mask across a branch one lane at a time."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        word = ir.IntType(LANES)
        return builder.asm(ir.FunctionType(word, [word]), "", "=r,0", [builder.bitcast(values[0], word)], False)

    return uint64(MASK), generate


def padded(biases: np.ndarray, dtype: type) -> np.ndarray:
    """With zeros up to a multiple of 64, so that kernels can read whole vectors."""
    values: np.ndarray = np.zeros(-(-len(biases) // LANES) * LANES, dtype)
    values[: len(biases)] = biases
    return values


@inline
def first_lanes(count: int) -> Any:
    return lane_numbers(_BYTES) < min(count, LANES)


@inline
def pack_rows(rows: np.ndarray, words: np.ndarray) -> None:
    """Bit ``r`` of ``words[i]`` becomes ``rows[r, i]``, for up to 64 rows of booleans."""
    n_rows, n_units = rows.shape
    for start in range(0, n_units, LANES):
        present = first_lanes(n_units - start)
        tile = splat(_WORDS, 0)
        for row in range(n_rows):
            on = load_where(_BYTES, int64(rows.ctypes.data) + row * n_units + start, present) != 0
            tile = select(on, tile | (uint64(1) << uint64(row)), tile)
        store_where(int64(words.ctypes.data) + 8 * start, tile, present)


@inline
def unpack_rows(words: np.ndarray, rows: np.ndarray) -> None:
    n_rows, n_units = rows.shape
    for start in range(0, n_units, LANES):
        present = first_lanes(n_units - start)
        tile = load_where(_WORDS, int64(words.ctypes.data) + 8 * start, present)
        for row in range(n_rows):
            on = (tile & (uint64(1) << uint64(row))) != 0
            store_where(int64(rows.ctypes.data) + row * n_units + start, select(on, splat(_BYTES, 1), 0), present)


@inline
def store_bytes(address: int, word: int) -> None:
    """Write each bit of ``word`` as a byte: -1 or 0."""
    store(address, select(reinterpret(MASK, word), splat(_SIGNED_BYTES, -1), 0))


@intrinsic
def add_where_bytes(_: Any, address: Any, total: Any, addend: Any) -> Any:
    """As ``add_where``, for a word that ``store_bytes`` wrote. Widened, the bytes mask the addend's own bits."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        on = builder.load(builder.inttoptr(values[0], ir.VectorType(ir.IntType(8), LANES).as_pointer()), align=1)
        bits = ir.VectorType(ir.IntType(total.dtype.bitwidth), LANES)
        kept = builder.bitcast(builder.and_(builder.sext(on, bits), builder.bitcast(values[2], bits)), values[1].type)
        return (builder.fadd if isinstance(total.dtype, types.Float) else builder.add)(values[1], kept)

    return total(address, total, total), generate


@inline
def add_where(word: int, total: Any, addend: Any) -> Any:
    return select(reinterpret(MASK, word), total + addend, total)
