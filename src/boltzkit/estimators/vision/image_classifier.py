"""Convolutional networks that classify pictures."""

import math
import os
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import asdict, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Interval
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from boltzkit.estimators.common.resumable import Checkpoint, Moment
from boltzkit.estimators.common.settings import AUTO, LOOP_CONSTRAINTS, chosen
from boltzkit.estimators.supervised.feed_forward import FeedForward
from boltzkit.estimators.supervised.job import Job
from boltzkit.estimators.supervised.predictors import Classifier
from boltzkit.estimators.vision.blueprints import FAMILIES, OWN, Blueprint, blueprint_of
from boltzkit.estimators.vision.picture_folders import with_labels
from boltzkit.estimators.vision.picture_rows import PictureInputs, PictureRows
from boltzkit.kernels.streams import generator
from boltzkit.nets.augmentation import Augmentation
from boltzkit.nets.muon import muon_products
from boltzkit.nets.picture_network import PictureNetwork, augmented
from boltzkit.nets.picture_traits import has_plain_background, suited_augmentation
from boltzkit.nets.plan import Plan
from boltzkit.nets.seeding import seeded
from boltzkit.nets.weights import import_weights

_SAMPLE_CELLS, _FEWEST_SAMPLED, _MOST_SAMPLED = 2**23, 200, 2000
_SMALLEST_BATCH, _STEPS_IN_A_PASS = 16, 64
_LONG_RUN = 200  # steps: enough to get used to a second size
_CHEAP_STEP = 5e9  # multiply-adds
_MOST_MAP_CELLS = 2**17
_NEW_LAYER_RATE = 100  # times that of the pretrained layers


