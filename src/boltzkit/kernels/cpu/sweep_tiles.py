"""Sweeps and energies of many chains on a dense graph, whose matrix is cut into tiles of 32 by 32 units.

A chain keeps one word of bits for each 32 units. Their input to another 32 takes eight look-ups in tables of all sums
of four rows of the tile, and the chains share those tables.
"""

import numpy as np
from numba import boolean, float32, int64, uint8, uint32, uint64

from boltzkit.kernels.cpu.graph_bits import LANES
from boltzkit.kernels.cpu.jit import kernel
from boltzkit.kernels.cpu.noise import derive
from boltzkit.kernels.cpu.simd import (
    Vector,
    lane_numbers,
    lane_sum,
    load,
    load_where,
    multiply_add,
    reinterpret,
    scratch,
    select,
    splat,
    store,
    store_where,
    transpose_16x16,
)
from boltzkit.kernels.cpu.sweep_rules import FLOATS, THRESHOLD, draw_noise

SIDE = 32
MOST_CHAINS = 128  # their inputs and the tables together fill the first cache
_ROW, _ROW_BYTES, _LANE_BYTES = Vector(float32, SIDE), 4 * SIDE, 4 * LANES
_FLAGS, _MASK, _WORDS = Vector(uint8, SIDE), Vector(boolean, SIDE), Vector(uint32, LANES)
_TABLE_BYTES, _NETS_BYTES, _COLUMNS_BYTES = 8 * 16 * _ROW_BYTES, MOST_CHAINS * _ROW_BYTES, SIDE * _LANE_BYTES


