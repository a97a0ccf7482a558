#!/usr/bin/env python3
"""Counts, from the collectives' schedules, the cache lines that move on a node of 192 cores, and
the messages and bytes on the links of 1,000 hosts with 100 ranks each. No job is started."""

import argparse
import subprocess
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]

# The planners are not exported, so the program is linked with the library's objects.
RULE = """schedules: lib/libsonde.so
\t$(CC) -O2 -D_GNU_SOURCE -I{source} -I. -Iinclude {source}/test/bench/schedules.c \\
\t\t$(lib_libsonde_so_OBJECTS) $(lib_libsonde_so_LDADD) $(LIBS) -o {program}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build tree, such as build/default")
    build = parser.parse_args().build
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "schedules"
        rule = RULE.format(source=SOURCE, program=program)
        command = ["make", "-s", "-C", build, "-f", "Makefile", "-f", "-", "schedules"]
        subprocess.run(command, input=rule, text=True, check=True)
        subprocess.run([program], check=True)


if __name__ == "__main__":
    main()
