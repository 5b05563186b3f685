#!/usr/bin/env python3
"""Times `lip bench` and PyTorch in turn on each case, and prints a Markdown table.

    compare.py [CASE...] [--lip target/debug/lip]

The cases are those of timings.py. Without any, it takes the ones in docs/benchmarks.md.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

NETWORKS = [f"convnet:{width}" for width in (1, 4, 14, 32, 64)] + ["resnet18:5", "resnet18:16"]
CASES = [f"{job}:{network}" for job in ("train", "lipschitz", "hvp") for network in NETWORKS]


def milliseconds(*command: str) -> float:
    return float(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--lip", default="target/debug/lip")
    args = parser.parse_args()
    timings = str(Path(__file__).with_name("timings.py"))
    ratios: dict[str, list[float]] = {}
    print("| Case | PyTorch, ms | Ours, ms | Ratio |\n|---|--:|--:|--:|")
    for case in args.cases:
        peer = milliseconds(sys.executable, timings, case, "--compile")
        ours = milliseconds(args.lip, "bench", case)
        ratios.setdefault(case.split(":")[0], []).append(peer / ours)
        print(f"| `{case}` | {peer:.4g} | {ours:.3g} | {peer / ours:.1f} |", flush=True)
    for job, values in ratios.items():
        print(f"| `{job}`, geometric mean | | | **{statistics.geometric_mean(values):.1f}** |")


if __name__ == "__main__":
    main()