class ImageClassifier(Classifier, FeedForward):
    """A convolutional network that classifies pictures. See docs/images.md.

    ``X`` is an array of shape (n, height, width), (n, channels, height, width) or (n, height, width, channels); a list
    of paths, PIL images or arrays, of any sizes; or a folder with a subfolder for each class, and then no ``y``.

    Parameters
    ----------
    network : str, path or torch.nn.Module, default="resnet20"
        ``"lenet5"``, ``"alexnet"``, ``"multicolumn"`` (5 columns, or as in ``"multicolumn35"``), ``"resnet"`` with a
        depth, a pretrained ResNet's hub name or folder, or a module from pictures to logits, which is copied.
    image_size : int, (height, width) or "auto"
        What pictures are resized to: by default their typical size, within what suits the network.
    augmentation : dict, "auto" or None
        ``"auto"`` is chosen from the pictures, and a dict overrides parts of that: ``shift``, ``scale`` and ``elastic``
        as shares of the side, ``rotation`` in degrees, and ``mirror``, which also averages predictions over both ways.
    learning_rate, batch_size, weight_decay : number or "auto"
    n_iter : int or "auto"
        Passes over the pictures.
    mixed_precision : bool or "auto"
        Whether to train in bfloat16: by default where the hardware has it.
    max_time : float, optional
        Seconds. The learning rate's schedule is shortened to end by then.
    random_state : int, RandomState or None
    device : str or torch.device, default="auto"
    verbose : bool, default=0

    Attributes
    ----------
    classes_ : array
    network_ : torch.nn.Module
        From float32 pixels of shape ``(n, *input_shape_)``, in the units of the training pictures, to logits.
    input_shape_ : (channels, height, width)
    augmentation_, recipe_ : dict
        What was chosen.
    history_ : list of dict
        The training loss over the run.
    """

    _inputs_class = PictureInputs
    _inputs: PictureInputs
    _stored = (*FeedForward._stored, "augmentation_")
    augmentation_: dict[str, Any]
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = LOOP_CONSTRAINTS | {
        "network": [str, os.PathLike, nn.Module, None],
        "image_size": [Interval(Integral, 1, None, closed="left"), tuple, list, AUTO],
        "augmentation": [Mapping, AUTO, None],
        "mixed_precision": ["boolean", AUTO],
    }

    def __init__(
        self,
        network: Any = "resnet20",
        *,
        image_size: int | tuple[int, int] | str = "auto",
        augmentation: Mapping[str, Any] | str | None = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        weight_decay: float | str = "auto",
        mixed_precision: bool | str = "auto",
        max_time: float | None = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        self.network, self.image_size, self.augmentation = network, image_size, augmentation
        self.learning_rate, self.batch_size, self.n_iter = learning_rate, batch_size, n_iter
        self.weight_decay, self.mixed_precision, self.max_time = weight_decay, mixed_precision, max_time
        self.random_state, self.device, self.verbose = random_state, device, verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    @property
    def input_shape_(self) -> tuple[int, int, int]:
        return self._inputs.shape

    def fit(self, X: Any, y: Any = None, *, checkpoint: Checkpoint = None) -> Self:
        """Train from the start. ``checkpoint`` is where to save the unfinished model every 30 seconds and on Ctrl-C."""
        return super().fit(*with_labels(X, y), checkpoint=checkpoint)

    def resume(self, X: Any, y: Any = None, *, checkpoint: Checkpoint = None) -> Self:
        """Finish an interrupted fit on the same pictures."""
        self._check_attached()
        return super().resume(*with_labels(X, y), checkpoint=checkpoint)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy on the pictures that have a label."""
        return super().score(*with_labels(X, y), sample_weight)

    def attach(self, module: nn.Module) -> Self:
        """After ``bk.load``, give a model of your own module an instance of it: the file has only the weights."""
        if not self._lacks_module:
            raise ValueError("Only a model that was loaded without its module needs one attached.")
        try:
            network = import_weights(self._build(**self._architecture, own=module).float(), self._loose_weights)
        except RuntimeError as error:
            raise ValueError(f"This module is unlike the one that was saved. {error}") from error
        self.network, self.network_ = module, network.eval()
        del self._loose_weights
        return self

    def _shares_work(self) -> bool:
        return True

    def _learn_inputs(self, probe: BaseEstimator, X: Any) -> tuple[PictureInputs, PictureRows]:
        rows = PictureInputs.learn(X)
        return rows.inputs, rows

    def _build(self, own: nn.Module | None = None, **architecture: Any) -> nn.Module:
        family, settings = architecture.pop("family"), architecture.pop("settings")
        if family == OWN:
            return PictureNetwork(deepcopy(self.network if own is None else own), **architecture)
        return PictureNetwork(FAMILIES[family](**settings).to(memory_format=torch.channels_last), **architecture)

    def _teach(self, job: Job) -> Iterator[Moment]:
        if job.notes:  # resumed: the first weights, which may have come from the hub, are not needed again
            self._resize(job, self.input_shape_)
            network, augmentation = self._new_network(job, **self._architecture), Augmentation(**self.augmentation_)
            plan = Plan(**self.recipe_)
        else:
            network, augmentation, plan = self._design(job)
        job.learned["augmentation_"] = asdict(augmentation)
        n_passes = max(round(plan.n_steps * plan.batch_size / len(job.labelled)), 2)
        # A ResNet takes any size, and while the rate is high it learns as much from fewer pixels.
        is_resnet, side = job.learned["_architecture"]["family"] == "resnet", min(job.learned["_inputs"].shape[1:])
        starts_small = is_resnet and side >= 32 and plan.n_steps >= _LONG_RUN and not network.is_pretrained
        yield from self._train(job, network, augmented(augmentation, n_passes, starts_small), plan, is_last=True)
        if not network.is_pretrained:
            self._settle_statistics(job, network)

    def _design(self, job: Job) -> tuple[nn.Module, Augmentation, Plan]:
        blueprint = blueprint_of(self.network)
        shape = blueprint.input_shape(job.learned["_inputs"].shape, self.image_size)
        self._resize(job, shape)
        count = np.clip(_SAMPLE_CELLS // job.rows.width, _FEWEST_SAMPLED, _MOST_SAMPLED)
        pictures, classes = self._sample(job, count)
        augmentation = self._augmentation_for(pictures, classes)
        blueprint = blueprint.for_data(job.n_outputs, shape[0], has_plain_background(pictures))
        architecture: dict[str, Any] = {"family": blueprint.family, "settings": blueprint.settings}
        architecture |= blueprint.normalisation(pictures)
        architecture |= {"mirrors": bool(augmentation.mirror), "is_pretrained": blueprint.is_pretrained}
        try:
            network: Any = self._new_network(job, **architecture)
        except RuntimeError as error:
            raise ValueError(f"The network cannot take pictures of the shape {shape}: {error}") from error
        blueprint.start(network.body)
        with torch.no_grad():
            if blueprint.family == OWN and (found := tuple(network(pictures[:1]).shape)) != (1, job.n_outputs):
                raise ValueError(f"The network must give (1, {job.n_outputs}) logits for a picture, not {found}.")
        return network, augmentation, self._plan(job, blueprint, network)

    def _resize(self, job: Job, shape: tuple[int, int, int]) -> None:
        assert isinstance(job.rows, PictureRows)
        job.learned["_inputs"] = replace(job.rows.inputs, shape=shape)
        job.rows = replace(job.rows, inputs=job.learned["_inputs"])

    def _sample(self, job: Job, count: int) -> tuple[Tensor, Tensor]:
        rows = generator(job.seed, 2).permutation(job.labelled)[:count]
        return job.examples.batch(rows, torch.device("cpu"))

    def _augmentation_for(self, pictures: Tensor, classes: Tensor) -> Augmentation:
        if self.augmentation is None:
            return Augmentation()
        changes = {} if isinstance(self.augmentation, str) else self.augmentation
        suited = asdict(suited_augmentation(pictures, classes))
        if unknown := set(changes) - set(suited):
            raise ValueError(f"augmentation takes {', '.join(suited)}, not {', '.join(map(repr, unknown))}.")
        return Augmentation(**suited | {name: np.asarray(value).tolist() for name, value in changes.items()})

    def _plan(self, job: Job, blueprint: Blueprint, network: nn.Module) -> Plan:
        habits, n_rows = blueprint.habits, len(job.labelled)
        roomy = 2 ** round(math.log2(max(n_rows / _STEPS_IN_A_PASS, _SMALLEST_BATCH)))
        batch_size = min(chosen(self.batch_size, min(habits.batch_size, roomy)), n_rows)
        n_passes = chosen(self.n_iter, max(habits.n_passes, habits.fewest_steps * batch_size / n_rows))
        # Muon needs fewer passes than Adam, but its step can cost more than a batch of a wide network.
        is_cheap = muon_products(network.parameters()) < max(job.learned["_n_products"] * batch_size, _CHEAP_STEP)
        return Plan(
            n_steps=math.ceil(n_passes * n_rows / batch_size),
            batch_size=batch_size,
            learning_rate=chosen(self.learning_rate, habits.learning_rate),
            optimizer="muon" if is_cheap and blueprint.family != OWN and not blueprint.is_pretrained else "adam",
            weight_decay=chosen(self.weight_decay, habits.weight_decay),
            rate_factors={"body.fc.": _NEW_LAYER_RATE} if blueprint.is_pretrained else {},
        )

    def _settle_statistics(self, job: Job, network: nn.Module) -> None:
        """Measure what batch normalisation needs on undistorted pictures: its running means lag in a short run."""
        history, size = job.learned["history_"], job.learned["recipe_"]["batch_size"]
        if history and any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()):
            pictures = self._sample(job, 2 * size * min(history[-1]["updates"] // 10 + 1, 16))[0]
            device = next(network.parameters()).device
            with seeded(0, device):
                update_bn(pictures.tensor_split(max(len(pictures) // (2 * size), 1)), network, device)

    @property
    def _lacks_module(self) -> bool:
        return hasattr(self, "_loose_weights") and not hasattr(self, "network_")

    def _check_attached(self) -> None:
        if self._lacks_module:
            raise NotFittedError("A model file holds the weights of your module but not its code. Call attach(module).")

    def _check_fitted(self) -> None:
        self._check_attached()
        super()._check_fitted()

    def _widest_layer(self, device: torch.device) -> int:
        """On a CPU, the maps of a block of small pictures then stay in the cache."""
        in_maps = min(8 * math.prod(self.input_shape_[1:]), _MOST_MAP_CELLS)
        return max(in_maps * (device.type == "cpu"), super()._widest_layer(device))

    def _identify(self, fingerprint: str, paused: dict[str, Any] | None) -> dict[str, Any]:
        identity = super()._identify(fingerprint, paused)
        if not isinstance(self.network, str | os.PathLike):
            del identity["network"]  # a file does not keep a module as a setting
        return identity

    def _saved_parameters(self) -> dict[str, Any]:
        name = os.fspath(self.network) if isinstance(self.network, str | os.PathLike) else None
        return super()._saved_parameters() | {"network": name}

    def _export_state(self) -> dict[str, Any]:
        self._check_attached()
        return super()._export_state()

    def _import_state(self, state: dict[str, Any]) -> Self:
        if state["architecture"]["family"] == OWN:
            self._loose_weights, state = state["network"], state | {"network": None}
        return super()._import_state(state)
