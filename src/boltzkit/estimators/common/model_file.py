"""Model files: safetensors, with everything that is not an array as JSON in the header. See docs/model-files.md."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

import boltzkit
from boltzkit.atomic import replacing
from boltzkit.estimators.columns.forms import from_json, to_json

FORMAT_VERSION = 1
_ARRAY, _MODEL = "$array", "$model"


class Storable:
    """Gives an estimator ``save``, and lets ``load`` build it."""

    image_shape_: tuple[int, ...]  # optional, and set by the caller: how to show a row as a picture
    source_: dict[str, Any]  # likewise: JSON values about the training data, such as the name of its target

    def _saved_parameters(self) -> dict[str, Any]:
        return self.get_params(deep=False)  # type: ignore[attr-defined]

    def _export_state(self) -> dict[str, Any]:
        """What fitting made: arrays, other models and JSON values in dictionaries."""
        raise NotImplementedError

    def _import_state(self, state: dict[str, Any]) -> Self:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as a safetensors file. An existing file is replaced only by a complete one."""
        arrays: dict[str, np.ndarray] = {}
        model = json.dumps(_move_arrays_out(_describe(self), "", arrays))
        metadata = {"format": "boltzkit", "format_version": str(FORMAT_VERSION), "written_by": boltzkit.__version__}
        metadata |= {"model": model, "sha256": _digest(model, arrays)}
        with replacing(path) as temporary:
            temporary.write_bytes(safetensors.numpy.save(arrays, metadata))


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model written by ``save``. Nothing in the file is run as code.

    Raises
    ------
    ValueError
        If the file is damaged, is not a boltzkit model, claims more than it holds, or comes from a newer version.
    """
    Path(path).open("rb").close()  # the system's own errors name a missing or unreadable file best
    try:
        with safe_open(os.fspath(path), framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise ValueError(f"{path} is not a boltzkit model file, or it is cut short or damaged ({error}).") from error
    if _digest(metadata.get("model", ""), arrays) != metadata.get("sha256"):
        raise ValueError(f"{path} is damaged: its contents do not match its checksum.")

    def revive(node: dict[str, Any]) -> Any:
        return arrays[node[_ARRAY]] if _ARRAY in node else _build(node[_MODEL]) if _MODEL in node else node

    try:
        return _build(json.loads(metadata["model"], object_hook=revive))
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(
            f"{path} does not describe a model that boltzkit {boltzkit.__version__} can build: {cause}. "
            f"It was written by version {metadata.get('written_by')}."
        ) from error


def _describe(model: Storable) -> dict[str, Any]:
    # A subclass is saved as the public class that it extends.
    name = next(cls.__name__ for cls in type(model).__mro__ if cls.__module__.startswith("boltzkit."))
    parameters = model._saved_parameters()
    if isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None
    if parameters.get("column_types"):
        # As pairs, because JSON's keys are only text.
        parameters["column_types"] = [[to_json(name), kind] for name, kind in parameters["column_types"].items()]
    if "device" in parameters:
        parameters["device"] = "auto"  # the file may be opened on another machine
    content: dict[str, Any] = {"class": name, "parameters": parameters, "state": model._export_state()}
    if tuples := [name for name, value in parameters.items() if isinstance(value, tuple)]:
        content["tuples"] = tuples
    if hasattr(model, "image_shape_"):
        content["image_shape"] = model.image_shape_
    if hasattr(model, "source_"):
        content["source"] = model.source_
    return content


def _build(content: dict[str, Any]) -> Any:
    cls, parameters = getattr(boltzkit, content["class"], None), content["parameters"]
    if not (isinstance(cls, type) and issubclass(cls, Storable)):
        raise ValueError(f"it holds a {content['class']}, which this version of boltzkit does not have")
    if parameters.get("column_types"):
        parameters["column_types"] = {from_json(name): kind for name, kind in parameters["column_types"]}
    parameters |= {name: tuple(parameters[name]) for name in content.get("tuples", ())}
    model = cls(**parameters)._import_state(content["state"])
    if content.get("image_shape"):
        model.image_shape_ = tuple(content["image_shape"])
    if "source" in content:
        model.source_ = content["source"]
    return model


def _check_format(path: str | os.PathLike[str], metadata: dict[str, str]) -> None:
    if metadata.get("format") != "boltzkit":
        raise ValueError(f"{path} is a safetensors file, but not a boltzkit model.")
    if (version := metadata.get("format_version")) != str(FORMAT_VERSION):
        raise ValueError(
            f"{path} has format version {version}; this boltzkit reads {FORMAT_VERSION}. Upgrade boltzkit."
        )


def _move_arrays_out(node: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, np.ndarray):
        key = name.removeprefix(".state.")
        arrays[key] = np.asarray(node, order="C")
        return {_ARRAY: key}
    if isinstance(node, Storable):
        return {_MODEL: _move_arrays_out(_describe(node), name, arrays)}
    if isinstance(node, dict):
        return {key: _move_arrays_out(value, f"{name}.{key}", arrays) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_move_arrays_out(value, f"{name}.{index}", arrays) for index, value in enumerate(node)]
    return node.item() if isinstance(node, np.generic) else node


def _digest(model: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(model.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.data)
    return digest.hexdigest()
