"""The devices that tests run on: a real GPU where torch sees one, and otherwise a simulated one."""

import contextlib
import os
import signal
import warnings

import pytest
import torch
from devices.simulated import simulated_gpu

# A shell starts a background job with Ctrl-C ignored, and the tests that press it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported


@pytest.fixture
def plain_gpu(monkeypatch):
    """A GPU without Triton."""
    monkeypatch.setattr("boltzkit.kernels.devices.find_spec", lambda name: None)
    warnings.filterwarnings("ignore", "Without Triton")  # pytest undoes this after the test
    with contextlib.nullcontext() if HAS_GPU else simulated_gpu():
        yield "cuda"


@pytest.fixture
def triton_gpu():
    pytest.importorskip("triton")
    with contextlib.nullcontext() if HAS_GPU else simulated_gpu(has_triton=True):
        yield "cuda"


@pytest.fixture
def tall_tiles(triton_gpu, monkeypatch):
    """The interpreter pays for each program and for each cell of padding, so give it tiles that just fit."""
    from boltzkit.kernels.cuda import backend, blocks, graph_sweeps

    def fitting(_, *sizes):
        n_rows, n_columns = (1 << (size - 1).bit_length() for size in sizes[:2])
        return min(n_rows, 2**20 // max(n_columns, 8)), n_columns  # the most cells that a tile may have

    def tile_for(*sizes):
        n_rows, n_columns = fitting(None, *sizes)
        return blocks.Tile(n_rows, n_columns, max(n_columns, 8), 4, 1)

    if not HAS_GPU:
        monkeypatch.setattr(backend, "_shape", fitting)
        monkeypatch.setattr(backend, "tile_for", tile_for)
        monkeypatch.setattr(backend, "padded", lambda size: size)
        monkeypatch.setattr(graph_sweeps, "UNITS", 8)
        monkeypatch.setattr(graph_sweeps, "CHAINS", 2**15)
