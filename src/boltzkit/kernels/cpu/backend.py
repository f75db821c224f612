"""The primitives as recorded calls of the Numba kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boltzkit.kernels.base import Backend, Ladder, Loop, Matrix, Optimizer, Parameters, Precisions, Tempering
from boltzkit.kernels.cpu import activation, bridge, dense, gradient, product, real_activation, real_product, sharpening
from boltzkit.kernels.cpu.lanes import LANES
from boltzkit.kernels.cpu.memory import aligned
from boltzkit.kernels.cpu.tape import Call, Tape, TaskFunction
from boltzkit.kernels.cpu.tiles import TILE, Split
from boltzkit.kernels.kinds import Layout

_NUMPY_TYPES = {torch.float32: np.float32, torch.float64: np.float64, torch.int64: np.int64}
_ROW_PADDING = 32  # tables and transposes take whole groups of matrix rows


def _parts(size: int, part: int = TILE) -> int:
    return -(-size // part)


def split_rows(n_rows: int, n_tiles: int = 1, most: int = 256, multiple: int = LANES) -> Split:
    """Blocks long enough to repay their tables, yet numerous enough for several cores."""
    n_blocks = max(_parts(n_rows, most), min(_parts(8, n_tiles), 4 * n_rows // most), 1)
    block_size = max(_parts(_parts(n_rows, n_blocks), multiple), 1) * multiple
    return Split(_parts(n_rows, block_size), block_size)


def _aligned_zeros(n_rows: int, n_columns: int, dtype: torch.dtype) -> np.ndarray:
    # From NumPy, because torch would wake its own threads, which then spin on the cores that the kernels need.
    return aligned(n_rows, n_columns, _NUMPY_TYPES[dtype])


def _matching_parts(matrix: Matrix, values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Views of the same cells in both layouts: the whole tiles, then what is left."""
    tiles, (n_whole, n_left) = matrix.data.numpy(), divmod(matrix.n_columns, TILE)
    whole = values[:, : n_whole * TILE].reshape(len(values), n_whole, TILE)
    return [(tiles[:, :n_whole], whole), (tiles[:, -1, :n_left], values[:, n_whole * TILE :])]


def _flatten(argument: Any) -> list[int]:
    """The words of an integer, a ``View`` or a tuple of such."""
    if isinstance(argument, Tensor):
        shape, strides, size = (1, *argument.shape), (0, *argument.stride()), argument.element_size()
        return [argument.data_ptr(), strides[-2] * size, strides[-1] * size, TILE * size, *shape[-2:]]
    if isinstance(argument, Matrix):
        data, size = argument.data, argument.data.element_size()
        return [data.data_ptr(), TILE * size, size, data.stride(1) * size, data.shape[0], argument.n_columns]
    if argument is None:
        return [0] * 6
    if isinstance(argument, tuple):
        return [word for part in argument for word in _flatten(part)]
    return [int(argument)]


