"""ImageClassifier from end to end."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from images.samples import arrows, own_module, stripes, write_folder
from PIL import Image
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import boltzkit as bk
from boltzkit.nets import training

X, y = stripes(48)
UNSEEN = stripes(20, seed=1)


def small(network="resnet8", **settings):
    return bk.ImageClassifier(network, **{"n_iter": 5, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def model():
    return small(augmentation={"mirror": True}).fit(X, y)


def test_a_short_run_learns(model):
    assert model.score(*UNSEEN) == 1
    assert model.classes_.tolist() == ["lying", "standing"]
    assert (model.input_shape_, model.recipe_["optimizer"], model.n_iter_) == ((3, 16, 16), "muon", 5)


@pytest.mark.parametrize("network", ["LeNet-5", "multicolumn2"])
def test_handwriting_networks_tell_left_from_right(network):
    model = small(network, n_iter=8).fit(*arrows(128))
    assert model.score(*arrows(50, seed=1)) >= 0.9


def test_every_form_of_the_same_pictures_gives_the_same_answer(model, tmp_path):
    pictures = UNSEEN[0][:4]
    paths = sorted(write_folder(tmp_path, pictures, "aaaa").rglob("*.png"))
    np.save(tmp_path / "all.npy", pictures)
    opaque = np.concatenate([pictures, np.full_like(pictures[..., :1], 255)], 3)
    for form in (
        *(pictures / 255, pictures.astype(np.float32), pictures.astype(np.uint16) * 257, pictures.astype(int)),
        *(pictures.transpose(0, 3, 1, 2), torch.tensor(pictures), np.load(tmp_path / "all.npy", mmap_mode="r")),
        *(opaque, opaque.transpose(0, 3, 1, 2), list(pictures), map(Image.fromarray, pictures)),
        *(tmp_path, paths, pd.Series(map(str, paths), index=[9, 8, 7, 6])),
    ):
        np.testing.assert_allclose(model.predict_proba(form), model.predict_proba(pictures), atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(paths[2]), model.predict_proba(pictures)[2:3], atol=1e-5)


def test_the_network_takes_raw_pixels_and_averages_the_mirror(model):
    pixels = torch.tensor(X[:4]).permute(0, 3, 1, 2).float()
    np.testing.assert_allclose(
        model.network_(pixels.flip(3)).softmax(1).detach(), model.predict_proba(X[:4]), atol=1e-5
    )


@pytest.mark.parametrize("pictures", [X / 255, X.astype(np.uint16) * 16, X * 1e6 - 3])
def test_units_do_not_matter(pictures):
    expected = small(network := bk.nets.ResNet(8), n_iter=1, mixed_precision=False).fit(X, y).predict_proba(X[:4])
    found = small(network, n_iter=1, mixed_precision=False).fit(pictures, y).predict_proba(pictures[:4])
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_pixels_in_other_units_are_refused():
    with pytest.raises(ValueError, match="Scale it"):
        small(n_iter=0).fit(X / 255, y).predict(X.astype(float))
    with pytest.raises(ValueError, match="Scale it"):
        small(n_iter=0).fit(X / 127.5 - 1, y).predict(X)


def test_a_folder_of_mixed_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr("boltzkit.estimators.vision.picture_rows._MOST_KEPT_CELLS", 5000)  # most are read at each pass
    for number, path in enumerate(sorted(write_folder(tmp_path, X, y).rglob("*.png"))):
        with Image.open(path) as image:
            changed = image.convert(["L", "RGBA", "P"][number % 3]).resize((16 + number % 5, 20 - number % 4))
        changed.save(path)
    model = small().fit(tmp_path)
    assert model.score(tmp_path) == model.score(*UNSEEN) == 1
    (tmp_path / "lying" / "notes.jpg").write_text("not a picture")
    with pytest.raises(ValueError, match=r"notes\.jpg is not a picture"):
        model.fit(tmp_path)
    assert model.score(*UNSEEN) == 1


@pytest.mark.parametrize(
    ("settings", "pictures", "message"),
    [
        ({}, X.reshape(48, -1), "Reshape flat rows"),
        ({}, X[0], "single picture"),
        ({}, X[:0], "no pictures"),
        ({}, np.where(np.arange(48)[:, None, None] == 7, np.nan, X[..., 0]), "Picture 7 holds NaN"),
        ({}, [*X[:47], None], "Picture 47"),
        ({"network": "vgg"}, X, "network must be"),
        ({"network": own_module(5)}, X, r"\(1, 2\) logits"),
        ({"network": own_module()}, X[..., 0], r"shape \(1, 16, 16\)"),
        ({"network": "lenet5", "image_size": 64}, X, "28 to 32"),
        ({"image_size": (0, 8)}, X, "image_size"),
        ({"augmentation": {"flip": True}}, X, "not 'flip'"),
        ({"augmentation": {"shift": 4}}, X, "from 0 to 1"),
    ],
)
def test_bad_input_is_explained(settings, pictures, message):
    with pytest.raises(ValueError, match=message):
        small(**settings).fit(pictures, y)


def test_your_own_module_is_copied_and_its_code_is_not_saved(tmp_path):
    module = own_module()
    before = module[0].weight.clone()
    model = small(module).fit(X, y)
    assert module[0].weight.equal(before)
    model.save(tmp_path / "own")
    loaded = bk.load(tmp_path / "own")
    with pytest.raises(NotFittedError, match="attach"):
        loaded.predict(X)
    with pytest.raises(ValueError, match="unlike"):
        loaded.attach(own_module(3))
    np.testing.assert_array_equal(loaded.attach(own_module()).predict_proba(X), model.predict_proba(X))


def test_a_changed_network_of_ours_counts_as_your_own():
    network = bk.nets.LeNet5(2)
    network.squash = torch.nn.ELU()
    model = small(network, n_iter=0).fit(*arrows(4))
    assert isinstance(model.network_.body.squash, torch.nn.ELU)


@pytest.mark.parametrize("network", ["resnet8", bk.nets.LeNet5(activation="relu", pooling="max"), own_module()])
def test_a_resumed_fit_ends_as_an_unbroken_one(network, tmp_path, monkeypatch):
    expected, advance = small(network, n_iter=2).fit(X, y).predict_proba(X), training.Training.advance

    def interrupt(self):
        if self.n_steps >= 3:
            raise KeyboardInterrupt
        advance(self)

    with monkeypatch.context() as patch:
        patch.setattr(training, "_STRETCH_SECONDS", 0)
        patch.setattr(training.Training, "advance", interrupt)
        with pytest.raises(KeyboardInterrupt):
            small(network, n_iter=2).fit(X, y, checkpoint=tmp_path / "paused")
    paused = bk.load(tmp_path / "paused")
    if isinstance(network, torch.nn.Sequential):
        paused.attach(own_module())
    np.testing.assert_array_equal(paused.resume(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("seed", range(1, 6))
def test_any_seed_and_any_few_pictures(seed):
    assert np.isfinite(small(n_iter=1, random_state=seed).fit(X[:seed], y[:seed]).predict_proba(X[:2])).all()


@pytest.mark.parametrize("network", ["resnet8", "lenet5", "multicolumn1"])
def test_torchs_default_type_does_not_matter(network):
    torch.set_default_dtype(torch.float64)
    try:
        assert small(network, n_iter=1).fit(*arrows(8)).predict_proba(X[:2]).dtype == np.float32
    finally:
        torch.set_default_dtype(torch.float32)


def test_cross_validation():
    assert cross_val_score(small(n_iter=8), X, y, cv=2).min() > 0.9


def test_the_first_file_format_opens():
    model = bk.load(Path(__file__).parent / "files" / "images-format-1.safetensors")
    np.testing.assert_allclose(model.predict_proba(UNSEEN[0][:3])[:, 0], [0.02318, 0.96615, 0.02229], atol=1e-4)
