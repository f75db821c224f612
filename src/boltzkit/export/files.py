"""Writing a model as an ONNX file. See docs/onnx.md."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from sklearn.utils.validation import check_is_fitted

import boltzkit
from boltzkit.atomic import check_writable, replacing
from boltzkit.estimators.anatomy import finds_objects, predicts, schema_of
from boltzkit.estimators.deep.fitted_dbn import FittedDBN
from boltzkit.estimators.restricted.fitted_rbm import FittedRBM
from boltzkit.estimators.restricted.imputer import RBMImputer
from boltzkit.export.modules import RegionScorer, Whole
from boltzkit.extras import needs_extra
from boltzkit.io.model_columns import column_names, modelled_columns

_OPSET = 18
_MOST_BYTES = 2**31 - 2**26  # of weights: a protocol buffer holds 2 GiB


def export_onnx(model: Any, path: str | os.PathLike[str], *, regions_only: bool = False) -> dict[str, list[str]]:
    """Write a fitted classifier or regressor, or the features of an RBM or a DBN, as one ONNX file.

    The graph takes any number of rows, in the user's own units, and holds all of the model's preprocessing. Its input
    is the matrix or the pictures ``X``; for a table with text or dates, there is one input for each modelled column.

    Parameters
    ----------
    regions_only : bool
        For an ``RCNN``, whose search for regions is no network: export the part that scores warped regions.

    Returns
    -------
    dict
        Under "inputs" and "outputs", a line with the name, type and shape of each.

    Raises
    ------
    ValueError
        For a model that has no such graph, as with a Gaussian-process head.

    Examples
    --------
    >>> bk.export_onnx(bk.MLPClassifier().fit(X, y), "model.onnx")  # doctest: +SKIP
    >>> labels, probabilities = onnxruntime.InferenceSession("model.onnx").run(None, {"X": X})  # doctest: +SKIP
    """
    _check_exportable(model, regions_only)
    check_writable(path)
    with needs_extra("onnx"):
        import onnx
        from onnxscript import optimizer

        from boltzkit.export import edges

    schema, whole = schema_of(model), RegionScorer(model) if regions_only else Whole(model)
    if sum(tensor.nbytes for tensor in whole.state_dict().values()) > _MOST_BYTES:
        raise ValueError("The model's weights are larger than the 2 GiB that an ONNX file can hold.")
    by_columns = schema is not None and not schema.is_numeric
    with _quietly():
        program = torch.onnx.export(
            whole,
            (torch.zeros(2, *whole.shape, dtype=whole.dtype),),
            input_names=["columns/all" if by_columns else "X"],
            output_names=whole.output_names,
            dynamic_shapes=({0: edges.ROWS},),
            opset_version=_OPSET,
            verbose=False,
        )
        assert program is not None
        # LeNet-5 scatters its filters into zeros, which the exporter would leave for the runtime to do.
        optimizer.fold_constants(program.model, should_fold=lambda node: node.op_type == "ConstantOfShape" or None)
        optimizer.remove_unused_nodes(program.model)
    proto, facts = program.model_proto, {"model": type(model).__name__}
    for part in (proto.graph, *proto.graph.node, *proto.graph.input, *proto.graph.output, *proto.graph.value_info):
        part.ClearField("metadata_props")  # stack traces, with the paths of this machine
    if by_columns:
        edges.take_columns(proto, column_names(model), schema.forms, modelled_columns(model))
    elif schema is not None and schema.names:
        facts["columns"] = json.dumps(column_names(model))
    if whole.output_names[0] == "label":
        edges.give_labels(proto, model.classes_)
    if hasattr(model, "classes_"):
        facts["classes"] = json.dumps(model.classes_.tolist(), default=str)
    proto.producer_name, proto.producer_version = "boltzkit", boltzkit.__version__
    onnx.helper.set_model_props(proto, facts)
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())
    ends = {"inputs": proto.graph.input, "outputs": proto.graph.output}
    return {side: list(map(edges.describe, values)) for side, values in ends.items()}


def _check_exportable(model: Any, regions_only: bool) -> None:
    kind = type(model).__name__
    if finds_objects(model) and not regions_only:
        raise ValueError(
            "R-CNN's proposals come from selective search, which cannot be exported to ONNX. The network that scores "
            "the regions can: pass regions_only=True, or --regions-only on the command line."
        )
    if regions_only and not finds_objects(model):
        raise ValueError(f"Only an RCNN has regions, and this is a {kind}.")
    if isinstance(model, RBMImputer) or not (isinstance(model, FittedRBM | FittedDBN) or predicts(model)):
        raise ValueError(
            f"A {kind} is no feed-forward network, so it has no ONNX graph. boltzkit's classifiers and regressors have "
            "one, and so do the features of an RBM and of a DBN."
        )
    if getattr(model, "head", None) == "gp":
        raise ValueError("A Gaussian-process head cannot be exported to ONNX. Fit the regressor with the linear head.")
    check_is_fitted(model)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks of its own internals, and of libraries that the model does not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