class CpuBackend(Backend):
    device = torch.device("cpu")

    def __init__(self) -> None:
        self._calls: list[Call] = []
        self._owners: list[Any] = []
        self._n_draws = 0

    def loop(self, step: Callable[[], None]) -> Loop:
        self._calls, self._owners, self._n_draws = [], [], 0
        step()
        tape = Tape(self._calls, self._owners)
        self._calls, self._owners = [], []
        return tape

    def _record(self, function: TaskFunction, n_tasks: int, cost: float, *arguments: Any, draws: bool = False) -> None:
        """``arguments`` follow the kernel's NamedTuple; ``cost`` is in rough cycles."""
        self._calls.append(Call(function, _flatten(arguments), n_tasks, cost, self._n_draws))
        self._owners.append(arguments)
        self._n_draws += draws

    def matrix(self, n_rows: int, n_columns: int, dtype: torch.dtype = torch.float32) -> Matrix:
        n_tiles, n_padded = _parts(n_columns), _parts(n_rows, _ROW_PADDING) * _ROW_PADDING
        tiles = _aligned_zeros(n_tiles * n_padded, TILE, dtype).reshape(n_tiles, n_padded, TILE)
        return Matrix(torch.from_numpy(tiles.swapaxes(0, 1)[:n_rows]), n_columns)

    def write(self, values: Tensor, matrix: Matrix) -> None:
        for tiled, plain in _matching_parts(matrix, values.numpy()):
            tiled[:] = plain

    def read(self, matrix: Matrix) -> Tensor:
        values = np.empty((len(matrix), matrix.n_columns), _NUMPY_TYPES[matrix.data.dtype])
        for tiled, plain in _matching_parts(matrix, values):
            plain[:] = tiled
        return torch.from_numpy(values)

    def vector(self, size: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.from_numpy(_aligned_zeros(1, _parts(size) * TILE, dtype)[0, :size])

    def dot(self, values: Tensor, vector: Tensor) -> Tensor:
        return torch.from_numpy(np.einsum("ij,j->i", values.numpy(), vector.numpy()))  # no BLAS: see ``dense``

    def states(self, n_rows: int, n_units: int, binary: bool = True) -> Tensor:
        if not binary:
            n_lines = _parts(n_rows, LANES) | 1  # an odd number spreads the slots over the cache's sets
            return torch.from_numpy(_aligned_zeros(n_units, n_lines * LANES, torch.float32)[:, :n_rows])
        return torch.from_numpy(_aligned_zeros(_parts(n_units), _parts(n_rows, 8) * 8, torch.int64)[:, :n_rows])

    def pack(self, values: Tensor) -> Tensor:
        n_rows, n_units = values.shape
        states = self.states(n_rows, n_units, values.dtype == torch.bool)
        if states.is_floating_point():
            states.numpy()[:] = values.numpy().T
            return states
        octets = np.zeros((n_rows, 8 * _parts(n_units)), np.uint8)
        octets[:, : _parts(n_units, 8)] = np.packbits(values.numpy(), axis=1, bitorder="little")
        states.numpy()[:] = octets.view("<i8").T
        return states

    def unpack(self, states: Tensor, n_units: int) -> Tensor:
        if states.is_floating_point():
            return torch.from_numpy(states.numpy().T.copy())
        octets = np.ascontiguousarray(states.numpy().T, "<i8").view(np.uint8)
        return torch.from_numpy(np.unpackbits(octets, axis=1, count=n_units, bitorder="little").view(bool))

    def binarize(
        self,
        layout: Layout,
        values: Tensor,
        picks: Tensor | None,
        fill: Tensor,
        states: Tensor,
        known: Tensor | None = None,
        streams: Tensor | None = None,
    ) -> None:
        split = split_rows(states.shape[1])
        arguments = (values, picks, fill, states, known, streams, split)
        if layout.is_binary:
            self._record(activation.binarize, split.n_blocks, 40 * states.numel(), *arguments, draws=True)
        else:
            cost = 4 * states.numel()
            self._record(real_activation.load_states, split.n_blocks, cost, *arguments, layout.table, draws=True)

    def take(self, source: Tensor, picks: Tensor, target: Tensor, scatter: bool = False) -> None:
        self._record(activation.take, len(target), 0, source, picks, target, scatter)

    def project(
        self, states: Tensor, weights: Matrix, bias: Tensor | None, fields: Matrix, steady: bool = False
    ) -> None:
        if states.is_floating_point():
            self._project(real_product.project, 2, states, weights, bias, fields, False)
        else:
            self._project(product.project, 40, states, weights, bias, fields, steady)

    def _project(
        self,
        function: TaskFunction,
        cycles: int,
        states: Tensor,
        weights: Matrix,
        bias: Tensor | None,
        fields: Matrix,
        option: bool,
    ) -> None:
        n_tiles = _parts(fields.n_columns)
        split = split_rows(len(fields), n_tiles, most=512 if n_tiles >= 8 else 256)
        cost = cycles * states.numel() * n_tiles
        self._record(function, n_tiles * split.n_blocks, cost, states, weights, bias, fields, option, split)

    def draw(
        self,
        layout: Layout,
        fields: Matrix,
        states: Tensor | None,
        *,
        means: Matrix | None = None,
        add_means: bool = False,
        tempering: Tempering | None = None,
        known: Tensor | None = None,
        streams: Tensor | None = None,
    ) -> None:
        n_tiles, draws = _parts(fields.n_columns), states is not None
        split = split_rows(len(fields), n_tiles) if layout.is_binary else split_rows(len(fields), most=4 * LANES)
        arguments = (fields, states, means, add_means, tempering or (None,) * 3, known, streams, split)
        if layout.is_binary:
            self._record(activation.draw, n_tiles * split.n_blocks, 40 * len(fields) * n_tiles, *arguments, draws=draws)
        else:
            cost = 4 * len(fields) * (layout.n_slots + 2 * layout.n_units)
            self._record(
                real_activation.draw, split.n_blocks, cost, *arguments, layout.table, layout.places, draws=draws
            )

    def choose(
        self, scores: Matrix, log_shares: Tensor, beta: Tensor, components: Tensor, streams: Tensor | None = None
    ) -> None:
        split = split_rows(len(scores))
        arguments = (scores, log_shares, beta, components, streams, split)
        self._record(bridge.choose, split.n_blocks, 100 * len(scores), *arguments, draws=True)

    def weigh(
        self,
        hidden: Layout,
        states: Tensor,
        bias: Tensor,
        fields: Matrix,
        scores: Matrix,
        start: Tensor,
        end: Tensor,
        log_weights: Tensor,
    ) -> None:
        split = split_rows(len(fields), most=128)
        cost = len(fields) * (150 + fields.n_columns)
        arguments = (states, bias, fields, scores, start, end, log_weights, int(hidden.table[0, 0]), split)
        self._record(bridge.weigh, split.n_blocks, cost, *arguments)

    def exchange(self, ladder: Ladder, parity: int) -> None:
        self._record(bridge.exchange, 1, 0, ladder, parity, draws=True)

    def correlate(self, visible: Tensor, hidden: Matrix, shares: Tensor, totals: Parameters, activity: Tensor) -> None:
        n_tiles = _parts(hidden.n_columns)
        self._record(
            gradient.scale_means, n_tiles, 40 * len(hidden) * n_tiles, hidden, shares, totals.hidden_bias, activity
        )
        if visible.is_floating_point():
            n_tasks = _parts(len(visible))
            self._record(real_product.sum_states, n_tasks, visible.numel() / 4, visible, shares, totals.visible_bias)
            self._project(real_product.project, 2, visible, hidden, None, totals.weights, True)
            return
        flipped = self.states(len(totals.weights), len(hidden))
        cost = 12 * visible.numel() + 600 * len(visible)
        self._record(gradient.flip_states, len(visible), cost, visible, shares, flipped, totals.visible_bias)
        self.project(flipped, hidden, None, totals.weights)

    def ascend(
        self,
        parameters: Parameters,
        transposed: Matrix,
        totals: Parameters,
        activity: Tensor,
        optimizer: Optimizer,
        rates: Tensor,
    ) -> None:
        n_visible, n_hidden = len(parameters.weights), len(transposed)
        n_tiles = _parts(n_hidden)
        split = split_rows(n_visible, n_tiles, multiple=TILE)
        moments = (optimizer.first_moment or (None,) * 3, optimizer.second_moment or (None,) * 3)
        blocks = tuple(zip(parameters, totals, *moments, strict=True))
        shifts = (self.matrix(n_tiles, n_visible), self.matrix(split.n_blocks, n_hidden))
        arguments = (blocks, transposed, activity, optimizer[:5], rates, shifts, split)
        self._record(gradient.ascend_weights, n_tiles * split.n_blocks, 40 * n_visible * n_tiles, *arguments)
        self._record(gradient.ascend_biases, _parts(n_visible) + n_tiles, 0, *arguments)

    def sharpen(
        self, parameters: Parameters, totals: Parameters, optimizer: Optimizer, precisions: Precisions, rates: Tensor
    ) -> None:
        rules = (optimizer.settings, optimizer.visible_offset, optimizer.slot_rules.decays)
        self._record(sharpening.sharpen, 1, 0, parameters, totals, rules, precisions, rates)

    def fields(self, values: Tensor, weights: Matrix, bias: Tensor, out: Tensor) -> None:
        self._multiply(values, weights, bias, out, dense.FIELDS)

    def means(self, values: Tensor, weights: Matrix, bias: Tensor, out: Tensor) -> None:
        self._multiply(values, weights, bias, out, dense.MEANS)

    def log_masses(self, values: Tensor, weights: Matrix, bias: Tensor, out: Tensor) -> None:
        self._multiply(values, weights, bias, out, dense.LOG_MASSES)

    def _multiply(self, values: Tensor, weights: Matrix, bias: Tensor, out: Tensor, output: int) -> None:
        function = dense.multiply_doubles if values.dtype == torch.float64 else dense.multiply_singles
        split = split_rows(len(values), most=16 * dense.GROUP, multiple=dense.GROUP)
        cost = len(values) * (len(weights) + 32) * _parts(weights.n_columns) * 2
        self._record(function, split.n_blocks, cost, values, weights, bias, out, output, split)
