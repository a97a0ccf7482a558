"""What two hosts choose, and say, when their fabrics differ or lead nowhere."""

import shutil

from cluster.hosts import Cluster
from fabric.common import exercise, need, stand_in, ways
from harness import missing, program, slow

ETHERNET = {"FI_TCP_IFACE": "eth0", "UCX_NET_DEVICES": "eth0"}
WARNING = "falls back to TCP"

ADD_DEVICE = """
mkdir -p /run/class/infiniband/efa_0
cp -a /sys/class/net /run/class
mount --bind /run/class /sys/class
"""


def launch(cluster, *command, env=None, **options):
    """Runs two ranks on each host."""
    need("ofi", "ucx", "verbs")
    if not shutil.which("mpiexec.hydra"):
        missing("Hydra")
    settings = [f"{name}={value}" for name, value in (ETHERNET | (env or {})).items()]
    hydra = ["mpiexec.hydra", "-launcher", "ssh", "-launcher-exec", cluster.ssh]
    ranks = ["-hosts", "h1:2,h2:2", "-n", 4, "env", *settings, *command]
    return cluster.run("h1", *hydra, *ranks, **options)


def add_efa(cluster, *hosts):
    """Gives the hosts a device, and returns the settings under which UCX fails on it."""
    need("ofi", "ucx")
    for host in hosts:
        cluster.run(host, "sh", "-ec", ADD_DEVICE)
    return stand_in("efa") | {"STAND_IN_HOSTS": ""}


def networks(job):
    return {way for way in ways(job.stdout) if not way.startswith("shm")}


def test_efa_hosts_take_ofi_and_say_nothing_of_ucxs_failure():
    with Cluster(2) as cluster:
        env = add_efa(cluster, "h1", "h2") | {"STAND_IN_HOSTS": "h1,h2"}
        job = launch(cluster, *exercise(), env=env)
    assert (networks(job), job.stderr) == ({"ofi", "ofi_rdma"}, "")
    assert "shm" in ways(job.stdout)


def test_efa_on_one_host_only_gives_tcp_and_one_warning_with_the_reasons():
    with Cluster(2) as cluster:
        env = add_efa(cluster, "h1", "h2") | {"STAND_IN_HOSTS": "h1"}
        job = launch(cluster, *exercise(), env=env)
    said = job.stderr
    assert networks(job) == {"tcp"}
    assert said.count("sonde:") == said.count(WARNING) == said.count("ibv_create_srq() failed") == 1
    assert "has the device efa_0" in said and "libucp.so" in said, said
    assert "ofi: it works here (provider efa" in said or "offered no provider such as efa" in said


@slow
def test_the_warning_comes_from_any_host_unless_tcp_was_chosen():
    with Cluster(2) as cluster:
        env = add_efa(cluster, "h2")
        said = launch(cluster, *exercise(), env=env).stderr
        assert said.count(WARNING) == 1 and "on h2 has the device efa_0" in said, said
        assert "ofi: fi_getinfo offered no provider such as efa (found: tcp" in said, said
        job = launch(cluster, *exercise(), env=env | {"OMPI_MCA_btl": "tcp,vader,self"})
        assert (networks(job), job.stderr) == ({"tcp"}, "")
        said = launch(cluster, *exercise(), env=env | {"OMPI_MCA_pml": "^ucx"}).stderr
        assert said.count(WARNING) == 1 and "ucx:" not in said, said


@slow
def test_different_providers_are_no_transport_in_common():
    with Cluster(2) as cluster:
        env = add_efa(cluster, "h1") | {
            "STAND_IN_HOSTS": "h1",
            "SONDE_MCA_transport": "shm,ofi,tcp",
        }
        assert networks(launch(cluster, *exercise(), env=env)) == {"tcp"}


def test_hosts_with_no_device_load_no_fabric_library():
    with Cluster(2) as cluster:
        job = launch(cluster, program("fabric/untouched.c"), "local")
    assert not job.stdout + job.stderr


@slow
def test_each_library_reaches_another_host():
    with Cluster(2) as cluster:
        for name in ("ofi", "ucx"):
            env = {"SONDE_MCA_transport": f"shm,{name}"}
            job = launch(cluster, *exercise(), env=env)
            assert (networks(job), job.stderr) == ({name, f"{name}_rdma"}, "")
            job = launch(cluster, program("fabric/untouched.c"), env=env)
            assert not job.stdout + job.stderr


def end_in_an_error(*addresses):
    """Each host's fabric has one of these addresses, and does not reach the other."""
    with Cluster(2) as cluster:
        for host, address in zip(cluster.hosts, addresses, strict=True):
            cluster.add_dead_end(host, "fabric0", address)
        for name in ("ofi", "ucx"):
            env = dict.fromkeys(ETHERNET, "fabric0")
            env |= {"SONDE_MCA_transport": f"shm,{name}", f"SONDE_MCA_transport_{name}_timeout": 2}
            job = launch(cluster, *exercise(), env=env, status=None)
            assert job.returncode and "cannot reach rank" in job.stderr, job
            assert f'"--mca transport ^{name}"' in job.stderr, job


@slow
def test_a_fabric_that_leads_nowhere_ends_in_an_error():
    end_in_an_error("10.88.0.1/24", "10.88.0.2/24")


@slow
def test_a_fabric_with_one_address_on_both_hosts_ends_in_an_error():
    end_in_an_error("172.17.0.1/16", "172.17.0.1/16")
