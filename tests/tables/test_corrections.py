"""What the best guesses for a small table gain from the model's own misses."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy.sparse import csr_array

import boltzkit as bk
from boltzkit.estimators.restricted import corrections


def shop(n_rows, seed):
    """Each of 40 prices belongs to one brand, in no order, and two lengths add up to a third."""
    random, products = np.random.default_rng(seed), np.random.default_rng(0)
    prices, brands = products.normal(50, 10, 40).round(2), products.choice(list("abc"), 40)
    picks, (front, back) = random.integers(40, size=n_rows), random.normal(20, 1, (2, n_rows))
    columns = {"price": prices[picks], "brand": brands[picks], "front": front, "back": back, "whole": front + back}
    return pd.DataFrame(columns)


TRAINING, UNSEEN = shop(300, 1), shop(200, 2)
GAPPED = UNSEEN.assign(brand=None, whole=np.nan)


@pytest.fixture(scope="module")
def rbm():
    return bk.RBM(random_state=0).fit(TRAINING)


def uncorrected(rbm):
    plain = deepcopy(rbm)
    plain._corrections = None
    return plain


def test_exact_values_and_sums_are_used(rbm):
    filled, plain = rbm.impute(GAPPED), uncorrected(rbm).impute(GAPPED)
    assert (filled.brand == UNSEEN.brand).mean() > 0.95 > 0.7 > (plain.brand == UNSEEN.brand).mean()
    assert (filled.whole - UNSEEN.whole).abs().mean() < 0.7 * (plain.whole - UNSEEN.whole).abs().mean()


def test_a_row_gets_the_same_guesses_alone_and_from_a_file(rbm, tmp_path):
    rbm.save(tmp_path / "model")
    assert_frame_equal(bk.load(tmp_path / "model").impute(GAPPED[5:6]), rbm.impute(GAPPED[:20])[5:6])


def test_other_parameters_are_not_corrected(rbm):
    edited = deepcopy(rbm)
    edited.components_ *= 0.5
    assert_frame_equal(edited.impute(GAPPED[:20]), uncorrected(edited).impute(GAPPED[:20]))
    assert deepcopy(rbm).partial_fit(UNSEEN)._corrections is None


def test_held_out_and_weightless_rows_teach_nothing(monkeypatch):
    seen = []
    monkeypatch.setattr(bk.RBM, "_learn_corrections", lambda _, encoding, table, *rest: seen.extend(table[:, 0]))
    table = pd.DataFrame({"row": np.arange(20) + 0.5, "size": TRAINING.front[:20]})
    rbm = bk.RBM(4, validation_fraction=0.2, max_time=0.2).fit(table, sample_weight=np.arange(20) % 2)
    assert len(rbm.held_out_rows_)
    assert set(np.floor(seen)) == set(range(1, 20, 2)) - set(rbm.held_out_rows_)


def test_copies_of_a_row_do_not_vouch_for_each_other(rbm):
    table = rbm._check(TRAINING)

    def learn(rows, weights):
        def independent(cells, n_sweeps):
            return np.tile(rbm._means, (len(cells), 1))

        return corrections.learn_corrections(rbm._encoding, rows, weights, independent, np.inf)

    counts = 1 + np.arange(300) % 3
    repeated, weighted = learn(table.repeat(counts, 0), np.ones(counts.sum())), learn(table, counts)
    assert {one.source for one in repeated} == {0, 1}
    for one, other in zip(repeated, weighted, strict=True):
        np.testing.assert_array_equal(one.effects, other.effects)


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000))
def test_the_gain_is_that_of_refitting_without_each_row(seed):
    random = np.random.default_rng(seed)
    groups, weights = np.arange(30) % 5, random.uniform(0.5, 2, 30)
    misses = (groups - 2.0)[:, None] + random.normal(0, 0.5, (30, 2))

    def gain(penalty):
        peers = weights * (groups[:, None] == groups) * (1 - np.eye(30))
        left = misses - peers @ misses / (peers.sum(1, keepdims=True) + penalty)
        return weights @ (misses**2 - left**2).sum(1)

    found, _ = corrections._regress(csr_array(np.eye(5)[groups]), misses, weights)
    assert found == pytest.approx(max(map(gain, corrections._PENALTIES)))


def test_one_wild_miss_corrects_nothing():
    misses = np.random.default_rng(0).normal(size=(100, 1))
    misses[0] = 1e6
    assert corrections._regress(csr_array(np.eye(50).repeat(2, 0)), misses, np.ones(100)) is None
