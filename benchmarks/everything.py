"""Every feature of every model, through Python and the command line, beside its nearest peer. For Linux.

    pip install dwave-samplers ".[gp,onnx,detection]"
    python benchmarks/everything.py [FAMILY ...] [--jobs fit score ...] [--sizes tiny usual large]

The data is generated. Times are milliseconds by the clock, with every library's own choice of threads, so the machine
must be quiet. docs/speed.md explains the rows.
"""

import argparse
import ctypes
import gc
import io
import logging
import re
import time
import warnings
from collections import defaultdict
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from workloads import FAMILIES, USUAL_ROWS, start_up

from boltzkit.cli.app import run

SIZES = {"tiny": 100, "usual": USUAL_ROWS, "large": 10 * USUAL_ROWS}
ENOUGH_SECONDS, MOST_REPEATS = 0.3, 20
REST_SECONDS = 0.05  # for the last library's threads to stop spinning


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(work):
    """The least time of a few calls, and how far the first raises the resident memory."""
    time.sleep(REST_SECONDS)
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse, unseen, what earlier ones freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = megabytes("VmRSS"), [seconds(work)]
    peak = megabytes("VmHWM") - before
    while sum(times) < ENOUGH_SECONDS and len(times) < MOST_REPEATS:
        times.append(seconds(work))
    return 1e3 * min(times), peak


def command(line):
    """In this process: the start-up rows give what a new one adds."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())), redirect_stderr(io.StringIO()) as messages:
        try:
            run(line.split())
        except SystemExit as end:
            if end.code:
                raise RuntimeError(f"boltzkit {line}: {messages.getvalue()}") from end


def figure(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def time_family(name, sizes, picked, warm):
    """Prints the family's rows, and yields our times and the peer's for each.

    ``warm`` holds the work that has had its first call, in which modules and kernels are loaded.
    """
    rows = defaultdict(dict)
    for size in sizes:
        for job in FAMILIES[name](SIZES[size]):
            if (not picked or job.name.split()[-1] in picked) and (job.grows or size == "usual"):
                works, figures = (job.ours, job.peer, job.line and partial(command, job.line)), []
                for work, owner in zip(works, (name, job.peer_name, "command line"), strict=True):
                    if work and (owner, job.name) not in warm:
                        warm.add((owner, job.name))
                        work()
                    figures.append(work and measure(work))
                rows[f"{name} {job.name}", job.peer_name][size] = figures
            elif job.name == "fit":  # the later jobs need its model
                job.ours()
                job.peer()
        gc.collect()
    for (title, peer_name), row in rows.items():
        ours, peers, lines = zip(*(row.get(size, [None] * 3) for size in SIZES), strict=True)
        pairs = [" / ".join(figure(each[0]) for each in pair if each) for pair in zip(ours, peers, strict=True)]
        commands = "; ".join(figure(each[0]) for each in lines if each)
        memory = "; ".join(f"{each[1]:.0f}" for each in ours[1:] if each)
        print("|", " | ".join([title, peer_name, *pairs, commands, memory]), "|", flush=True)
        yield title, *([each and each[0] for each in times] for times in (ours, peers))


def print_gaps(results):
    """What to mend next, worst first."""
    slower, growing = [], []
    for title, ours, peers in results:
        slower += [(a / b, f"{title} ({size})") for size, a, b in zip(SIZES, ours, peers, strict=True) if a and b]
        if all(ours[1:]):
            growing.append((ours[2] / ours[1], title))
    print(f"\nAt least as fast as the peer: {sum(ratio <= 1 for ratio, _ in slower)} of {len(slower)}")
    for heading, ratios, least in (("Slower", slower, 1), ("Growth for ten times the job", growing, 12)):
        worst = [f"{title} {ratio:.1f}x" for ratio, title in sorted(ratios, reverse=True) if ratio > least]
        print(f"{heading}: {', '.join(worst) or 'none'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = [*FAMILIES, "start-up"]
    parser.add_argument("families", nargs="*", default=names, metavar="FAMILY", help=", ".join(names))
    parser.add_argument("--jobs", nargs="+", help="the last word of a row's name")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # torch's exporter lists what torchvision would add
    warnings.simplefilter("ignore")  # the peers say that so few passes do not converge

    if unknown := set(options.families) - set(names):
        parser.error(f"{min(unknown)} is none of {', '.join(names)}")

    print("| Job | Peer | Tiny | Usual | Large | Command line | MB |", "|---" * 7 + "|", sep="\n")
    gc.freeze()  # as the command line does, so that no call pays for a walk over all that was imported
    warm, results = set(), []
    for name in filter(FAMILIES.__contains__, options.families):
        with TemporaryDirectory() as folder, chdir(folder):
            results += time_family(name, options.sizes, options.jobs, warm)
    print_gaps(results)
    if "start-up" in options.families:
        print("\n| New process | First run | Later runs | Peer | Its time |", "|---" * 5 + "|", sep="\n")
        with TemporaryDirectory() as folder, chdir(folder):
            for title, ours, peer_name, peer in start_up():
                first, later = figure(1e3 * seconds(ours)), figure(1e3 * min(seconds(ours) for _ in range(2)))
                theirs = figure(1e3 * min(seconds(peer) for _ in range(2))) if peer else ""
                print(f"| {title} | {first} | {later} | {peer_name} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
