"""What sharing a fit costs: ``torchrun --nproc-per-node 2 --master-addr 127.0.0.1 benchmarks/scaling.py``.

The times are of one update, on synthetic rows. Each process has one thread. "Summing" is the share of their time that
is spent in ``Team.sum``: packing the gradient, waiting for the slower process, and the exchange.
"""

import time
from contextlib import contextmanager
from functools import partial

import numba
import numpy as np
import torch
from rbm_speed import half_on
from torch import nn

import boltzkit as bk
from boltzkit import team
from boltzkit.nets.examples import Examples
from boltzkit.nets.losses import mismatch
from boltzkit.nets.plan import Plan
from boltzkit.nets.training import Training

ROWS = half_on(16_384, 784)


def rbm(n_hidden, batch_size, gibbs_steps, n_updates):
    """Yields once it has begun, so that reading the rows is not timed."""
    n_rows = min(n_updates * batch_size, len(ROWS))
    settings = {"batch_size": batch_size, "gibbs_steps": gibbs_steps, "n_iter": n_updates * batch_size // n_rows}
    model = bk.RBM(n_hidden, random_state=0, **settings)
    for moment in model._fitting(ROWS[:n_rows], None, None):
        yield
        if moment.progress == 1:
            return


def network(build, shape, batch_size, n_updates):
    inputs, classes = torch.from_numpy(ROWS).view(-1, *shape), torch.arange(len(ROWS)) % 10
    examples = Examples(inputs.__getitem__, classes, np.arange(len(ROWS)))
    training = Training(
        build(),
        examples,
        lambda net, x, y, _: mismatch(net(x), y),
        Plan(n_updates, batch_size, 1e-3),
        0,
        torch.device("cpu"),
    )
    yield
    while not training.done:
        training.advance()


def dense():
    return nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 10))


def convolutional():
    layers = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(256, 10))


CASES = {
    "RBM 784 x 64, batch 128": (partial(rbm, 64, 128, 1), 512),
    "RBM 784 x 512, batch 128": (partial(rbm, 512, 128, 1), 256),
    "RBM 784 x 512, batch 128, 25 sweeps": (partial(rbm, 512, 128, 25), 64),
    "RBM 784 x 512, batch 2,048": (partial(rbm, 512, 2048, 1), 32),
    "RBM 784 x 512, batch 2,048, 25 sweeps": (partial(rbm, 512, 2048, 25), 8),
    "RBM 784 x 4,096, batch 2,048": (partial(rbm, 4096, 2048, 1), 8),
    "Dense 784-512-10, batch 128": (partial(network, dense, (784,), 128), 128),
    "Dense 784-512-10, batch 2,048": (partial(network, dense, (784,), 2048), 16),
    "Two convolutions, batch 128": (partial(network, convolutional, (1, 28, 28), 128), 8),
}


@contextmanager
def timed_sums(crew):
    """Yields a list of each sum's seconds and bytes."""
    records, plain_sum = [], crew.sum

    def timed_sum(tensors):
        began = time.perf_counter()
        plain_sum(tensors)
        records.append((time.perf_counter() - began, sum(tensor.nbytes for tensor in tensors)))

    crew.sum = timed_sum
    yield records
    del crew.sum


def seconds(work, n_threads=1):
    numba.config.NUMBA_NUM_THREADS = n_threads
    torch.set_num_threads(n_threads)
    next(work)
    began = time.perf_counter()
    for _ in work:
        pass
    return time.perf_counter() - began


def measure(crew, case, n_updates):
    """One process is timed while the others sleep."""
    seconds(case(2))  # compiles
    with team.alone():
        threaded, single = (crew.first(crew.rank or seconds(case(n_updates), count)) for count in (crew.size, 1))
    with timed_sums(crew) as records:
        shared = seconds(case(n_updates))
    summing = np.mean(crew.gather(sum(spent for spent, _ in records)))
    return np.array([single, shared, threaded]) / n_updates, summing / shared, max(size for _, size in records)


def main():
    show = print if team.leads() else lambda text: None
    with team.joined() as crew:
        show(f"| Work | Gradient, MB | One, ms | {crew.size} processes, ms | {crew.size} threads, ms | Summing |")
        show("|---" * 6 + "|")
        for name, (case, n_updates) in CASES.items():
            times, share, size = measure(crew, case, n_updates)
            show(f"| {name} | {size / 1e6:.2g} | {' | '.join(f'{1000 * each:.2f}' for each in times)} | {share:.0%} |")


if __name__ == "__main__":
    main()
