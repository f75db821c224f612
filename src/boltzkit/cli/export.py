"""``boltzkit export``."""

from pathlib import Path
from typing import Annotated

import typer

from boltzkit.cli.arguments import ModelFile
from boltzkit.cli.inputs import open_model
from boltzkit.cli.messages import tell, working
from boltzkit.cli.targets import check_targets


def export(
    model_file: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")],
    regions_only: Annotated[
        bool, typer.Option("--regions-only", help="For rcnn: the network that scores regions, without the search.")
    ] = False,
) -> None:
    """Write a classifier, a regressor, or an RBM's or DBN's features as ONNX, with all preprocessing."""
    if output.suffix.lower() != ".onnx":
        raise ValueError(f"{output}: The name of an ONNX file must end in .onnx.")
    check_targets([output], [model_file])
    model = open_model(model_file)
    from boltzkit.export.files import export_onnx

    with working("Exporting"):
        ends = export_onnx(model, output, regions_only=regions_only)
    for side, lines in ends.items():
        tell("\n  ".join([f"{side.capitalize()}:", *lines]))
    tell(f"Wrote {output}.")