def as_tiles(edges: np.ndarray, couplings: np.ndarray, n_units: int, both_ways: bool) -> np.ndarray:
    """``tiles[t, i, k]`` is the weight from unit ``i`` to unit ``32 t + k``. One way is from the lower unit only."""
    n_tiles = -(-n_units // SIDE)
    tiles = np.zeros((n_tiles, SIDE * n_tiles, SIDE), np.float32)
    _fill(edges, couplings.astype(np.float32, copy=False), both_ways, tiles)
    return tiles


@kernel
def _fill(edges: np.ndarray, couplings: np.ndarray, both_ways: bool, tiles: np.ndarray) -> None:
    for edge in range(len(edges)):
        lower, upper = uint64(min(edges[edge, 0], edges[edge, 1])), uint64(max(edges[edge, 0], edges[edge, 1]))
        tiles[upper // uint64(SIDE), lower, upper % uint64(SIDE)] += couplings[edge]
        if both_ways:
            tiles[lower // uint64(SIDE), upper, lower % uint64(SIDE)] += couplings[edge]


@kernel
def _pack(rows: np.ndarray, words: np.ndarray) -> None:
    n_rows, n_units = rows.shape
    for tile in range(len(words)):
        present = lane_numbers(_FLAGS) < min(n_units - SIDE * tile, SIDE)
        for row in range(n_rows):
            flags = load_where(_FLAGS, int64(rows.ctypes.data) + row * n_units + SIDE * tile, present)
            words[tile, row] = reinterpret(uint32, flags != 0)


@kernel
def _sum_inputs(weights: int, biases: int, words: np.ndarray, n_sources: int, n_chains: int, nets: int) -> None:
    """Write a row of 32 inputs for each chain, from the units of the first ``n_sources`` tiles."""
    tables = scratch(_TABLE_BYTES)
    for chain in range(n_chains):
        store(nets + chain * _ROW_BYTES, load(_ROW, biases))
    for source in range(n_sources):
        for group in range(8):
            rows, table = weights + (SIDE * source + 4 * group) * _ROW_BYTES, tables + 16 * group * _ROW_BYTES
            first, second = load(_ROW, rows), load(_ROW, rows + _ROW_BYTES)
            third, fourth = load(_ROW, rows + 2 * _ROW_BYTES), load(_ROW, rows + 3 * _ROW_BYTES)
            for high in range(4):
                base = (
                    splat(_ROW, 0.0) if high == 0 else third if high == 1 else fourth if high == 2 else third + fourth
                )
                store(table + 4 * high * _ROW_BYTES, base)
                store(table + (4 * high + 1) * _ROW_BYTES, base + first)
                store(table + (4 * high + 2) * _ROW_BYTES, base + second)
                store(table + (4 * high + 3) * _ROW_BYTES, base + (first + second))
        for chain in range(n_chains):
            word, total = int64(words[source, chain]), load(_ROW, nets + chain * _ROW_BYTES)
            for group in range(8):
                total += load(_ROW, tables + (16 * group + (word >> 4 * group & 15)) * _ROW_BYTES)
            store(nets + chain * _ROW_BYTES, total)


@kernel
def sweep_tiles(
    tiles: np.ndarray,
    biases: np.ndarray,
    states: np.ndarray,
    clamped: np.ndarray,
    betas: np.ndarray,
    beta_factors: np.ndarray,
    moved: np.ndarray,
    rule: int,
    level: float,
    order: int,
    key: int,
    first_sweep: int,
) -> None:
    """As ``sweep_lanes``, for up to 128 chains and the fixed order.

    The inputs of 32 units are summed at once. Then the chains turn into lanes and visit those units one by one, adding
    only what the earlier ones' flips have changed.
    """
    (n_chains, n_units), n_tiles = states.shape, len(tiles)
    bits = np.zeros((3 * n_tiles, MOST_CHAINS), np.uint32)
    words, held, flipped = bits[:n_tiles], bits[n_tiles : 2 * n_tiles], bits[2 * n_tiles]
    _pack(states, words)
    _pack(clamped, held)
    for tile in range(n_tiles):
        for chain in range(MOST_CHAINS):
            held[tile, chain] = held[tile, chain if len(clamped) > 1 else 0] if chain < n_chains else 2**SIDE - 1
    nets, columns = scratch(_NETS_BYTES), scratch(_COLUMNS_BYTES)
    for chain in range(MOST_CHAINS):  # idle lanes must not hold denormal numbers, which are slow
        store(nets + chain * _ROW_BYTES, splat(_ROW, 0.0))
    frozen = False
    for sweep in range(len(betas)):
        quenching = betas[sweep] == np.inf
        if frozen and quenching:
            continue
        sweep_key, sweep_rule = derive(key, first_sweep + sweep), THRESHOLD if quenching else rule
        frozen = quenching
        for tile in range(n_tiles):
            n_visits, all_held = min(SIDE, n_units - SIDE * tile), 2**SIDE - 1
            for chain in range(n_chains):
                all_held &= held[tile, chain]
            if all_held == 2**n_visits - 1:
                continue
            weights = int64(tiles.ctypes.data) + tile * n_tiles * SIDE * _ROW_BYTES
            _sum_inputs(weights, int64(biases.ctypes.data) + tile * _ROW_BYTES, words, n_tiles, n_chains, nets)
            for first in range(0, n_chains, LANES):
                for lane in range(0, LANES, 16):
                    for unit in range(0, n_visits, 16):
                        corner = nets + (first + lane) * _ROW_BYTES + 4 * unit
                        transpose_16x16(corner, _ROW_BYTES, columns + unit * _LANE_BYTES + 4 * lane, _LANE_BYTES)
                present, at = lane_numbers(_WORDS) < n_chains - first, 4 * (tile * MOST_CHAINS + first)
                beta = load_where(FLOATS, int64(beta_factors.ctypes.data) + 4 * first, present) * betas[sweep]
                before, fixed = load(_WORDS, int64(words.ctypes.data) + at), load(_WORDS, int64(held.ctypes.data) + at)
                changed = splat(_WORDS, 0)
                for unit in range(n_visits):
                    noise = draw_noise(sweep_rule, level, sweep_key, first // LANES * n_units + SIDE * tile + unit)
                    net, row = load(FLOATS, columns + unit * _LANE_BYTES), weights + (SIDE * tile + unit) * _ROW_BYTES
                    for earlier in range(unit):  # a unit's column now holds the change of its state
                        change = load(FLOATS, columns + earlier * _LANE_BYTES)
                        net = multiply_add(change, load(float32, row + 4 * earlier), net)
                    step = select((before & 1 << unit) != 0, splat(FLOATS, -1.0), 1.0)
                    flips = ((0.0 - step) * net * beta < noise) & ((fixed & 1 << unit) == 0)
                    store(columns + unit * _LANE_BYTES, select(flips, step, 0.0))
                    changed = select(flips, changed | 1 << unit, changed)
                store(int64(words.ctypes.data) + at, before ^ changed)
                record = int64(flipped.ctypes.data) + 4 * first
                store(record, load(_WORDS, record) | changed)
                frozen &= reinterpret(uint64, changed != 0) == 0
    for chain in range(n_chains):
        moved[chain] |= flipped[chain] != 0
        for tile in range(n_tiles):
            on = reinterpret(_MASK, words[tile, chain])
            present = lane_numbers(_FLAGS) < min(n_units - SIDE * tile, SIDE)
            target = int64(states.ctypes.data) + chain * n_units + SIDE * tile
            store_where(target, select(on, splat(_FLAGS, 1), 0), present)


@kernel
def tile_energies(tiles: np.ndarray, biases: np.ndarray, states: np.ndarray, energies: np.ndarray) -> None:
    """Of any number of 0/1 states, from tiles that go one way. ``energies`` comes zeroed."""
    n_tiles, nets = len(tiles), scratch(_NETS_BYTES)
    words = np.empty((n_tiles, MOST_CHAINS), np.uint32)
    for first in range(0, len(states), MOST_CHAINS):
        n_chains = min(MOST_CHAINS, len(states) - first)
        _pack(states[first : first + n_chains], words)
        for tile in range(n_tiles):
            weights = int64(tiles.ctypes.data) + tile * n_tiles * SIDE * _ROW_BYTES
            _sum_inputs(weights, int64(biases.ctypes.data) + tile * _ROW_BYTES, words, tile + 1, n_chains, nets)
            for chain in range(n_chains):
                on = reinterpret(_MASK, words[tile, chain])
                energies[first + chain] -= lane_sum(select(on, load(_ROW, nets + chain * _ROW_BYTES), 0.0))
