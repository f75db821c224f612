"""Object detection by regions with CNN features."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from PIL import Image, ImageColor, ImageDraw, ImageFont
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from boltzkit.estimators.common.budget import Budget
from boltzkit.estimators.common.model_file import Storable
from boltzkit.estimators.common.progress import progress_bar
from boltzkit.estimators.common.settings import AUTO, COMMON_CONSTRAINTS, LOOP_CONSTRAINTS, chosen, draw_seed
from boltzkit.estimators.supervised.targets import Classes, as_array
from boltzkit.estimators.vision.scenes import boxes_on, list_pictures, list_scenes, read_colour
from boltzkit.estimators.vision.voc import Objects
from boltzkit.kernels.cpu.tasks import in_parallel
from boltzkit.kernels.cpu.threads import thread_count
from boltzkit.kernels.devices import device_for
from boltzkit.kernels.streams import derive
from boltzkit.learning.interrupts import uninterrupted
from boltzkit.nets import boxes as geometry
from boltzkit.nets.cost import gains_from_bfloat16
from boltzkit.nets.examples import Examples
from boltzkit.nets.plan import Plan
from boltzkit.nets.precision import own_precision
from boltzkit.nets.regions import Describer, Head, detection_loss, training_regions, trunk_of
from boltzkit.nets.resnet import ResNet
from boltzkit.nets.seeding import seeded
from boltzkit.nets.training import Training
from boltzkit.nets.weights import adopt_weights, export_weights, prepared, rebuilt, undrawn

_REGIONS, _FEWEST_EACH, _MOST_EACH = 20_000, 32, 256  # to learn from: in all, and in each picture
_HIDDEN_UNITS, _BATCH_SIZE, _PASSES, _FEWEST_STEPS = 256, 128, 5, 200
_SHARE_FOR_FEATURES = 0.8  # of max_time
_PICTURE_SECONDS = 0.5  # on a CPU, roughly
_LONGEST_WARP = 512
_LEAST_SCORE, _MOST_DETECTIONS = 0.05, 100

Detections = dict[str, Any]


class RCNN(Storable, BaseEstimator):
    """Finds objects in pictures, after Girshick, Donahue, Darrell and Malik (2014). Needs the extra "detection".

    Selective search proposes regions. Each is warped to a square and described by a pretrained ResNet, which stays as
    it is. A small network learns each class's score and box correction, and overlapping boxes are suppressed.

    A box is left, top, right and bottom, in pixels from the picture's top left corner.

    Parameters
    ----------
    backbone : str or path, default="timm/resnet18.a1_in1k"
        A ResNet on the Hugging Face hub or in a folder. Only ``fit`` reads it: a model file holds its weights.
    n_proposals : int, default=200
        The most regions of a picture. Time grows in proportion.
    search_size : int, default=192
        Selective search sees a picture shrunk to this many pixels squared. Raise it for objects that are less than
        about 6 pixels wide at that size.
    warp_size : int, default=64
        The side of a warped region. Time grows with its square. The paper's is 227.
    max_overlap : float, default=0.4
        Of two boxes of a class with a larger intersection over union, the weaker is dropped.
    n_iter : int or "auto", default="auto"
        Passes over the training regions.
    mixed_precision : bool or "auto", default="auto"
        bfloat16; by default where the hardware has it.
    max_time : float, optional
        Seconds for ``fit``, once the backbone is loaded. It uses as many pictures as it has time for.
    random_state : int, RandomState or None
    device : str, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    classes_ : ndarray
    n_pictures_ : int
        How many ``fit`` used.
    backbone_, head_ : torch.nn.Module
    history_ : list of dict
        The head's training loss.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = COMMON_CONSTRAINTS | {
        "backbone": [str, os.PathLike],
        "n_proposals": [Interval(Integral, 1, 5000, closed="both")],
        "search_size": [Interval(Integral, 16, 2048, closed="both")],
        "warp_size": [Interval(Integral, 16, _LONGEST_WARP, closed="both")],
        "max_overlap": [Interval(Real, 0, 1, closed="both")],
        "n_iter": LOOP_CONSTRAINTS["n_iter"],
        "mixed_precision": ["boolean", AUTO],
    }

    def __init__(
        self,
        backbone: str | os.PathLike[str] = "timm/resnet18.a1_in1k",
        *,
        n_proposals: int = 200,
        search_size: int = 192,
        warp_size: int = 64,
        max_overlap: float = 0.4,
        n_iter: int | str = "auto",
        mixed_precision: bool | str = "auto",
        max_time: float | None = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        self.backbone, self.n_proposals, self.search_size = backbone, n_proposals, search_size
        self.warp_size, self.max_overlap, self.n_iter = warp_size, max_overlap, n_iter
        self.mixed_precision, self.max_time = mixed_precision, max_time
        self.random_state, self.device, self.verbose = random_state, device, verbose

    @torch.inference_mode(False)
    @own_precision()
    def fit(self, images: Any, annotations: Any = None) -> Self:
        """Learn from pictures and their objects.

        Parameters
        ----------
        images : sequence of paths, PIL images or arrays; or a folder; or a list such as ``ImageSets/Main/train.txt``
            Of a Pascal VOC folder, the pictures in ``ImageSets/Main/test.txt`` are left out.
        annotations : sequence or folder, optional
            For each picture a VOC XML path, a pair of boxes and labels, or a dict of "boxes", "labels" and perhaps
            "difficult". A folder of XML files is matched by name. A VOC folder or list brings its own.
        """
        self._validate_params()
        scenes, seed = list_scenes(images, annotations, for_test=False), draw_seed(self.random_state)
        labels = [label for _, objects in scenes for label in np.array(objects.labels, object)[~objects.difficult]]
        if not labels:
            raise ValueError("The annotations hold no object to learn from.")
        classes, _, labelled = Classes.learn(as_array(labels, len(labels)), None)
        if len(labelled) < len(labels):
            raise ValueError("Every box needs a label, but some are empty or NaN.")
        lessons = self._lessons(scenes, classes, seed)  # a missing extra is named before the download
        trunk, budget = trunk_of(ResNet.from_pretrained(self.backbone)), Budget(self.max_time)
        with progress_bar(bool(self.verbose)) as show:
            features, targets, describe = [], [], self._describer(trunk, len(scenes))
            for regions, goals in lessons:
                features.append(describe(regions).bfloat16())
                targets.append(goals)
                show("Describing regions", len(features) / len(scenes))
                if budget.has_used(_SHARE_FOR_FEATURES):
                    break
            n_pictures, time_left = len(features), budget.seconds_left()
            training = self._training(torch.cat(features), torch.cat(targets), classes.n_outputs, seed, time_left)
            del features
            while not training.done:
                training.advance()
                show("Training", training.progress)
        with uninterrupted():
            self._classes, self._side, self.n_pictures_ = classes, int(self.warp_size), n_pictures
            self.backbone_, self.head_, self.history_ = trunk, training.network.cpu(), training.history
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self._classes.labels

    def _hardware(self, n_pictures: int) -> tuple[torch.device, bool]:
        device = device_for(self.device, n_pictures * _PICTURE_SECONDS)
        return device, chosen(self.mixed_precision, gains_from_bfloat16(device, math.inf))

    def _describer(self, trunk: ResNet, n_pictures: int) -> Describer:
        hardware = self._hardware(n_pictures)
        return prepared(trunk, hardware, lambda: Describer(trunk, *hardware))

    def _lessons(
        self, scenes: list[tuple[Any, Objects]], classes: Classes, seed: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each picture's warped regions and their targets, in a random order that shows every class early."""
        from boltzkit.estimators.vision.proposals import propose, warp

        places = {label: place for place, label in enumerate(classes.labels.tolist())}
        numbers = [np.array([places.get(label, 0) for label in objects.labels], int) for _, objects in scenes]
        counts = np.bincount(np.concatenate(numbers), minlength=len(places))
        n_regions = int(np.clip(_REGIONS // len(scenes), _FEWEST_EACH, _MOST_EACH))

        def lesson(index: int) -> tuple[Tensor, Tensor]:
            picture, objects = read_colour(scenes[index][0]), scenes[index][1]
            truth, proposed = boxes_on(picture, objects), propose(picture, self.search_size, self.n_proposals)
            shares = np.where(objects.difficult, 0, counts[numbers[index]] ** -0.5)
            random = np.random.default_rng([seed, index])
            boxes, goals = training_regions(proposed, truth, numbers[index], shares, picture.shape, n_regions, random)
            return torch.from_numpy(warp(picture, boxes, self.warp_size)), torch.from_numpy(goals).float()

        order = np.random.default_rng(seed).permutation(len(scenes)).tolist()
        firsts = {number: index for index in reversed(order) for number in numbers[index]}
        return _in_waves(lesson, list(dict.fromkeys([*firsts.values(), *order])))

    def _training(
        self, features: Tensor, targets: Tensor, n_classes: int, seed: int, seconds: float | None
    ) -> Training:
        with seeded(derive(seed, 0)):
            head = Head(features.shape[1], _HIDDEN_UNITS, n_classes).float()
        head.standardise(features[:: len(features) // 2000 + 1].float())
        examples = Examples(lambda rows: features[rows].float(), targets, np.arange(len(features)))
        n_passes = chosen(self.n_iter, max(_PASSES, _FEWEST_STEPS * _BATCH_SIZE / max(len(features), _BATCH_SIZE)))
        device, mixes = self._hardware(len(features) // _FEWEST_EACH)
        n_steps = math.ceil(n_passes * max(len(features) / _BATCH_SIZE, 1))
        plan = Plan(n_steps, _BATCH_SIZE, 1e-3, weight_decay=0.1, mixed_precision=mixes, max_time=seconds)
        return Training(head, examples, detection_loss, plan, derive(seed, 1), device)

    @own_precision()
    def predict(self, images: Any, min_score: float = _LEAST_SCORE) -> list[Detections]:
        """For each picture a dict of at most 100 "boxes", with their "labels" and "scores", best first.

        ``images`` is as for ``fit``, or one picture. A folder gives all of its pictures, in order of name. The dict
        of a picture that comes from a file also has its "path".
        """
        return [found for _, found in self._detect(list_pictures(images), min_score)]

    def _detect(self, pictures: list[Any], min_score: float) -> Iterator[tuple[np.ndarray, Detections]]:
        from boltzkit.estimators.vision.proposals import propose, warp

        check_is_fitted(self, "head_")
        self._validate_params()
        describe = self._describer(self.backbone_, len(pictures))

        def search(source: Any) -> tuple[np.ndarray, np.ndarray]:
            picture = read_colour(source)
            return picture, propose(picture, self.search_size, self.n_proposals)

        with progress_bar(bool(self.verbose)) as show:
            for index, (picture, proposed) in enumerate(_in_waves(search, pictures)):
                features = describe(torch.from_numpy(warp(picture, proposed, self._side)))
                found = self._decide(features, proposed, picture.shape, min_score)
                if isinstance(pictures[index], str | os.PathLike):
                    found["path"] = os.fspath(pictures[index])
                yield picture, found
                show("Detecting", (index + 1) / len(pictures))

    def _decide(self, features: Tensor, proposed: np.ndarray, shape: tuple[int, ...], min_score: float) -> Detections:
        with torch.no_grad():
            logits, steps = self.head_(features.float())
        chances = logits.softmax(1)[:, 1:].numpy()
        regions, numbers = np.nonzero(chances >= min_score)
        boxes = geometry.clipped(geometry.corrected(proposed[regions], steps.numpy()[regions, numbers]), shape)
        is_inside = (geometry.sizes(boxes) > 0).all(1)
        boxes, numbers, scores = boxes[is_inside], numbers[is_inside], chances[regions, numbers][is_inside]
        apart = boxes + numbers[:, None] * (max(shape) + 1)  # so that only boxes of one class overlap
        kept = geometry.suppress(apart, scores, self.max_overlap, _MOST_DETECTIONS)
        return {"boxes": boxes[kept], "labels": self.classes_[numbers[kept]], "scores": scores[kept]}

    @own_precision()
    def score(self, images: Any, annotations: Any = None, iou: float = 0.5) -> float:
        """Pascal VOC's mean average precision over the annotated classes. Difficult objects count neither way.

        The arguments are as for ``fit``. Of a VOC folder with ``ImageSets/Main/test.txt``, only those pictures count.
        """
        scenes, records = list_scenes(images, annotations, for_test=True), dict[Any, list[Any]]()
        detections = self._detect([picture for picture, _ in scenes], _LEAST_SCORE)
        for (_, objects), (picture, found) in zip(scenes, detections, strict=True):
            truth = boxes_on(picture, objects)
            for label in {*objects.labels, *found["labels"].tolist()}:
                ours, theirs = (np.array(labels, object) == label for labels in (found["labels"], objects.labels))
                verdicts = geometry.hits(found["boxes"][ours], truth[theirs], objects.difficult[theirs], iou)
                records.setdefault(label, []).append((found["scores"][ours], verdicts, ~objects.difficult[theirs]))
        columns = [[np.concatenate(parts) for parts in zip(*rows, strict=True)] for rows in records.values()]
        precisions = [
            geometry.average_precision(scores, verdicts, counted.sum())
            for scores, verdicts, counted in columns
            if counted.any()
        ]
        if not precisions:
            raise ValueError("The annotations hold no object to score.")
        return math.fsum(precisions) / len(precisions)

    def draw(self, image: Any, detections: Mapping[str, Any] | None = None, min_score: float = 0.5) -> Image.Image:
        """A copy of one picture with its boxes, labels and scores. Without ``detections``, it is searched first."""
        check_is_fitted(self, "head_")
        picture = read_colour(image)
        found = self.predict([picture], min_score)[0] if detections is None else detections
        canvas, stroke = Image.fromarray(picture), max(round(max(picture.shape) / 320), 1)
        pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(max(7 * stroke, 10))
        hues = {label: 137.5 * place % 360 for place, label in enumerate(self.classes_.tolist())}  # the golden angle
        for box, label, score in reversed(list(zip(found["boxes"], found["labels"], found["scores"], strict=True))):
            if score >= min_score:
                colour, text = ImageColor.getrgb(f"hsl({hues.get(label, 0):.0f}, 90%, 32%)"), f"{label} {score:.2f}"
                width, height = np.add(pen.textbbox((0, 0), text, font)[2:], stroke)
                left, top = max(min(box[0], canvas.width - width), 0), max(box[1] - height, 0)
                pen.rectangle(list(box), outline=colour, width=stroke)
                pen.rectangle((left, top, left + width, top + height), fill=colour)
                pen.text((left + stroke / 2, top), text, "white", font)
        return canvas

    def _saved_parameters(self) -> dict[str, Any]:
        return self.get_params() | {"backbone": os.fspath(self.backbone)}

    def _export_state(self) -> dict[str, Any]:
        check_is_fitted(self, "head_")
        trunk = self.backbone_
        return {
            "classes": self._classes.state(),
            "side": self._side,
            "n_pictures": self.n_pictures_,
            "history": self.history_,
            "backbone": {"depth": trunk.depth, "mean": trunk.mean, "std": trunk.std, "weights": export_weights(trunk)},
            "head": {"sizes": self.head_.sizes, "weights": export_weights(self.head_)},
        }

    def _import_state(self, state: dict[str, Any]) -> Self:
        self._classes, self._side = Classes.from_state(state["classes"]), state["side"]
        self.n_pictures_, self.history_, backbone = state["n_pictures"], state["history"], state["backbone"]
        if self._side > _LONGEST_WARP:
            raise ValueError(f"it claims regions of {self._side:,} pixels a side, and the limit is {_LONGEST_WARP}")
        with undrawn():
            trunk = trunk_of(ResNet(backbone["depth"], late_stride=True))
        trunk.mean, trunk.std = tuple(backbone["mean"]), tuple(backbone["std"])
        adopt_weights(trunk.float(), backbone["weights"])
        head = rebuilt(lambda: Head(*state["head"]["sizes"]), state["head"]["weights"])
        self.backbone_, self.head_ = trunk, head.eval()
        return self


def _in_waves(work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """A few at a time, in order: selective search uses one core, and the network all of them."""
    size = 2 * thread_count()
    for first in range(0, len(items), size):
        yield from in_parallel(work, items[first : first + size], math.inf)
