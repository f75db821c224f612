"""The kernels and the steps that are written out in NumPy give what plain PyTorch gives."""

import tracemalloc
from copy import deepcopy

import numpy as np
import pytest
import scipy.sparse
import torch
from deep.samples import clusters
from numpy.testing import assert_allclose, assert_array_equal

import boltzkit as bk
from boltzkit.evaluation.deep_equilibrium import DeepEquilibrium
from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.evaluation.stratified import Stratified
from boltzkit.kernels.backends import backend_for
from boltzkit.models.deep import Folding
from boltzkit.models.layers import Bipartite
from boltzkit.nets.belief import BeliefNetwork
from boltzkit.nets.belief_kernels import BeliefKernels
from boltzkit.nets.consistency import neighbour_distance
from boltzkit.nets.examples import Examples
from boltzkit.nets.fine_tuning import Wishes, choose_lesson
from boltzkit.nets.gaussian_process import DeepKernel, MarginalLoss
from boltzkit.nets.plan import Plan
from boltzkit.nets.posterior import Evidence, Prior
from boltzkit.nets.seeding import CPU, seeded
from boltzkit.nets.training import Training
from boltzkit.nets.unrolled import Unrolled
from boltzkit.nets.unrolled_mean_field import UnrolledMeanField
from boltzkit.units.layer import Layer

WIDTHS = [(5, 3, 2), (1300, 70, 33), (65, 31, 129, 64, 7)]


def scrambled(build):
    with seeded(0):
        network = build().float().eval().requires_grad_(False)
        for name, part in network.state_dict().items():
            if not name.startswith(("kernel", "likelihood")):
                part.normal_(std=2 / part.shape[-1] ** 0.5 if part.ndim == 2 else 0.3)
    return network


def bits(width, gaps=0.0):
    random = np.random.default_rng(0)
    return torch.tensor(np.where(random.random((37, width)) < gaps, np.nan, random.integers(2, size=(37, width))))


def one_by_one(answer, rows):
    return torch.cat([answer(row[None]) for row in rows])


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("widths", WIDTHS, ids=str)
def test_a_belief_network(widths, gaps):
    network, rows = scrambled(lambda: BeliefNetwork(Layer.binary(widths[0]), widths[1:])), bits(widths[0], gaps)
    kernels, plain, draws = BeliefKernels(network), deepcopy(network).double(), Stratified.of(1, rows.numpy())

    def bound(some):
        return kernels.log_mass_bound(some, Stratified.of(1, some.numpy()))

    uniforms = [draws.uniforms(level, width, CPU) for level, width in enumerate(widths[1:-1])]
    assert_allclose(bound(rows), plain.log_mass_bound(rows, uniforms), atol=1e-4)
    assert_allclose(kernels.top_means(rows), plain(plain.fill(rows)), atol=1e-12)
    assert_array_equal(one_by_one(bound, rows), bound(rows))


@pytest.mark.parametrize("widths", WIDTHS, ids=str)
def test_a_deep_machine(widths, monkeypatch):
    network, rows = scrambled(lambda: BeliefNetwork(Layer.binary(widths[0]), widths[1:])), bits(widths[0])
    folding, biases = Folding(network.visible, widths[1:]), [network.means, *(layer.bias for layer in network.up)]
    parameters = folding.fold([layer.weight.T for layer in network.up], biases)
    whole = Equilibrium(Bipartite(backend_for("cpu"), folding.even, folding.odd, *parameters), torch.zeros(0), 0, ())
    machine = DeepEquilibrium(folding, whole, torch.full((folding.even.n_slots,), 0.4))

    def answers(some):
        layers = [machine.layer_means(some, level) for level in range(1, len(widths))]
        return torch.cat([*layers, machine.importance_bound(some, Stratified.of(1, some.numpy()))[:, None]], 1)

    settled = answers(rows)
    assert_array_equal(one_by_one(answers, rows), settled)
    monkeypatch.setattr("boltzkit.evaluation.deep_equilibrium.can_settle", lambda *_: False)
    assert_allclose(settled[:, :-1], answers(rows)[:, :-1], atol=2e-5)
    assert_allclose(settled[:, -1], answers(rows)[:, -1], atol=1e-4)


def assert_same_training(network, examples, loss):
    states = []
    for way in (loss, loss.__call__):
        training = Training(deepcopy(network).requires_grad_(), examples, way, Plan(4, 70, 0.01), 0, CPU)
        while not training.done:
            training.advance()
        states.append(training.state())
    for part in ("optimizer", "history"):
        torch.testing.assert_close(states[0][part], states[1][part], rtol=1e-3, atol=1e-5)


def lesson(has_classes, n_labelled=100):
    with seeded(0):
        rows, targets = torch.rand(100, 12), torch.arange(100) % 3 if has_classes else torch.randn(100, 3)
    return Examples(rows.__getitem__, targets, np.arange(n_labelled))


