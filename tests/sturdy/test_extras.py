"""A missing extra says how to install it, before any work."""

import re
import sys
import tomllib
from pathlib import Path

import pytest
import torch
from sturdy.zoo import data_for, fitted, new

import boltzkit as bk
from boltzkit.cli.app import run
from boltzkit.extras import PACKAGES
from boltzkit.kernels import devices
from boltzkit.nets.pretrained import read_pretrained


def test_the_advice_agrees_with_the_project_s_extras():
    extras = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    names = {
        extra: " ".join(re.match(r"[\w-]+", line)[0] for line in lines)
        for extra, lines in extras["optional-dependencies"].items()
    }
    assert names == PACKAGES


@pytest.fixture
def replace(monkeypatch):
    """Takes a library away, or puts another in its place. Nothing may be trained or downloaded after that."""

    def replace(library, stand_in=None):
        monkeypatch.setitem(sys.modules, library, stand_in)
        for user in ("boltzkit.nets.gaussian_process", "boltzkit.estimators.vision.proposals"):
            monkeypatch.delitem(sys.modules, user, raising=False)
        monkeypatch.setattr("boltzkit.learning.trainer.Trainer.__init__", None)
        monkeypatch.setattr("boltzkit.nets.resnet.ResNet.from_pretrained", None)

    return replace


@pytest.mark.parametrize(("name", "library", "extra"), [("gp", "gpytorch", "gp"), ("RCNN", "cv2", "detection")])
def test_a_fit_and_a_saved_model(name, library, extra, replace, tmp_path):
    fitted(name).save(tmp_path / "model")
    replace(library)
    with pytest.raises(ModuleNotFoundError, match=f"needs {library}. Run: pip install {PACKAGES[extra]} "):
        new(name).fit(*data_for(name))
    with pytest.raises(ModuleNotFoundError, match=f"pip install {PACKAGES[extra]} "):
        bk.load(tmp_path / "model").predict(data_for(name)[0])


def test_the_hub(replace):
    replace("huggingface_hub")
    with pytest.raises(ModuleNotFoundError, match=r'pip install huggingface_hub .*pip install "\.\[hub\]"'):
        read_pretrained("timm/resnet18.a1_in1k")


def test_export_on_the_command_line(replace, tmp_path, capsys):
    fitted("Perceptron").save(tmp_path / "model")
    replace("onnx")
    with pytest.raises(SystemExit, match="1"):
        run(["export", str(tmp_path / "model"), "-o", str(tmp_path / "model.onnx")])
    assert "Error: This needs onnx. Run: pip install onnx onnxscript " in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux")
def test_a_gpu_that_could_run_triton(monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    with pytest.warns(UserWarning, match="pip install triton"):
        assert not devices.has_kernels(torch.device("cuda"))
