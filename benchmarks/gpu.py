"""boltzkit on one GPU beside its peers: ``python benchmarks/gpu.py DATA [rbm spins cuts mnist] [--tiny]``.

    pip install ".[gpu]" rbms thrml "jax[cuda13]" simulated-bifurcation

DATA holds gset/ (see annealer.py) and mnist/binarized.npz. A peer that is not installed is reported as missing.
``--tiny`` runs every line at a small size on the CPU, to check the script; its figures mean nothing.
"""

import argparse
import importlib.util
import math
import os
import statistics
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from annealer import gset_graphs
from likelihood import measure, read

import boltzkit as bk
from boltzkit.estimators.graphs.annealer_inputs import Problem
from boltzkit.kernels.backends import backend_for
from boltzkit.sampling.gibbs import Chains
from boltzkit.sampling.sweeper import Sweeper, random_states

RATE = 0.01
GRAPHED_STEPS = 10  # in one CUDA graph of a peer
RECORDS = {"G1": 0.0155, "G22": 0.429}  # published seconds to the best-known cut


def is_installed(name):
    if not (found := importlib.util.find_spec(name)):
        print(f"    {name} is not installed")
    return found


def seconds(work):
    began = perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return perf_counter() - began


def seconds_each(run, least):
    """For one of the steps that ``run(n_steps)`` takes: the median of three runs that last at least ``least``."""
    n_steps = 4 * GRAPHED_STEPS
    seconds(lambda: run(n_steps))  # compiles
    while seconds(partial(run, n_steps)) < least:
        n_steps *= 2
    return statistics.median(seconds(lambda: run(n_steps)) for _ in range(3)) / n_steps


def repeated(step):
    def run(n_steps):
        for _ in range(n_steps):
            step()

    return run


