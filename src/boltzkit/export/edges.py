"""The ends of a graph that PyTorch cannot trace: an input for each column, with its text, and the classes' labels."""

from numbers import Real
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_ML_DOMAIN, _ML_OPSET = "ai.onnx.ml", 4
_BEST, _LABELS = "classes/best", "classes/labels"
ROWS = "rows"  # the name of the dimension that may have any size


def take_columns(model: onnx.ModelProto, names: list[str], forms: list[Any], modelled: list[int]) -> None:
    """Replace the input of one matrix with a vector for each modelled column."""
    graph, matrix = model.graph, model.graph.input.pop()
    kind, nodes = matrix.type.tensor_type.elem_type, []
    graph.initializer.append(numpy_helper.from_array(np.array([1]), "columns/axis"))
    vectors = {at: f"columns/{at}" for at in modelled}
    taken = {name for node in graph.node for name in (*node.input, *node.output)} | {"columns/axis", _BEST, _LABELS}
    taken |= {vector + step for vector in vectors.values() for step in ("", "/position", "/numbers")}
    for at, vector in vectors.items():
        name, given = names[at], TensorProto.DOUBLE if forms[at].kind in ("time", "duration") else kind
        while not name or name in taken:
            name += "_"
        taken.add(name)
        numbers = name
        if forms[at].kind == "label":
            numbers = f"{vector}/position"
            node, given = _label_positions(forms[at].labels, name, numbers)
            nodes.append(node)
        nodes.append(helper.make_node("Cast", [numbers], [f"{vector}/numbers"], to=kind))
        nodes.append(helper.make_node("Unsqueeze", [f"{vector}/numbers", "columns/axis"], [vector]))
        graph.input.append(helper.make_tensor_value_info(name, given, [ROWS]))
    sources = [vectors.get(at, vectors[modelled[0]]) for at in range(len(names))]  # the others are never read
    nodes.append(helper.make_node("Concat", sources, [matrix.name], axis=1))
    for position, node in enumerate(nodes):
        graph.node.insert(position, node)
    if any(node.domain == _ML_DOMAIN for node in nodes):
        model.opset_import.append(helper.make_opsetid(_ML_DOMAIN, _ML_OPSET))


def _label_positions(labels: list[Any], source: str, target: str) -> tuple[onnx.NodeProto, int]:
    """As ``Form.numbers``: a new label is -1, and a gap, which is empty text or NaN, is NaN."""
    are_numbers = all(isinstance(label, Real) for label in labels)
    positions: dict[Any, float] = {np.nan if are_numbers else "": np.nan}
    positions |= {label if are_numbers else str(label): place for place, label in enumerate(labels)}
    arrays = {
        "keys_tensor": np.array(list(positions), np.float64 if are_numbers else object),
        "values_tensor": np.array(list(positions.values()), np.float64),
        "default_tensor": np.array([-1.0]),
    }
    tensors: dict[str, Any] = {name: numpy_helper.from_array(array) for name, array in arrays.items()}
    node = helper.make_node("LabelEncoder", [source], [target], domain=_ML_DOMAIN, **tensors)
    return node, tensors["keys_tensor"].data_type


def give_labels(model: onnx.ModelProto, classes: np.ndarray) -> None:
    """Turn the first output from the classes' numbers into their labels."""
    graph, output = model.graph, model.graph.output[0]
    types = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64}
    labels = (
        classes.astype(types[classes.dtype.kind]) if classes.dtype.kind in types else classes.astype(str).astype("O")
    )
    if labels.dtype == np.int64 and np.array_equal(labels, np.arange(len(labels))):
        return
    for node in graph.node:
        node.output[:] = [_BEST if name == output.name else name for name in node.output]
    graph.initializer.append(table := numpy_helper.from_array(labels, _LABELS))
    graph.node.append(helper.make_node("Gather", [table.name, _BEST], [output.name]))
    output.type.tensor_type.elem_type = table.data_type


def describe(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    kind = (
        "string" if tensor.elem_type == TensorProto.STRING else helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    )
    return f"{value.name}: {kind} [{', '.join(str(side.dim_param or side.dim_value) for side in tensor.shape.dim)}]"
