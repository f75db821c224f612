"""The networks are those of their papers."""

import json

import numpy as np
import pytest
import torch
from images.samples import stripes
from safetensors.torch import save_file
from torch import nn

import boltzkit as bk
from boltzkit.nets.multi_column import at_width


def count(module):
    return sum(values.numel() for values in module.parameters())


@pytest.mark.parametrize(
    ("depth", "n_parameters"),
    [
        *[(18, 11_689_512), (34, 21_797_672), (50, 25_557_032), (101, 44_549_160), (152, 60_192_808)],
        *[(20, 269_722), (56, 853_018), (110, 1_727_962)],
    ],
)
def test_resnet_sizes(depth, n_parameters):
    with torch.device("meta"):
        network = bk.nets.ResNet(depth)
    assert count(network) == n_parameters
    weighted = [name for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    assert sum("downsample" not in name for name in weighted) == depth


def test_bottlenecks_shrink_first_as_in_the_paper():
    with torch.device("meta"):
        block, late = bk.nets.ResNet(50).layer2[0], bk.nets.ResNet(50, late_stride=True).layer2[0]
    assert [layer.stride[0] for layer in (block.conv1, block.conv2, late.conv1, late.conv2)] == [2, 1, 1, 2]


def test_narrow_resnet_takes_odd_sizes():
    assert bk.nets.ResNet(8).feature_maps(torch.zeros(2, 3, 15, 21)).shape == (2, 64, 4, 6)


@pytest.mark.parametrize("depth", [0, 2, 19, 6002])
def test_other_depths_are_refused(depth):
    with pytest.raises(ValueError, match="6n"):
        bk.nets.ResNet(depth)


def test_alexnet():
    with torch.device("meta"):
        network = bk.nets.AlexNet()
    assert count(network) == 60_965_224
    convolutions = network.convolutions.to_empty(device="cpu")
    for side in (224, 227):
        assert convolutions(torch.zeros(1, 3, side, side)).shape == (1, 256, 6, 6)


def test_response_normalisation_is_the_papers():
    with torch.device("meta"):
        layer = bk.nets.AlexNet().convolutions[2]
    maps = 100 * torch.rand(2, 9, 3, 3, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(layer(maps), nn.LocalResponseNorm(5, 5 * 1e-4, 0.75, 2)(maps))


def test_lenet5_layer_by_layer():
    network = bk.nets.LeNet5()
    layers = network.c1, network.s2, network.c3, network.s4, network.c5, network.f6
    assert [count(layer) for layer in layers] == [156, 12, 1516, 32, 48_120, 10_164]
    assert count(network) == 60_000
    assert bk.nets.LeNet5(3, activation="relu", pooling="max")(torch.zeros(2, 1, 28, 28)).shape == (2, 3)


def test_lenet5_connection_table():
    table = [
        "X...XXX..XXXX.XX",
        "XX...XXX..XXXX.X",
        "XXX...XXX..X.XXX",
        ".XXX..XXXX..X.XX",
        "..XXX..XXXX.XX.X",
        "...XXX..XXXX.XXX",
    ]
    answers = bk.nets.LeNet5().c3(torch.eye(6)[..., None, None].expand(6, 6, 5, 5)).flatten(1)
    assert ["".join(".X"[int(value != 0)] for value in row) for row in answers] == table


def test_multi_column_averages_probabilities():
    network, pictures = bk.nets.MultiColumn(3), torch.rand(2, 1, 29, 29)
    assert count(network) == 3 * (340 + 20_040 + 54_150 + 1510)
    votes = torch.stack([column(view).softmax(1) for column, view in network.views(pictures)])
    torch.testing.assert_close(network(pictures).exp(), votes.mean(0))
    with torch.device("meta"):
        assert len(bk.nets.MultiColumn().columns) == 35


def test_ink_gets_one_width_unless_it_is_a_line():
    pictures = torch.zeros(4, 1, 29, 29)
    for picture, width in zip(pictures, (9, 19, 2, 0), strict=True):
        picture[0, 5:20, 6 : 6 + width] = 1
    widths = at_width(pictures - 0.4, 12)[:, 0, 10].add(0.4).sum(1)
    np.testing.assert_allclose(widths, [11, 11, 3.2, 0], atol=0.3)


def publish(folder, network, architecture="resnet18"):
    config = {"architecture": architecture, "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), folder / "model.safetensors")


def test_unsuitable_pretrained_folders_are_named(tmp_path):
    publish(tmp_path, bk.nets.ResNet(8))
    with pytest.raises(ValueError, match="not those of a ResNet-18"):
        bk.nets.ResNet.from_pretrained(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(ValueError, match="cut short"):
        bk.nets.ResNet.from_pretrained(tmp_path)
    publish(tmp_path, bk.nets.ResNet(8), "resnet50d")
    with pytest.raises(ValueError, match="plain ResNet"):
        bk.nets.ResNet.from_pretrained(tmp_path)
    with pytest.raises(FileNotFoundError, match="neither a folder"):
        bk.nets.ResNet.from_pretrained(tmp_path / "absent")


def test_hub_weights_give_timms_logits_and_fine_tune():
    network = bk.nets.ResNet.from_pretrained("timm/resnet18.a1_in1k")
    assert network.mean == (0.485, 0.456, 0.406)
    logits = network(torch.arange(3 * 64 * 64.0).mul(0.01).sin().view(1, 3, 64, 64))[0, ::200]
    np.testing.assert_allclose(logits.detach(), [-7.15280, -5.05419, -3.26747, -4.88774, -4.68445], atol=1e-4)
    model = bk.ImageClassifier(network, image_size=40, n_iter=6, random_state=0).fit(*stripes(16))
    assert model.score(*stripes(20, seed=1)) >= 0.9
    assert (model.network_.body.conv1.weight - network.conv1.weight).abs().max() < 0.01
    assert model.network_.body.bn1.running_var.equal(network.bn1.running_var)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_lenets_subsampling_and_squashing_are_the_papers(layout):
    generator = torch.Generator().manual_seed(0)
    maps = 3 * torch.randn(3, 6, 8, 10, generator=generator).to(memory_format=layout)
    network, (gain, bias) = bk.nets.LeNet5(), torch.randn(2, 6, 1, 1, generator=generator)
    network.s2.load_state_dict({"gain": gain.flatten(), "bias": bias.flatten()})
    wanted = 1.7159 * torch.tanh(2 / 3 * (gain * torch.nn.functional.avg_pool2d(maps, 2) + bias))
    for needs_gradient in (True, False):
        with torch.set_grad_enabled(needs_gradient):
            torch.testing.assert_close(network.squash(network.s2(maps)), wanted)