def graphed(step, device):
    if device == "cpu":
        return repeated(step)
    repeated(step)(3)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        repeated(step)(GRAPHED_STEPS)
    return lambda n_steps: repeated(graph.replay)(n_steps // GRAPHED_STEPS)


class TorchLoop:
    """An RBM as one writes it in PyTorch, with everything, the data too, on the device in one dtype."""

    def __init__(self, rbm, X, n_chains, device, dtype):
        arrays = (rbm.components_.T.copy(), rbm.intercept_visible_, rbm.intercept_hidden_, X, X[:n_chains])
        self.weights, self.a, self.b, self.X, self.v = (torch.tensor(a, device=device, dtype=dtype) for a in arrays)
        self.h, self.rate = torch.bernoulli(self.up(self.v)), RATE / n_chains

    def up(self, v):
        return torch.addmm(self.b, v, self.weights).sigmoid_()

    def sweep(self):
        torch.bernoulli(torch.addmm(self.a, self.h, self.weights.T).sigmoid_(), out=self.v)
        torch.bernoulli(means := self.up(self.v), out=self.h)
        return means

    def batch(self):
        return self.X[torch.randint(len(self.X), (len(self.v),), device=self.X.device)]

    def update(self):
        rows = self.batch()
        positive, negative = self.up(rows), self.sweep()
        self.weights.addmm_(rows.T, positive, alpha=self.rate).addmm_(self.v.T, negative, alpha=-self.rate)
        self.a.add_((rows - self.v).sum(0), alpha=self.rate)
        self.b.add_((positive - negative).sum(0), alpha=self.rate)

    def sweep_products(self):
        return self.v @ self.weights, self.h @ self.weights.T

    def update_products(self):
        return self.sweep_products(), self.v @ self.weights, self.v.T @ self.h, self.v.T @ self.h


def rbms_runs(loop):
    """Its sampler, and the steps of its training loop."""
    from rbms.bernoulli_bernoulli.classes import BBRBM

    model = BBRBM(loop.weights.clone(), loop.a.clone(), loop.b.clone())
    chains, optimizer = model.init_chains(len(loop.v)), torch.optim.SGD(model.parameters(), RATE, maximize=True)
    model.init_grad()

    def update():
        optimizer.zero_grad(set_to_none=False)
        batch = model.init_chains(len(loop.v), start_v=loop.batch())
        chains.update(model.sample_state(chains, 1))
        model.compute_gradient(batch, chains, centered=False)
        optimizer.step()

    return {"sweep": lambda n_steps: model.sample_state(chains, n_steps), "update": repeated(update)}


def our_update(X, n_hidden, n_chains, arguments):
    """Through ``fit``, with its shuffling and checks. Two lengths of fit cancel the time to start and to end."""
    settings = {"learning_rate": RATE, "batch_size": n_chains, "algorithm": "pcd", "gibbs_steps": 1}

    def fit(n_passes):
        return seconds(lambda: bk.RBM(n_hidden, n_iter=n_passes, device=arguments.device, **settings).fit(X))

    short, n_passes = min(fit(16) for _ in range(2)), 32
    while fit(n_passes) < short + 10 * arguments.least:
        n_passes *= 2
    extra = statistics.median(fit(2 * n_passes) - fit(n_passes) for _ in range(3))
    return extra / (n_passes * len(X) / n_chains)


def rbm(arguments):
    X, device = read(arguments.data, "mnist", "train")[: arguments.rows].astype(np.float32), arguments.device
    half = torch.bfloat16 if device == "cpu" else torch.float16
    for n_hidden, n_chains, is_large in arguments.shapes:
        trained = bk.RBM(n_hidden, n_iter=1, random_state=0, device=device).fit(X)
        model = trained._equilibrium().model
        sweeps = model.backend.loop(Chains(model, model.backend.pack(torch.from_numpy(X[:n_chains] > 0))).sweep)
        ours = {"sweep": seconds_each(lambda n_steps, sweeps=sweeps: sweeps.run(n_steps, 0), arguments.least)}
        ours["update"] = our_update(X, n_hidden, n_chains, arguments)
        for work, our_time in ours.items():
            print(f"{X.shape[1]} x {n_hidden}, {n_chains} chains, one {work}: {our_time * 1e6:.1f} µs")
            single, halved = (TorchLoop(trained, X, n_chains, device, dtype) for dtype in (torch.float32, half))
            peers = {
                "eager float32": (repeated(getattr(single, work)), None if is_large else 8),
                "half precision, CUDA graph": (graphed(getattr(halved, work), device), None if is_large else 2),
                "its products alone": (graphed(getattr(halved, f"{work}_products"), device), is_large and 1 / 1.5),
            }
            if is_installed("rbms"):
                peers["rbms"] = rbms_runs(single)[work], None
            for name, (run, target) in peers.items():
                time = seconds_each(run, arguments.least)
                report(name, f"{time * 1e6:.1f} µs", time / our_time, target)


def report(peer, figure, ratio, target):
    verdict = f"; target {target:.2g}x {'met' if ratio >= target else 'missed'}" if target else ""
    print(f"    {peer}: {figure}; boltzkit is {ratio:.2f}x as fast{verdict}", flush=True)


def thrml_seconds(graph, n_chains, n_sweeps):
    """Block Gibbs on the same colour classes, compiled, with all chains in one call."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    from thrml import Block, SamplingSchedule, SpinNode, sample_states
    from thrml.models import IsingEBM, IsingSamplingProgram, hinton_init

    nodes, classes = [SpinNode() for _ in range(graph.n_units)], graph.topology.classes
    edges = [(nodes[first], nodes[second]) for first, second in graph.edges.tolist()]
    model = IsingEBM(nodes, edges, *map(jax.numpy.asarray, (graph.biases, graph.couplings, 1.0)))
    blocks = [Block([nodes[unit] for unit in classes.units[start:stop]]) for start, stop in pairwise(classes.bounds)]
    program, schedule = IsingSamplingProgram(model, blocks, []), SamplingSchedule(n_sweeps, 1, 1)
    run = jax.jit(jax.vmap(lambda key, start: sample_states(key, program, schedule, start, [], [Block(nodes)])))
    keys, starts = (
        jax.random.split(jax.random.key(0), n_chains),
        hinton_init(jax.random.key(1), model, blocks, (n_chains,)),
    )
    print(f"    THRML runs on {jax.devices()[0].device_kind}")
    return min(seconds(lambda: jax.block_until_ready(run(keys, starts))) for _ in range(3))


def graphs(arguments, *names):
    return gset_graphs(argparse.Namespace(data=arguments.data, graphs=["G11"] if arguments.tiny else names))


def spins(arguments):
    n_chains, n_sweeps = arguments.chains, arguments.lengths[2]
    for name, problem, _ in graphs(arguments, "G22", "G55"):
        graph = Problem(problem.bqm).graph
        sweeper, states = Sweeper(graph, device=arguments.device), random_states(n_chains, graph.n_units, 0)
        ours = min(seconds(lambda: sweeper.run(states, np.ones(n_sweeps), 0)) for _ in range(3))  # noqa: B023
        n_updates = states.size * n_sweeps
        print(f"{name}, {n_chains} chains, Gibbs at beta 1, copies included: {n_updates / ours:.3g} updates a second")
        if is_installed("thrml"):
            theirs = thrml_seconds(graph, n_chains, n_sweeps)
            report("THRML", f"{n_updates / theirs:.3g}", theirs / ours, 3)


def time_to_solution(solve, options, goal, arguments):
    """The best over ``options`` of the time in which calls of ``solve`` reach ``goal`` with 99% confidence."""
    results = []
    for option in options:
        solve(*option)  # compiles
        times, energies = zip(*(solve(*option) for _ in range(arguments.trials)), strict=True)
        hits = np.concatenate(energies) <= goal
        log_miss = len(energies[0]) * math.log1p(-min(hits.mean(), 1 - 1e-9))
        n_calls = max(math.log(0.01) / log_miss, 1) if hits.sum() >= 3 else math.inf  # fewer hits could be luck
        results.append((statistics.median(times) * n_calls, f"{option}, {hits.sum()} of {len(hits)} runs hit"))
    return min(results)


def cuts(arguments):
    sizes = list(product((arguments.chains // 8, arguments.chains), arguments.lengths))
    for name, problem, best_known in graphs(arguments, "G1", "G22"):
        bqm, goal = problem.bqm, problem.total_weight - 2 * best_known * (0.9 if arguments.tiny else 1)
        matrix = torch.zeros(bqm.num_variables, bqm.num_variables)
        _, (lower, upper, couplings), _ = bqm.to_numpy_vectors(variable_order=list(bqm.variables))
        matrix[lower, upper] = torch.tensor(couplings, dtype=torch.float32) / 2
        matrix = (matrix + matrix.T).to(arguments.device)

        def anneal(n_reads, n_sweeps, bqm=bqm):
            began = perf_counter()
            result = bk.Annealer(arguments.device).sample(bqm, num_reads=n_reads, num_sweeps=n_sweeps)
            return perf_counter() - began, result.record.energy

        def bifurcate(n_agents, n_steps, mode, heated, matrix=matrix):
            from simulated_bifurcation import minimize

            options = {
                "agents": n_agents,
                "max_steps": n_steps,
                "mode": mode,
                "heated": heated,
                "device": matrix.device,
            }
            began = perf_counter()
            found = minimize(matrix, domain="spin", best_only=False, verbose=False, early_stopping=False, **options)
            energies = found[1].cpu().numpy()
            return perf_counter() - began, energies

        ours, how = time_to_solution(anneal, sizes, goal, arguments)
        print(f"{name}, best-known cut at 99%: {ours:.4g} s with (reads, sweeps) {how}; record {RECORDS.get(name)} s")
        if is_installed("simulated_bifurcation"):
            options = [(*size, *kind) for size in sizes for kind in product(("ballistic", "discrete"), (False, True))]
            theirs, how = time_to_solution(bifurcate, options, goal, arguments)
            if theirs < math.inf:
                report("simulated-bifurcation", f"{theirs:.4g} s with {how}", theirs / ours, 2)
            else:
                print(f"    simulated-bifurcation: too few hits for a time, with any of {len(options)} settings")


def mnist(arguments):
    print("Binarized MNIST; the target is -83 nats, pessimistic")
    print("| Data | Algorithm | Hidden units | Pessimistic | Forward | Independent columns | Fit, s | Score, s |")
    settings = {"n_components": arguments.hidden, "max_time": arguments.max_time, "device": arguments.device}
    measure(arguments.data, "mnist", arguments.part, random_state=0, **settings)


FULL = {"device": "cuda", "rows": None, "least": 0.2, "chains": 4096, "lengths": (100, 300, 1000, 3000, 10_000)}
FULL |= {"trials": 3, "max_time": 300, "shapes": [(512, 128, False), (512, 2048, False), (4096, 8192, True)]}
TINY = {"device": "cpu", "rows": 64, "least": 1e-3, "chains": 16, "lengths": (10, 40, 300), "trials": 1}
TINY |= {"max_time": 0.5, "hidden": 8, "shapes": [(16, 8, False), (16, 16, True)]}

if __name__ == "__main__":
    parts = {part.__name__: part for part in (rbm, spins, cuts, mnist)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--hidden", type=int, default=2048, help="for mnist")
    parser.add_argument("--part", default="test", choices=["valid", "test"], help="Tune on valid only.")
    parsed = parser.parse_args()
    vars(parsed).update(TINY if parsed.tiny else FULL)
    kernels = type(backend_for(parsed.device)).__name__
    print(f"{'CPU' if parsed.tiny else torch.cuda.get_device_name()}, torch {torch.__version__}, {kernels}")
    for part in parsed.parts:
        parts[part](parsed)