@pytest.mark.parametrize(("has_classes", "n_labelled", "weight"), [(1, 100, 1), (1, 31, 1), (0, 31, 5), (1, 100, 0)])
@pytest.mark.parametrize("sizes", [(12, 9), (12, 9, 7, 5)], ids=str)
@pytest.mark.parametrize("cls", [Unrolled, UnrolledMeanField])
def test_fine_tuning(cls, sizes, has_classes, n_labelled, weight):
    network, examples = scrambled(lambda: cls(sizes, 3, 0.1, 0.2)), lesson(has_classes, n_labelled)
    assert_same_training(network, examples, choose_lesson(examples, 12, Wishes(None, None, None, None, weight))[0])
    rows = examples.read(np.arange(100))
    assert_allclose(network.in_numpy(rows.numpy()), network(rows), atol=1e-5)


def test_predictions_follow_the_weights_through_training():
    network, examples = scrambled(lambda: Unrolled((12, 9), 3, 0, 0)).requires_grad_(), lesson(True)
    rows, loss = examples.read(np.arange(100)), choose_lesson(examples, 12, Wishes(None, None, None, None, 0))[0]
    network.in_numpy(rows.numpy())
    Training(network, examples, loss, Plan(4, 70, 0.1), 0, CPU).advance()
    assert_allclose(network.in_numpy(rows.numpy()), network(rows).detach(), atol=1e-5)


def test_the_marginal_likelihood_is_gpytorch_s():
    assert_same_training(scrambled(lambda: DeepKernel((12, 9), 3, 0.1, 0)), lesson(False), MarginalLoss())


@pytest.mark.parametrize(("n_features", "noise"), [(1, 1e-4), (20, 0.1)])
def test_a_posterior_of_many_anchors_is_the_textbook_one(n_features, noise):
    features, prior = np.random.default_rng(0).normal(size=(450, n_features)), Prior(3.0, 2.0, noise)
    (seen, new), (known, unknown) = np.split(features, [300]), np.split(np.sin(features[:, :1]), [300])
    kernel = 2 * np.exp(-np.square(features[:, None] - seen).sum(2) / 18)
    weights = np.linalg.solve(kernel[:300] + noise * np.eye(300), kernel[300:].T).T
    means, spreads = weights @ known, np.sqrt(2 + noise - (weights * kernel[300:]).sum(1, keepdims=True))
    evidence = Evidence(prior, seen, 1)
    for part in (slice(100), slice(100, None)):
        evidence.add(seen[part], known[part])
    assert_allclose(prior.predict(evidence.posterior(), new, True), np.c_[means, spreads], atol=2e-3)
    assert_allclose(evidence.misses(new, unknown), (means - unknown) / spreads, atol=0.2)


@pytest.mark.parametrize(("points", "distance"), [([0, 0, 3, 10, 20], 3), ([5, 5], 0), ([1], 0)])
def test_a_copy_is_no_neighbour(points, distance):
    rows = torch.tensor(points, dtype=torch.float32)[:, None]
    assert neighbour_distance(Examples(lambda numbers: rows[torch.tensor(numbers)], rows, np.arange(1))) == distance


@pytest.mark.parametrize(("name", "settings"), [("DBN", {"up_down_iter": 1}), ("DBM", {"pretrain_iter": 1})])
def test_a_caller_s_autocast_changes_nothing(name, settings):
    X = clusters()[0][:60].astype(np.float32)
    X[::3, 0] = np.nan

    def answers():
        model = getattr(bk, name)((4, 3), n_iter=1, random_state=0, **settings).fit(X)
        results = [model.transform(X), model.score_samples(X), model.sample(3), model.impute(X[:3], expected=True)]
        return results + ([model.inverse_transform(results[0])] if name == "DBN" else [])

    with torch.autocast("cpu", torch.bfloat16):
        inside = answers()
    for found, wanted in zip(inside, answers(), strict=True):
        assert_array_equal(found, wanted)


def test_a_narrow_upper_layer_does_not_make_wide_rows_dense_all_at_once():
    X = scipy.sparse.random(4000, 5000, 0.001, "csr", np.float32, np.random.default_rng(0)).ceil()
    model = bk.DBN((8, 4), n_iter=1, up_down_iter=0, algorithm="pcd", gibbs_steps=1).fit(X[:50])
    tracemalloc.start()
    try:
        model.fit(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4000 * 5000 * 4 / 3


def test_a_bad_cell_is_named_by_its_row_in_the_whole_table():
    X = np.tile(clusters()[0][:1], (30_000, 1)).astype(float)
    model, X[-1, 2] = bk.DBN((4, 3), n_iter=1, up_down_iter=0).fit(clusters()[0]), 7
    with pytest.raises(ValueError, match="row 29999, column 2"):
        model.transform(X)
