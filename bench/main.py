"""Runs the benchmark's sections.  scripts/bench starts the clusters, then this."""

import argparse

from calls import growth, single
from loading import load
from multiwriter import multiwriter
from production import production
from refreshing import refresh
from sites import Database
from throughput import conflicts, history, queue, throughput

SECTIONS = {section.__name__: section
            for section in (production, throughput, conflicts, queue, history, single,
                            growth, refresh, load, multiwriter)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("clusters")
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[])
    parser.add_argument("--rows", type=int, default=2_000_000)
    options = parser.parse_intermixed_args()
    for name in options.sections:
        if name not in SECTIONS:
            parser.error(f"no section {name}; choose from {', '.join(SECTIONS)}")

    source = Database(f"{options.clusters}/source")
    target = Database(f"{options.clusters}/target")
    for name in options.sections or SECTIONS:
        SECTIONS[name](source, target, options)


if __name__ == "__main__":
    main()
