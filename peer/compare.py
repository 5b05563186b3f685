#!/usr/bin/env python3
"""Times PyTorch and `lip bench` in turn on each case, and prints Markdown tables.

    compare.py [TABLE or CASE...] [--write] [--lip target/debug/lip] [--device cuda]

The tables are core, jobs, odd, many, single and transformers; without a name, it makes all but the last.
The cases are those of timings.py. `sweep:NETWORK:FIRST-LAST` is one training step of each width: ours side by side,
and PyTorch's one after another.
"""

import argparse
import json
import math
import os
import random
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
NETWORKS = [f"convnet:{width}" for width in (1, 4, 14, 32, 64)] + ["resnet18:5", "resnet18:16"]
SINGLE_SAMPLE_NETWORKS = [
    *("convnet:14", "convnet:53", "resnet18:3", "resnet18:16", "resnet18:61"),
    *("vit:30", "vit:192", "vit:384", "mlp:57"),
]
# `torch.compile` takes most of a run's time, so by default only these try it.
COMPILED_TABLES = ("core", "transformers", "cases")
MEGABYTES_PER_MAXRSS = 1e-6 if sys.platform == "darwin" else 1024e-6


def odd_cases(seed: int) -> Iterator[str]:
    """Odd widths up to 63, or as far as keeps a call of PyTorch's to a few seconds."""
    draw = random.Random(seed)
    for job, passes in {"train": 3, "evaluate": 1, "lipschitz": 1, "hvp": 9, "trace": 12, "noise": 6}.items():
        for network, weight in {"convnet": 1, "resnet18": 3}.items():
            for side, classes in zip((8, 32), draw.sample((10, 100), 2), strict=True):
                cost = weight * passes * max(side, 16) ** 2 * (classes if job in ("lipschitz", "trace") else 1)
                widest = min(63, max(1, math.isqrt(12_000_000 // cost)))
                yield f"{job}:{network}:{draw.randrange(1, widest + 1, 2)}:{classes}:{side}"
    yield from (f"{job}:mlp:{draw.randrange(1, 64, 2)}" for job in ("train", "lipschitz"))


def tables(seed: int) -> dict[str, list[str]]:
    def grid(jobs: str, networks: list[str]) -> list[str]:
        return [f"{job}:{network}" for job in jobs.split() for network in networks]

    return {
        "core": grid("train lipschitz", NETWORKS),
        "jobs": grid("evaluate hvp", NETWORKS) + grid("trace noise", ["convnet:14", "resnet18:5"]),
        "odd": list(odd_cases(seed)),
        "many": grid("train evaluate lipschitz", ["convnet:5:10:8:50000"]),
        "single": grid("train evaluate lipschitz", [f"{network}:10:32:1" for network in SINGLE_SAMPLE_NETWORKS])
        + grid("hvp trace noise", ["convnet:14:10:32:1", "resnet18:16:10:32:1"])
        + ["hvp:vit:192:10:32:1"],
        "transformers": [*grid("train lipschitz hvp", ["vit:12", "vit:48", "vit:192"]), "train:translation:64"],
    }


@dataclass
class Timing:
    ms: float
    megabytes: float
    flop: float | None


def timed(command: list[str], threads: int) -> Timing:
    """The sum over the cases that the command times."""
    environment = os.environ | {"RAYON_NUM_THREADS": str(threads), "OMP_NUM_THREADS": str(threads)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        lines: list[Any] = [json.loads(line) for line in process.stdout or []]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    memory = lines[0].get("maxrss", usage.ru_maxrss) * MEGABYTES_PER_MAXRSS
    return Timing(sum(line["ms"] for line in lines), memory, lines[0].get("flop"))


def peer_cases(case: str) -> list[str]:
    job, network, widths, *sizes = case.split(":")
    if job != "sweep":
        return [case]
    first, _, last = widths.partition("-")
    return [":".join(["train", network, str(width), *sizes]) for width in range(int(first), int(last or first) + 1)]


def time_ours(case: str, seconds: float, threads: int, args: argparse.Namespace) -> Timing:
    # PyTorch takes one GPU, so a sweep of ours must not take them all.
    device = "cuda:0" if args.device == "cuda" else "cpu"
    return timed([args.lip, "bench", case, "--device", device, "--seconds", str(seconds)], threads)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(cases: list[str], compiles: bool, args: argparse.Namespace) -> Iterator[str]:
    on_cpu = args.device == "cpu"
    columns = ["Time, ms", "Ratio", *(["Of the peak", f"{args.threads} threads to 1", "Memory, MB"] if on_cpu else [])]
    peak = time_ours("peak", args.seconds, args.threads, args)
    peak_per_ms = (peak.flop or 0) / peak.ms
    variants = "eager or compiled" if compiles else "eager"
    yield f"PyTorch is {variants}." + on_cpu * f" The peak was {peak_per_ms / 1e6:.0f} GFLOP/s."
    yield ""
    yield f"| Case | {' | '.join(columns)} |"
    yield "|---|" + "--:|" * len(columns)
    peer_options = ["--device", args.device, "--seconds", str(args.seconds), *(["--compile"] if compiles else [])]
    ratios: dict[str, list[float]] = {}
    for case in cases:
        parts = peer_cases(case)
        peer = timed([sys.executable, str(Path(__file__).with_name("timings.py")), *parts, *peer_options], args.threads)
        ours = time_ours(case, args.seconds * len(parts), args.threads, args)
        ratios.setdefault(case.partition(":")[0], []).append(peer.ms / ours.ms)
        cells = [f"{figure(peer.ms)} / {figure(ours.ms)}", f"**{peer.ms / ours.ms:.1f}**"]
        if on_cpu:
            alone = time_ours(case, args.seconds * len(parts), 1, args)
            share = f"{ours.flop / ours.ms / peak_per_ms:.0%}" if ours.flop else ""
            cells += [share, f"{alone.ms / ours.ms:.2f}", f"{peer.megabytes:,.0f} / {ours.megabytes:,.0f}"]
        yield f"| `{case}` | {' | '.join(cells)} |"
    means = (f"`{job}` **{statistics.geometric_mean(values):.1f}**" for job, values in ratios.items())
    yield ""
    yield f"Geometric means: {', '.join(means)}."


def write(name: str, lines: list[str]) -> None:
    start, end = f"<!-- table: {name} -->", "<!-- end -->"
    text = "\n".join([start, *lines, end])
    PAGE.write_text(re.sub(f"{start}.*?{end}", lambda _: text, PAGE.read_text("utf-8"), flags=re.DOTALL), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["core", "jobs", "odd", "many", "single"], metavar="TABLE or CASE")
    parser.add_argument("--write", action="store_true", help="replace the tables in docs/benchmarks.md")
    parser.add_argument("--lip", default="target/debug/lip")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"], help="cuda is the first GPU")
    parser.add_argument(
        "--compile",
        action=argparse.BooleanOptionalAction,
        help="try torch.compile everywhere or nowhere; by default on core, transformers and single cases",
    )
    parser.add_argument("--seconds", type=float, default=0.5, help="time spent on each variant of each network")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, default=0, help="draws the odd widths")
    args = parser.parse_args()
    known = tables(args.seed)
    if unknown := [name for name in args.names if name not in known and name.count(":") < 2]:
        parser.error(f"{unknown[0]} is neither a table nor a case")
    chosen = {name: known[name] for name in args.names if name in known}
    if cases := [name for name in args.names if name not in known]:
        chosen["cases"] = cases
    for name, cases in chosen.items():
        print(f"## {name}\n")
        lines = []
        for line in table(cases, name in COMPILED_TABLES if args.compile is None else args.compile, args):
            print(line, flush=True)
            lines.append(line)
        print()
        if args.write:
            write(name, lines)


if __name__ == "__main__":
    main()
