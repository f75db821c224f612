"""Annealing stops early on an easy model, and only then."""

import numpy as np
import pytest
import torch
from rbm.exact import Machine, Magnet

from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.evaluation.partition import round_trip
from boltzkit.evaluation.pilots import race, with_model_shares, witnessed
from boltzkit.models.mixture import Mixture
from boltzkit.sampling.tempering import Cooling, TemperedChains

MAGNET = Magnet(coupling=0.1)


@pytest.fixture
def steps(monkeypatch):
    """The chains times the steps of each annealing."""
    counts, anneal = [], TemperedChains.anneal

    def counted(chains, n_steps, *arguments):
        counts.append(chains.n_chains * n_steps)
        return anneal(chains, n_steps, *arguments)

    monkeypatch.setattr(TemperedChains, "anneal", counted)
    return counts


def magnet_path(share_up, field=MAGNET.field):
    model = MAGNET._replace(field=field).machine().rbm()._equilibrium().model
    fields = torch.tensor([[-4.0], [4.0]]).expand(2, MAGNET.n)
    return Cooling(model, Mixture(model.backend, model.visible, fields, torch.tensor([1 - share_up, share_up]).log()))


def states_down_but_one(model):
    return model.backend.pack((torch.arange(100) == 99)[:, None].repeat(1, MAGNET.n))


def test_an_easy_model_takes_little_annealing(steps):
    block = Machine.random(3, 3).at(0.3)
    rbm = block.copies(20).rbm()
    assert rbm.log_partition().value == pytest.approx(20 * block.log_partition(), abs=0.08)
    rbm.sample(100)
    assert sum(steps) < 200_000


def test_few_chains_still_give_no_sample_twice(monkeypatch):
    monkeypatch.setattr("boltzkit.sampling.gibbs.Chains.finish", lambda chains, *_: (chains.visible_rows(),) * 2)
    equilibrium = Machine.random(3, 3).at(0.5).copies(30).rbm()._equilibrium()
    samples, _ = equilibrium.sample(1000, torch.full((90,), torch.nan), seed=0)
    assert len(samples.unique(dim=0)) >= 995


def test_one_witness_exposes_a_mode_that_tight_weights_have_missed():
    path = magnet_path(share_up=1e-30)
    witnesses = states_down_but_one(path.model)
    trip = round_trip(path, witnesses, 64, 4, seed=0)
    assert trip.heaviest < 4
    assert witnessed(trip, witnesses, seed=0).heaviest > 1e6


def test_a_path_that_ends_below_another_loses_however_tight_it_is():
    blind, whole = magnet_path(share_up=1e-30, field=0.1), magnet_path(share_up=0.5, field=0.1)
    witnesses = states_down_but_one(whole.model)
    best, is_done = race([whole, blind], witnesses, 4, 0, lambda pilot: pilot if pilot.path is blind else None)
    assert best.path is whole
    assert not is_done


def test_a_mixture_takes_the_shares_of_the_model_even_in_a_mode_that_it_had_all_but_lost():
    shares = with_model_shares(magnet_path(share_up=1e-6), 64, seed=0).mixture.log_shares.exp()
    assert float(shares[1]) == pytest.approx(MAGNET.share_up(), abs=0.05)


def test_holding_some_units_can_make_a_light_mode_the_heaviest():
    magnet = Magnet(field=-0.12)
    samples = magnet.machine().rbm().sample(300, given={0: 1, 1: 1})
    assert magnet.share_up() < 0.001
    assert (samples.mean(1) > 0.5).mean() == pytest.approx(magnet.share_up(2), abs=0.1)


@pytest.mark.parametrize("seed", range(2))
def test_a_narrow_mode_that_holds_the_mass_is_found(seed):
    signs, depth = np.random.default_rng(seed).choice([-1.0, 1.0], 100), 8
    weights, hidden_bias = np.zeros((30, 100)), np.zeros(30)
    weights[:6], hidden_bias[:6] = 4 * signs / 6, (depth - (np.logaddexp(0, 4 * signs) - np.log(2)).sum()) / 6
    truth = Machine(weights[:6], np.zeros(100), hidden_bias[:6]).rbm().log_partition().value + 24 * np.log(2)
    model = Machine(weights, np.zeros(100), hidden_bias).rbm()._equilibrium().model
    equilibrium = Equilibrium(model, torch.zeros(0, 100, dtype=torch.bool), seed)
    samples, _ = equilibrium.sample(50, torch.full((100,), torch.nan), seed)
    assert (samples.numpy() == (signs > 0)).mean() > 0.95
    assert equilibrium.log_partition.value == pytest.approx(truth, abs=0.1)


def wells(signs, log_masses, n_idle=0):
    """A narrow mode at each row of ``signs``, beside a broad one of mass 1."""
    weights = np.pad(4 * signs, ((0, n_idle), (0, 0)))
    hidden_bias = np.pad(log_masses, (0, n_idle)) - (np.logaddexp(0, weights) - np.log(2)).sum(1)
    return Machine(weights, np.zeros(signs.shape[1]), hidden_bias).rbm()._equilibrium().model


@pytest.mark.parametrize("seed", [8, 9, 10])  # where neither the witnesses nor annealing reach it
def test_holding_some_units_leads_into_a_mode_that_had_no_witness(seed):
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (10, 80))
    model = wells(signs, np.r_[-9.0, np.zeros(9)], n_idle=20)
    values = torch.tensor(np.where(np.arange(80) < 24, signs[0] > 0, np.nan)).float()  # worth 16 nats
    samples, _ = Equilibrium(model, torch.from_numpy(signs[1:] > 0), seed).sample(30, values, seed)
    assert (samples.numpy() == (signs[0, 24:] > 0)).mean() > 0.9


@pytest.mark.parametrize("seed", range(2))
def test_scouts_in_a_broad_mode_take_no_component_from_a_narrow_one(seed):
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (30, 120))
    equilibrium = Equilibrium(wells(signs, np.full(30, 3.0)), torch.from_numpy(signs > 0), seed)
    centres, mixtures = torch.from_numpy(signs > 0).float(), (equilibrium.mixture, equilibrium._mixture_path.mixture)
    before, after = (mixture.log_evidence(centres).max(1).values for mixture in mixtures)
    assert (before > -15).sum() >= 15
    assert after[before > -15].min() > -20
