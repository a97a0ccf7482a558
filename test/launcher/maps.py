"""Asks mpirun where ranks would run, on hosts that need not exist."""

import re

from harness import MPIRUN, run

# Two packages of four cores with two threads each; core N has processors 2N and 2N+1.
MACHINE = {"HWLOC_SYNTHETIC": "package:2 numa:1 core:4 pu:2"}
PLAIN = {"HWLOC_SYNTHETIC": "package:2 numa:2 core:2 pu:1"}  # core N is processor N


def dry_run(words, env, status=0):
    return run(MPIRUN, "--do-not-launch", *words.split(), "true", env=PLAIN | env, status=status)


def places(words, env=None):
    found = re.findall(
        r"rank \d+ on (\S+) is .*processors (\S+)\.", dry_run(words, env or {}).stderr
    )
    assert found, words
    return found


def hosts(words, env=None):
    return " ".join(host for host, _ in places(words, env))


def processors(words, env=None):
    return " ".join(cpus for _, cpus in places(words, env))


def both(words, env=None):
    return " ".join(host + cpus for host, cpus in places(words, env))


def refusal(words, env=None):
    message = dry_run(words, env or {}, status=2).stderr
    assert message.count("\n") == 1, message
    return message
