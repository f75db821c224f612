"""What each of two processes does: ``python team_worker.py``, in a folder with the inputs. The last step is a crash."""

import os
import pickle
import signal
from pathlib import Path

import dimod
import numpy as np
import torch
import torch.distributed as dist
from torch import nn

import boltzkit as bk
from boltzkit import team
from boltzkit.cli.app import run
from boltzkit.estimators.common import resumable
from boltzkit.learning.fit import Fit
from boltzkit.nets.examples import Examples
from boltzkit.nets.losses import mismatch
from boltzkit.nets.plan import Plan
from boltzkit.nets.training import Training

RANDOM = np.random.default_rng(0)
CLASSES = RANDOM.integers(4, size=900)
ALL_ROWS = ((RANDOM.random((4, 16)) < 0.5)[CLASSES] ^ (RANDOM.random((900, 16)) < 0.1)).astype(np.float32)
ALL_ROWS = np.pad(ALL_ROWS, ((0, 0), (0, 304)))  # a narrow table's whole fit would be one piece of work
ROWS, TEST_ROWS = ALL_ROWS[:301], ALL_ROWS[301:]
GLASS = dimod.generators.ran_r(1, 60, seed=0)
FIT = "fit rows.npy --hidden 8 --epochs 60 --batch-size 51 -o"


def rbm(**settings):
    return bk.RBM(8, **{"n_iter": 60, "batch_size": 51, "random_state": 0} | settings)  # 51 does not divide


def trained(normalises):
    torch.manual_seed(0)
    network = nn.Sequential(nn.BatchNorm1d(16) if normalises else nn.Identity(), nn.Linear(16, 4))
    examples = Examples(lambda rows: torch.from_numpy(ROWS[rows, :16]), torch.from_numpy(CLASSES[:301]), np.arange(301))
    training = Training(
        network, examples, lambda net, x, y, _: mismatch(net(x), y), Plan(20, 51, 0.1), 0, torch.device("cpu")
    )

    def descend(rate, _):
        """Adam's steps would hide a gradient of the wrong size."""
        for values in network.parameters():
            values.data -= 10 * rate * values.grad

    training._optimizer.step = descend
    while not training.done:
        training.advance()
    return network.state_dict()


def failure(work):
    try:
        work()
    except BaseException as error:
        return error


def signal_halfway(number, is_target):
    advance = Fit.advance

    def advance_or_stop(fit):
        if fit.progress >= 0.5:
            Fit.advance = advance
            if is_target:
                signal.raise_signal(number)
        advance(fit)

    Fit.advance = advance_or_stop


def fits(rank):
    yield "rbm", rbm().fit(ROWS)
    yield "cd", rbm(algorithm="cd", learning_rate=0.3).fit(ROWS)
    yield "ptt", rbm(algorithm="ptt", n_iter=2).fit(ROWS)
    gapped = np.where(RANDOM.random((301, 16)) < 0.1, np.nan, ROWS[:, :16])
    yield "by the clock", bk.RBM(8, max_time=0.7).fit(gapped)
    yield "mlp", bk.MLPClassifier([16], max_time=0.3).fit(ROWS, CLASSES[:301])
    yield "steady mlp", bk.MLPClassifier([16], n_iter=40, learning_rate=0.02, random_state=0).fit(ROWS, CLASSES[:301])
    yield "dbn", bk.DBNClassifier([8, 8], max_time=0.7).fit(ROWS, CLASSES[:301])
    with team.joined():
        yield "networks", [trained(False), trained(True)]

    signal_halfway(signal.SIGINT, rank == 1)
    stopped = rbm()
    yield "Ctrl-C", failure(lambda: stopped.fit(ROWS, checkpoint=f"stopped-{rank}"))
    yield "resumed", stopped.resume(ROWS)
    stopped = rbm()
    signal_halfway(signal.SIGINT, True)
    with team.alone():
        failure(lambda: stopped.fit(ROWS))
    yield "from one process", stopped.resume(ROWS)


def samples(rank):
    sample = bk.Annealer().sample
    yield "reads", sample(GLASS, num_reads=9, num_sweeps=3)
    yield "one read", sample(GLASS, seed=0)
    yield "timed", sample(GLASS, time_limit=0.05)
    starts = (np.where(np.eye(5, 60), 1, -1), range(60))
    yield "starts", sample(GLASS, initial_states=starts, num_sweeps=0, beta_range=(1, 1))
    failure(lambda: run(f"solve ring.txt --json -o solved-{rank}.json".split()))


def mistakes(rank):
    yield "other data", failure(lambda: rbm().fit(ROWS[rank:]))
    yield "other settings", failure(lambda: rbm(gibbs_steps=1 + rank).fit(ROWS))
    yield "other problem", failure(lambda: bk.Annealer().sample_ising({"a": rank + 1}, {}))
    yield "one fails", failure(lambda: rbm().fit(ROWS[: 0 if rank else 50]))
    with team.alone():
        yield "alone", rank or rbm().fit(ROWS)
    dist.init_process_group("gloo")
    yield "own group", rank or rbm().fit(ROWS)
    with team.together():
        yield "together", rbm().fit(ROWS)
    dist.destroy_process_group()


def main(rank):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background is born deaf to it
    failure(lambda: run(f"fit narrow.npy --model bm --hidden 0 -o general-{rank}".split()))
    failure(lambda: run(f"{FIT} unbroken-{rank}".split()))
    failure(lambda: run(f"sample unbroken-0 -o sampled-{rank}.csv".split()))
    results = dict([*fits(rank), *samples(rank), *mistakes(rank)])
    Path(f"results-{rank}").write_bytes(pickle.dumps(results))
    resumable.CHECKPOINT_SECONDS = -1
    signal_halfway(signal.SIGKILL, rank == 1)
    run(f"{FIT} crashed".split())


if __name__ == "__main__":
    main(int(os.environ["RANK"]))
