"""Measures optatlas through each interface, beside its peers. Run it with ./dev bench [NAME...]."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from harness import BIN
from local import files, library
from python_log import python
from service import ingest, large, soak, streams


def main() -> None:
    usual = (ingest, streams, large, library, files, python)
    benchmarks = {benchmark.__name__: benchmark for benchmark in (*usual, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(benchmarks)}; by default all but soak"
    )
    parser.add_argument("--scale", type=int, default=1, help="multiplies the size of each job")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(benchmarks):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    for benchmark in [benchmarks[name] for name in arguments.names] or usual:
        # Beside the build, since a temporary folder may be in memory, where a sync is free.
        with tempfile.TemporaryDirectory(dir=BIN.parent) as folder:
            for line in benchmark(Path(folder), arguments.scale):
                print(f"{benchmark.__name__}: {line}", flush=True)


if __name__ == "__main__":
    main()
