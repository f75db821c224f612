"""Sums over all states of a few fully joined units, for eight sets of coefficients at once.

A table of the states' masses doubles with each unit, and folds in half again for the moments, so a state costs a few
multiplications and additions however many units there are.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import float64, int64

from boltzkit.kernels.cpu.functions import exponential
from boltzkit.kernels.cpu.jit import inline, kernel
from boltzkit.kernels.cpu.memory import address_of
from boltzkit.kernels.cpu.simd import (
    Vector,
    absolute,
    lane_maximum,
    lane_numbers,
    load,
    load_where,
    maximum,
    splat,
    store,
    store_where,
)

_LANES, _BYTES = 8, 64
_DOUBLES = Vector(float64, _LANES)
_REACH = 600.0  # float64 holds exp of this, and of its negative, with room for sums


@cache
def pairs_of(n_units: int) -> tuple[np.ndarray, ...]:
    """The two units of each pair, in the order of ``sum_states``."""
    return np.tril_indices(n_units, -1)


def sum_states(couplings: np.ndarray, fields: np.ndarray, wants_pairs: bool) -> tuple[np.ndarray, np.ndarray]:
    """Replace ``fields`` by the units' means.

    Parameters
    ----------
    couplings : array of shape (n_pairs, n_sets or 1)
    fields : C-contiguous array of shape (n_units, n_sets)

    Returns
    -------
    log_sums : array of shape (n_sets,)
    products : array of shape (n_pairs or 0, n_sets)
        The chance that both units of each pair are on.
    """
    log_sums, products = np.empty(fields.shape[1]), np.empty((len(couplings) * wants_pairs, fields.shape[1]))
    room = np.empty(_LANES * (2 * len(couplings) + 2 ** len(fields) + 1))
    _sum_states(np.ascontiguousarray(couplings), fields, log_sums, products, room)
    return log_sums, products


@inline
def _fold(table: int, half: int) -> Any:
    """Add the second ``half`` states to the first, and return their sum."""
    total = splat(_DOUBLES, 0.0)
    for at in range(table, table + half * _BYTES, _BYTES):
        mass = load(_DOUBLES, at + half * _BYTES)
        store(at, load(_DOUBLES, at) + mass)
        total += mass
    return total


@kernel
def _sum_states(
    couplings: np.ndarray, fields: np.ndarray, log_sums: np.ndarray, products: np.ndarray, room: np.ndarray
) -> None:
    (n_units, n_sets), n_pairs = fields.shape, len(couplings)
    weights = -(-int64(room.ctypes.data) // _BYTES) * _BYTES
    factors, table = weights + n_pairs * _BYTES, weights + 2 * n_pairs * _BYTES
    end, coupled = table + (_BYTES << n_units), splat(_DOUBLES, 0.0)
    for first in range(0, n_sets, _LANES):
        present = lane_numbers(_DOUBLES) < n_sets - first
        if not first or couplings.shape[1] > 1:
            coupled = splat(_DOUBLES, 0.0)
            for pair in range(n_pairs):
                weight = splat(_DOUBLES, couplings[pair, 0])
                if couplings.shape[1] > 1:
                    weight = load_where(_DOUBLES, address_of(couplings, pair, first), present)
                store(weights + pair * _BYTES, weight)
                store(factors + pair * _BYTES, exponential(weight, _REACH))
                coupled += absolute(weight)
        reach = coupled
        for unit in range(n_units):
            reach += absolute(load_where(_DOUBLES, address_of(fields, unit, first), present))
        # Where products of exponentials could overflow, the table holds their logarithms until it is whole.
        in_logs, peak = lane_maximum(reach) > _REACH, splat(_DOUBLES, 0.0)
        store(table, splat(_DOUBLES, 0.0 if in_logs else 1.0))
        for unit in range(n_units):
            field, size = load_where(_DOUBLES, address_of(fields, unit, first), present), _BYTES << unit
            store(table + size, field if in_logs else exponential(field, _REACH))
            for other in range(unit):
                term = load(_DOUBLES, (weights if in_logs else factors) + (unit * (unit - 1) // 2 + other) * _BYTES)
                for at in range(table + size, table + size + (_BYTES << other), _BYTES):
                    store(at + (_BYTES << other), load(_DOUBLES, at) + term if in_logs else load(_DOUBLES, at) * term)
            for at in range(table, table + size, _BYTES):
                rest, gain = load(_DOUBLES, at), load(_DOUBLES, at + size)
                store(at + size, rest + gain if in_logs else rest * gain)
        if in_logs:
            for at in range(table, end, _BYTES):
                peak = maximum(peak, load(_DOUBLES, at))
            for at in range(table, end, _BYTES):
                store(at, exponential(load(_DOUBLES, at) - peak, _REACH))
        for unit in range(n_units - 1, -1, -1):
            store_where(address_of(fields, unit, first), _fold(table, 1 << unit), present)
            for other in range(unit - 1 if len(products) else -1, -1, -1):
                both = _fold(table + (_BYTES << unit), 1 << other)
                store_where(address_of(products, unit * (unit - 1) // 2 + other, first), both, present)
        share = 1.0 / load(_DOUBLES, table)
        for moments in (fields, products):
            for row in range(len(moments)):
                at = address_of(moments, row, first)
                store_where(at, load_where(_DOUBLES, at, present) * share, present)
        store_where(int64(log_sums.ctypes.data) + 8 * first, peak, present)
        for lane in range(min(_LANES, n_sets - first)):
            log_sums[first + lane] += math.log(load(float64, table + 8 * lane))
