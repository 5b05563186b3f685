#!/usr/bin/env python3
"""Checks a CUDA build on a machine that has a GPU and PyTorch, but neither Rust nor a network.

    gpu_node.py [--lip ./lip] [--out gpu-results] [--minutes 8]

It needs only the `lip` binary and the folder peer/ beside scripts/. It runs the self-test, makes every figure at
`smoke` on the GPU and on the CPU and compares the two, and times the benchmark beside PyTorch. OUT/summary.md has the
outcome, and each step leaves its own files there. The exit status is 0 only if every step passed in time.
"""

import argparse
import csv
import json
import math
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

# On the same weights, values differ by float32's rounding and the few ReLUs that it switches.
TOLERANCE = 2e-3
# On so few samples, one switched ReLU can move a single value further.
AGREEING_SHARE = 0.9
# Losses and curvatures of a network that interpolates are noise below this.
NEGLIGIBLE = 1e-6
BENCHMARK = [
    "sweep:convnet:1-8",
    "sweep:resnet18:1-4",
    *(f"{job}:{network}" for job in ("train", "lipschitz", "hvp") for network in ("convnet:32", "resnet18:16")),
]
# The columns of a figure's CSV file that do not say which number a row holds.
OUTCOME_COLUMNS = {"value", "std_error", "remark"}
RECORDS = ["runs/*/run.json", "translations/*/run.json"]
# These measure earlier epochs, which the CPU can only do if the GPU keeps their weights.
OVER_EPOCHS = {"fig4", "fig9", "deep_double_descent"}


class Failure(Exception):
    """A step's reason for failing."""


@dataclass
class Node:
    lip: str
    out: Path
    deadline: float

    def run(self, log: str, *command: str) -> str:
        """The command's output, which is also kept in OUT/LOG.txt with its errors in OUT/LOG.log."""
        printed, errors = self.out / f"{log}.txt", self.out / f"{log}.log"
        with printed.open("w") as stdout, errors.open("w") as stderr:
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr, start_new_session=True)
            try:
                process.wait(self.deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                raise Failure("out of time") from None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            last_line = errors.read_text().strip().rpartition("\n")[2]
            raise Failure(last_line or f"exit status {process.returncode}")
        return printed.read_text()

    def run_lip(self, log: str, *arguments: str) -> str:
        return self.run(log, self.lip, *arguments)


def library_folders() -> Iterator[Path]:
    """Where PyTorch's wheels and conda keep cuBLAS, cuRAND, NVRTC and cuDNN."""
    for packages in map(Path, sys.path):
        yield from sorted(packages.glob("nvidia/*/lib"))
    for folder in (Path(sys.prefix, "lib"), Path("/usr/local/cuda/lib64")):
        if any(folder.glob("libcublas.so*")):
            yield folder


def start(node: Node) -> str:
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), *map(str, library_folders())]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    missing = re.findall(r"(\S+) => not found", node.run("libraries", "ldd", node.lip))
    if missing:
        raise Failure(f"cannot find {', '.join(missing)}: add the folders to LD_LIBRARY_PATH")
    return f"{node.run_lip('version', '--version').strip()}, {Path(node.lip).stat().st_size / 1e6:.0f} MB"


def self_test(node: Node) -> str:
    verdict = node.run_lip("self-test", "self-test", "--device", "cuda").splitlines()[-1]
    return f"{verdict}, {(node.out / 'self-test.log').read_text().strip()}"


def figure_names(node: Node) -> list[str]:
    """From the binary itself, so that no figure can be left out."""
    listed = re.search(r"\[possible values: ([^]]*)]", node.run_lip("figures", "figure", "-h"))
    if not listed:
        raise Failure("`lip figure -h` lists no figures")
    return re.findall(r"\w+", listed[1])


def difference(first: float, second: float) -> float:
    if math.isfinite(first) and math.isfinite(second):
        return abs(first - second) / max(abs(first), abs(second), NEGLIGIBLE)
    return 0.0 if repr(first) == repr(second) else math.inf


def read_values(path: Path) -> dict[tuple[str, ...], float]:
    """Each row's value, under its metric followed by all that tells it from the other rows."""

    def place(row: dict[str, str]) -> tuple[str, ...]:
        return row["metric"], *(cell for column, cell in row.items() if column not in OUTCOME_COLUMNS)

    with path.open() as file:
        return {place(row): float(row["value"] or "nan") for row in csv.DictReader(file)}


