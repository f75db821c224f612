"""``boltzkit solve``."""

import json
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer

from boltzkit import team
from boltzkit.cli.messages import tell
from boltzkit.cli.rescue import keep_bytes
from boltzkit.cli.targets import check_targets
from boltzkit.io.files import STANDARD_STREAM, writing

_READS, _CELLS = 128, 2**27  # fewer reads where they would hold more variables than this in all
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def solve(
    problem: Annotated[Path, typer.Argument(help="A Gset/Max-Cut edge list, qbsolv .qubo or dimod COO file.")],
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="Search for this long.")] = None,
    reads: Annotated[int | None, typer.Option(min=1, help="Independent runs; 128 without a time limit.")] = None,
    sweeps: Annotated[int | None, typer.Option(min=1, help="Sweeps in a run; 1000 without a time limit.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other runs.")] = 0,
    format: Annotated[str | None, typer.Option(help="gset, edges, qubo or coo, if no header says which.")] = None,
    vartype: Annotated[str | None, typer.Option(help="spin or binary, for a COO file that does not say.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write the result as JSON.")] = False,
    output: Annotated[Path, typer.Option("--output", "-o", help="Write the result to this file.")] = STANDARD_STREAM,
    plot: Annotated[Path | None, typer.Option(help="Plot energy against temperature: .png, .svg or .pdf.")] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="A torch device, such as cpu or cuda.")] = "auto",
) -> None:
    """Find the largest cut of a graph, or the lowest energy of a QUBO or Ising problem."""
    from boltzkit.estimators.graphs.annealer import Annealer
    from boltzkit.io.problems import read_problem

    if plot is not None and plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise ValueError(f"{plot}: the name of a plot must end in {', '.join(_PLOT_SUFFIXES)}")
    if team.leads():
        check_targets([output, plot], [problem])
    bqm, labels, format, total_weight = read_problem(problem, format, vartype)
    if reads is None and time_limit is None:
        reads = max(1, min(_READS, _CELLS // max(len(labels), 1)))
    started = perf_counter()
    samples = Annealer(device=device).sample(bqm, num_reads=reads, num_sweeps=sweeps, seed=seed, time_limit=time_limit)
    if not team.leads():
        return
    best = samples.record[samples.record.energy.argmin()]
    energy, interrupted = float(best.energy), samples.info.get("interrupted", False)

    summary: dict[str, Any] = {} if total_weight is None else {"cut": (total_weight - energy) / 2}
    summary |= {"energy": energy, "format": format, "vartype": bqm.vartype.name}
    summary |= {"variables": bqm.num_variables, "interactions": bqm.num_interactions}
    if as_json:
        sample = dict(zip(labels.tolist(), best.sample.tolist(), strict=True))
        text = json.dumps(summary | {"interrupted": interrupted, "sample": sample})
    else:
        summary["variables at 1"] = " ".join(map(str, labels[best.sample == 1].tolist()))
        text = "\n".join(f"{name}: {_plain(value)}" for name, value in summary.items())
    tell(f"Searched for {perf_counter() - started:.2f} s")
    if not keep_bytes(f"{text}\n".encode(), output, "the result"):
        raise typer.Exit(1)
    if interrupted:
        raise typer.Exit(130)
    if plot is not None:
        from boltzkit.report.annealing import plot_cooling

        figure = plot_cooling(Annealer().cooling_curve(bqm, seed), energy, problem.name)
        with writing(plot) as stream:
            figure.savefig(stream, format=plot.suffix[1:].lower(), dpi=150)


def _plain(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)
