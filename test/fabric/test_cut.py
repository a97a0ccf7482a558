"""A job over a fabric whose network is cut ends in an error, in the time that the manual gives."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import launchers
from cluster.hosts import Cluster
from cluster.test_network import cut_during
from fabric.common import need
from harness import program, slow, within

TIMEOUT = 1
NOTICING = 5  # seconds that the manual adds to transport_NAME_timeout
ENDING = 2  # for the launcher


def mpirun_over(cluster, name, interface):
    need(name)
    return [
        *launchers.mpirun(cluster, 2),
        *("-x", f"FI_TCP_IFACE={interface}", "-x", f"UCX_NET_DEVICES={interface}"),
        *("--mca", "transport", f"shm,{name}"),
    ]


def lay_cable(cluster):
    """Joins the two hosts by a second network, which only the fabric's library will use."""
    far_end = (cluster.folder / "h2").read_text().strip()
    cluster.run("h1", *f"ip link add fabric0 type veth peer name fabric0 netns {far_end}".split())
    for number, host in enumerate(cluster.hosts, 1):
        commands = f"addr add 10.88.0.{number}/24 dev fabric0\nlink set fabric0 up\n"
        cluster.run(host, "ip", "-batch", "-", stdin=commands)
    for host in cluster.hosts:  # the kernel takes up to a second, and the libraries do not wait
        up = "until grep -qx up /sys/class/net/fabric0/operstate; do sleep 0.05; done"
        cluster.run(host, "sh", "-c", up)


def cut_the_fabric(name, command, *options):
    """Runs the command on h2 while long messages cross the fabric."""
    options = [*options, "--mca", f"transport_{name}_timeout", TIMEOUT]
    actor = program("cluster/actor.c")
    Path("ready").unlink(missing_ok=True)
    with Cluster(2) as cluster, ThreadPoolExecutor() as pool:
        lay_cable(cluster)
        words = [*mpirun_over(cluster, name, "fabric0"), *options, "-n", 4, actor, "stream"]
        running = pool.submit(cluster.run, "h1", *words, status=None)
        while not Path("ready").exists() and not running.done():
            time.sleep(0.01)
        time.sleep(0.3)
        assert not running.done(), running.result()
        cluster.run("h2", *command.split())
        with within(TIMEOUT + NOTICING + ENDING):
            job = running.result()
    assert job.returncode and "UCX" not in job.stdout and "cannot reach rank" in job.stderr, job
    assert f'through transport "{name}"' in job.stderr, job


UNPLUG = "ip link set fabric0 down"
SWALLOW = "ip neigh replace 10.88.0.1 lladdr 02:00:00:00:ff:ff dev fabric0"  # what h2 sends


@slow
def test_ofi_notices_an_unplugged_cable():
    cut_the_fabric("ofi", UNPLUG)


@slow
def test_ucx_notices_an_unplugged_cable():
    cut_the_fabric("ucx", UNPLUG)


@slow
def test_packets_that_vanish_are_noticed_whether_messages_are_read_or_copied():
    for name in ("ofi", "ucx"):
        for limit in ("64K", "1M"):
            cut_the_fabric(name, SWALLOW, "--mca", f"transport_{name}_eager_limit", limit)


@slow
def test_a_host_that_is_cut_off_altogether_ends_the_job():
    for name in ("ofi", "ucx"):
        with Cluster(2) as cluster:
            cut_during(cluster, mpirun_over(cluster, name, "eth0"), "stream")