def runs_by_settings(store: Path) -> dict[str, Path]:
    records = (record for pattern in RECORDS for record in store.glob(pattern))
    return {json.loads(record.read_text())["key"]: record.parent for record in records}


def lend_gpu_runs(node: Node) -> None:
    """Fills a third store with the GPU's runs, unmeasured, under the names that the CPU looks for."""
    on_gpu = runs_by_settings(node.out / "cuda")
    for settings, on_cpu in runs_by_settings(node.out / "cpu").items():
        copy = node.out / "remeasured" / on_cpu.parent.name / on_cpu.name
        if settings in on_gpu:
            shutil.copytree(on_gpu[settings], copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns("measurements"))


def figure(node: Node, name: str) -> str:
    """Two trainings drift apart, so the test is the CPU's figure of the weights that the GPU trained."""

    def make(store: str, device: str) -> dict[tuple[str, ...], float]:
        out = node.out / store
        keep = ["--keep-checkpoints"] if name in OVER_EPOCHS else []
        node.run_lip(f"{name}-{store}", "figure", name, "--preset=smoke", f"--device={device}", f"--out={out}", *keep)
        return read_values(out / "figures" / f"{name}.csv")

    with ThreadPoolExecutor() as pool:
        on_cpu, on_gpu = pool.submit(make, "cpu", "cpu"), pool.submit(make, "cuda", "cuda")
    cpu = on_cpu.result()
    try:
        gpu = on_gpu.result()
    except Failure as failure:
        if "--device does not apply" in str(failure):
            return "made on the CPU: it has no networks"
        raise
    lend_gpu_runs(node)
    remeasured = make("remeasured", "cpu")
    if unmatched := gpu.keys() ^ remeasured.keys():
        raise Failure(f"{len(unmatched)} rows are on one side only, such as {min(unmatched)}")
    if not gpu.keys() & cpu.keys():
        raise Failure("it shares no row with the CPU's own training")
    differences = {row: difference(gpu[row], remeasured[row]) for row in gpu}
    for metric in sorted({row[0] for row in gpu}):
        median = statistics.median(off for row, off in differences.items() if row[0] == metric)
        if median > TOLERANCE:
            raise Failure(f"{metric} is off by a median of {median:.1e}")
    agreeing = sum(off <= TOLERANCE for off in differences.values())
    drift = statistics.median(difference(gpu[row], cpu[row]) for row in gpu.keys() & cpu.keys())
    verdict = f"{agreeing} of {len(gpu)} values agree; the CPU's own training is off by a median of {drift:.1e}"
    if agreeing < AGREEING_SHARE * len(gpu):
        raise Failure(verdict)
    return verdict


def benchmark(node: Node) -> str:
    compare = str(Path(__file__).resolve().parents[1] / "peer" / "compare.py")
    options = "--lip", node.lip, "--device", "cuda", "--no-compile", "--seconds", "0.2"
    node.run("benchmark", sys.executable, compare, *BENCHMARK, *options)
    return "see benchmark.txt"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lip", type=Path, default=Path("lip"))
    parser.add_argument("--out", type=Path, default=Path("gpu-results"))
    parser.add_argument("--minutes", type=float, default=8.0)
    args = parser.parse_args()
    if not os.access(args.lip, os.X_OK):
        parser.error(f"{args.lip} is not a program: give --lip")
    if (args.out / "cuda").exists():
        parser.error(f"{args.out} holds earlier results, which would be reused unchecked: choose another --out")
    args.out.mkdir(parents=True, exist_ok=True)
    node = Node(str(args.lip.resolve()), args.out, time.monotonic() + 60 * args.minutes)
    lines = ["| Step | Outcome | Seconds | Detail |", "|---|---|--:|---|"]

    def passes(name: str, step: Callable[[Node], str]) -> bool:
        began = time.monotonic()
        try:
            passed, detail = True, step(node)
        except Failure as failure:
            passed, detail = False, str(failure)
        lines.append(f"| {name} | {'ok' if passed else 'FAILED'} | {time.monotonic() - began:.0f} | {detail} |")
        print(lines[-1], flush=True)
        (node.out / "summary.md").write_text("\n".join(lines) + "\n")
        return passed

    if not (passes("libraries", start) and passes("self-test", self_test)):
        sys.exit(1)
    outcomes = [passes(name, partial(figure, name=name)) for name in figure_names(node)]
    outcomes.append(passes("benchmark", benchmark))
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
