#!/usr/bin/env python3
"""Times `lip bench` and PyTorch in turn on each case, and prints a Markdown table.

    compare.py [CASE...] [--lip target/debug/lip] [--device cuda]

The cases are those of timings.py. Without any, it takes the ones in docs/benchmarks.md.
`sweep:NETWORK:FIRST-LAST` is one training step of each width: ours side by side, and PyTorch's one after another.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

NETWORKS = [f"convnet:{width}" for width in (1, 4, 14, 32, 64)] + ["resnet18:5", "resnet18:16"]
NETWORKS += [f"vit:{width}" for width in (12, 48, 192)]
CASES = [f"{job}:{network}" for job in ("train", "lipschitz", "hvp") for network in NETWORKS] + ["train:translation:64"]


def milliseconds(*command: str) -> float:
    """The sum over the cases that the command times."""
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return sum(float(json.loads(line)["ms"]) for line in lines)


def peer_cases(case: str) -> list[str]:
    job, network, widths, *classes = case.split(":")
    if job != "sweep":
        return [case]
    first, _, last = widths.partition("-")
    return [":".join(["train", network, str(width), *classes]) for width in range(int(first), int(last or first) + 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--lip", default="target/debug/lip")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"], help="cuda is the first GPU")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which is slow to start")
    parser.add_argument("--seconds", type=float, default=1.0, help="time spent on each variant of each network")
    args = parser.parse_args()
    timings = str(Path(__file__).with_name("timings.py"))
    peer_options = [
        "--device",
        args.device,
        "--seconds",
        str(args.seconds),
        *([] if args.no_compile else ["--compile"]),
    ]
    # PyTorch takes one GPU, so a sweep of ours must not take them all.
    device = "cuda:0" if args.device == "cuda" else "cpu"
    ratios: dict[str, list[float]] = {}
    print("| Case | PyTorch, ms | Ours, ms | Ratio |\n|---|--:|--:|--:|")
    for case in args.cases:
        parts = peer_cases(case)
        peer = milliseconds(sys.executable, timings, *parts, *peer_options)
        ours = milliseconds(args.lip, "bench", case, "--device", device, "--seconds", str(args.seconds * len(parts)))
        job, network, *_ = case.split(":")
        family = "Transformers" if network in ("vit", "translation") else "convolutional"
        ratios.setdefault(f"`{job}`, {family}", []).append(peer / ours)
        print(f"| `{case}` | {peer:.4g} | {ours:.3g} | {peer / ours:.1f} |", flush=True)
    for group, values in ratios.items():
        print(f"| {group}: geometric mean | | | **{statistics.geometric_mean(values):.1f}** |")


if __name__ == "__main__":
    main()
