"""The steps that are written out in NumPy are autograd's."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from boltzkit.nets.chain import Chain, add_gradients, input_gradient
from boltzkit.nets.dense import Dense
from boltzkit.nets.examples import Examples
from boltzkit.nets.losses import DenseLoss, StiffLoss
from boltzkit.nets.plan import Plan
from boltzkit.nets.seeding import seeded
from boltzkit.nets.training import Training
from boltzkit.nets.unrolled import Centre


def trained(network, examples, loss):
    training = Training(deepcopy(network), examples, loss, Plan(12, 70, 0.01, weight_decay=0.5), 0, torch.device("cpu"))
    while not training.done:
        training.advance()
    return training.state() | {"optimizer": training._optimizer.state()}


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
@pytest.mark.parametrize("has_classes", [True, False])
def test_training_by_hand_follows_autograd(activation, has_classes):
    with seeded(0):
        network, rows = Dense([64, 9, 7, 3], activation, 0.2, 0.1), torch.randn(100, 64)
        targets = torch.randint(3, (100,)) if has_classes else torch.randn(100, 3).where(rows[:, :3] < 1, np.nan)
    examples, loss = Examples(rows.__getitem__, targets, np.arange(100)), DenseLoss(targets, 3, 0.1)
    assert_same_runs(network, examples, loss)


def test_stiff_weights_by_hand_follow_autograd():
    with seeded(0):
        network, rows, classes = nn.Sequential(nn.Linear(4, 3)), torch.randn(100, 4), torch.randint(3, (100,))
    assert_same_runs(network, Examples(rows.__getitem__, classes, np.arange(100)), StiffLoss(classes, 3, np.arange(4)))


def assert_same_runs(network, examples, loss):
    by_hand, by_autograd = trained(network, examples, loss), trained(network, examples, loss.__call__)
    for part in ("weights", "optimizer", "history"):
        torch.testing.assert_close(by_hand[part], by_autograd[part], rtol=1e-4, atol=1e-5)


def test_a_layer_that_is_used_twice_and_the_inputs_get_their_gradients():
    with seeded(0):
        shared, centre, rows, errors = nn.Linear(4, 4, bias=False), Centre(4), torch.randn(6, 4), torch.randn(6, 4)
    centre.means += 0.3
    layers, tape = nn.Sequential(centre, shared, nn.Sigmoid(), centre, shared), []
    outputs = Chain(layers)(rows.numpy(), tape)
    add_gradients(tape, errors.numpy())
    wanted = layers(rows.requires_grad_())
    gradients = torch.autograd.grad(wanted, [rows, shared.weight], errors)
    found = torch.tensor(outputs), torch.tensor(input_gradient(tape, errors.numpy())), shared.weight.grad
    torch.testing.assert_close(found, (wanted.detach(), *gradients))
