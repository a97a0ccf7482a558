"""The tests of mpirun on one host, again with their ranks dealt out to three hosts.

Rank 0 is not on mpirun's host, and rank 1 is reached through another daemon.
"""

import re
import sys

from cluster.hosts import Cluster
from cluster.test_starters import script
from harness import BUILD, MPIRUN, SOURCE, slow

HOSTS = "h2,h3,h1"

ONE_HOST = (
    # A job that is started separately finds a name only on its publisher's host.
    "separate_jobs_find_a_busy_server",
    "finds_the_second_server",
    "a_killed_server_takes_its_port",
    "outlives_one_that_it_is_connected_to",
    "local_sockets_hang_up",  # it looks for them in its own session
    "can_use_dev_tty",  # these name their own hosts
    "an_agent_can_ask",
    "over_ucx",  # which the tests keep on loopback
)


def run_on_three_hosts(file):
    folder, name = file.split("/")
    text = (SOURCE / "test" / folder / f"test_{name}.py").read_text()
    quick = re.findall(r"(?m)(?<!@slow\n)^def test_(\w+)", text)
    names = [f"{file}:{name}" for name in quick if not any(part in name for part in ONE_HOST)]
    with Cluster(3) as cluster:
        options = f"-launcher-exec {cluster.ssh} -branch-count 1 --host {HOSTS} --map-by node"
        mpirun = script("mpirun", f'exec {MPIRUN} {options} "$@"')
        env = {"SONDE_TEST_MPIRUN": mpirun, "SONDE_TEST_HOSTS": HOSTS, "TEST_SPANS_HOSTS": 1}
        runner = [sys.executable, SOURCE / "test/run.py", "--build", BUILD]
        job = cluster.run("h1", *runner, *names, env=env, timeout=900, status=None, deadlocks=True)
    assert job.returncode == 0, re.sub(r"(?m)^passed.*\n", "", job.stdout) + job.stderr


def add_test(file):
    name = f"test_{file.replace('/', '_')}_pass_on_three_hosts"
    globals()[name] = slow(lambda: run_on_three_hosts(file))


for (
    each
) in "launcher/jobs launcher/output launcher/signals dpm/dpm ft/ft diagnose/deadlock".split():
    add_test(each)
