"""The TCP transport from outside: where it listens, and what it does with stray callers.

Every connection that a test makes goes to a port that its own job has announced."""

import contextlib
import os
import random
import re
import socket
import struct
import subprocess
import time
from pathlib import Path

from cluster.hosts import Cluster
from harness import MPIRUN, missing, mpirun, program, slow
from traffic import run_only_over

TCP = {"SONDE_MCA_transport": "tcp", "SONDE_MCA_transport_base_verbose": "20"}


def lists(include="", exclude=""):
    prefix = "SONDE_MCA_transport_tcp_if_"
    return TCP | {f"{prefix}include": include, f"{prefix}exclude": exclude}


def addresses(job, verb):
    return set(re.findall(rf"{verb} (\S+) port", job.stderr))


def test_some_mpi_tests_use_no_shared_memory():
    run_only_over("tcp", "mpi/p2p/modes", "mpi/dpm/spawn_threads[3]")


@slow
def test_all_mpi_tests_use_no_shared_memory():
    run_only_over("tcp", "mpi/")


def test_a_job_on_one_host_listens_only_if_asked_and_then_on_loopback():
    job = mpirun(2, program("tcp/ring.c"), env=TCP)
    assert addresses(job, "listens at") == addresses(job, "connected to") == {"127.0.0.1"}
    job = mpirun(2, program("tcp/ring.c"), env=TCP | {"SONDE_MCA_transport": ""}, status=1)
    assert "rw-s" in job.stderr and not addresses(job, "listens at")  # it found shared memory


def test_a_bad_list_is_one_clear_error():
    for settings, clue in (
        (lists("127.0.0.0/33"), '"127.0.0.0/33", which is not a subnet'),
        (lists("lo", "10.0.0/8"), '"10.0.0/8", which is not a subnet'),
        (lists("nosuch0"), '"nosuch0", which leaves no address'),
        (lists("lo", "lo"), '"lo", which leaves no address'),
    ):
        settings["SONDE_MCA_transport_base_verbose"] = 0
        job = mpirun(3, program("tcp/ring.c"), env=settings, status=None)
        assert job.returncode and job.stderr.count(clue) == 1, job.stderr


def test_lists_choose_among_ipv4_and_ipv6_networks():
    with Cluster(2) as cluster:
        for number, host in enumerate(cluster.hosts, 1):
            cluster.run(host, "ip", "addr", "add", f"fd77::{number}/64", "dev", "eth0", "nodad")
            cluster.add_dead_end(host, "vpn", f"10.88.{number}.1/24")
        if cluster.run("h1", "which", "mpiexec.hydra", status=None).returncode:
            missing("mpich")
        launch = ["mpiexec.hydra", "-launcher-exec", cluster.ssh, "-hosts", "h1,h2", "-n", 2]
        ipv4, ipv6 = {"10.77.0.1", "10.77.0.2"}, {"fd77::1", "fd77::2"}
        vpn = {"10.88.1.1", "10.88.2.1"}
        for settings, expected in (
            (lists(), ipv4 | ipv6 | vpn),
            (lists("eth0"), ipv4 | ipv6),
            (lists("fd77::/16"), ipv6),
            (lists("nosuch0, 10.77.0.0/23"), ipv4),
            (lists(exclude="vpn,10.0.0.0/8"), ipv6),
            (lists("vpn,eth0", "fd00::/8"), ipv4 | vpn),
        ):
            job = cluster.run("h1", *launch, program("tcp/ring.c"), env=settings)
            assert addresses(job, "listens at") == expected | {"127.0.0.1"}, job.stderr
            assert set() < addresses(job, "connected to") <= expected - vpn, job.stderr

        job = cluster.run("h1", MPIRUN, "-n", 3, program("tcp/ring.c"), env=lists("::1"))
        assert addresses(job, "connected to") == {"::1"}


def test_each_rank_takes_one_port_of_the_range_and_the_next_job_takes_it_again():
    with Cluster(1) as cluster:
        command = ("h1", MPIRUN, "-n", 3, program("tcp/ring.c"))
        for ports in ("5000-5002", " 5000 - 5002 "):
            job = cluster.run(*command, env=TCP | {"SONDE_MCA_tcp_port_range": ports})
            taken = re.findall(r"listens at \S+ port (\d+)", job.stderr)
            assert sorted(taken) == ["5000", "5001", "5002"], job.stderr

        for ports, clue in (
            ("5000-5001", "all of tcp_port_range, 5000-5001, is in use"),
            ("5000", "all of tcp_port_range, 5000-5000, is in use"),
            *((bad, "not a range of ports") for bad in ("5002-5000", "0-9", "1-65536", "5-", "x")),
        ):
            env = {"SONDE_MCA_transport": "tcp", "SONDE_MCA_tcp_port_range": ports}
            job = cluster.run(*command, env=env, status=None)
            assert job.returncode and job.stderr.count(clue) == 1, job.stderr


def test_wrong_and_dead_addresses_are_passed_over_and_explained():
    env = {"SONDE_MCA_transport": "tcp", "SONDE_MCA_transport_tcp_timeout": 1}
    verbose = env | {"SONDE_MCA_transport_base_verbose": 1}
    errors = mpirun(4, "--with-ft", "ulfm", program("tcp/detours.c"), env=verbose).stderr
    assert errors.count("cannot reach rank 2") == 1 and "cannot reach rank 1" not in errors, errors
    for clue in ("Connection refused", "no answer within", "something else listens there"):
        assert clue in errors, errors


def test_a_lost_link_ends_the_job_though_its_errors_return():
    env = {"SONDE_MCA_transport": "tcp", "SONDE_MCA_transport_tcp_timeout": 1}
    errors = mpirun(4, program("tcp/detours.c"), env=env, status=1).stderr
    assert errors.count("cannot reach rank") == 1, errors


def test_a_lost_out_of_band_message_ends_the_job_though_its_errors_return():
    job = mpirun(2, program("tcp/unreachable.c"), env={"SONDE_MCA_transport": "tcp"}, status=1)
    assert job.stderr.count("cannot reach rank 0 on another host") == 1, job.stderr


def test_a_buffer_that_is_partly_inaccessible_ends_the_job_with_the_cause():
    env = {"SONDE_MCA_transport": "tcp"}
    for operation in ("send", "receive"):
        errors = mpirun(2, program("tcp/bad_buffer.c"), operation, env=env, status=1).stderr
        assert f"cannot access all of the buffer of a {operation}" in errors, errors


@contextlib.contextmanager
def waiting_job(*wrapper, timeout):
    """Yields the two ranks' ports before they have connected. Afterwards the job must succeed."""
    env = os.environ | TCP | {"SONDE_MCA_transport_tcp_timeout": str(timeout)}
    command = [MPIRUN, "--timeout", "120", "-n", "2", *wrapper, program("tcp/ring.c"), "wait"]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as job:
        try:
            ports = []
            while len(ports) < 2:
                line = job.stderr.readline()
                assert line, "the job ended"
                ports += map(int, re.findall(r"listens at 127\.0\.0\.1 port (\d+)", line))
            yield ports
        finally:
            Path("go").touch()
            errors = job.communicate()[1]
            Path("go").unlink()
    assert job.returncode == 0, errors


def call(port):
    return socket.create_connection(("127.0.0.1", port), timeout=60)


def assert_dropped(connection):
    with connection, contextlib.suppress(ConnectionResetError):
        assert connection.recv(1) == b""


def test_garbage_is_dropped_unanswered():
    noise = random.Random(1).randbytes
    huge_frame = struct.pack("=HHI", 1, 0, 2**32 - 1)
    inputs = (b"GET / HTTP/1.0\r\n\r\n" * 9, bytes(200), noise(200), noise(2**22), huge_frame * 99)
    with waiting_job(timeout=3600) as ports:
        for port in ports:
            call(port).close()
            for data in inputs:
                connection = call(port)
                with contextlib.suppress(ConnectionError):
                    connection.sendall(data)
                assert_dropped(connection)


def test_silent_and_dawdling_callers_are_dropped_in_time():
    with waiting_job(timeout=1) as ports:
        began = time.monotonic()
        silent, dawdler = call(ports[0]), call(ports[1])
        with dawdler, contextlib.suppress(ConnectionError):
            for _ in range(40):  # never as long as a request
                dawdler.send(b"x")
                time.sleep(0.1 if time.monotonic() < began + 2 else 1)
            raise AssertionError("each byte bought more time")
        assert_dropped(silent)


def test_hundreds_of_silent_callers_do_not_keep_the_ranks_apart():
    for descriptors in (1024, 64):
        limit = ("prlimit", f"--nofile={descriptors}")
        with contextlib.ExitStack() as stack, waiting_job(*limit, timeout=3600) as ports:
            callers = [stack.enter_context(call(port)) for port in ports * 200]
            assert_dropped(callers[0])
            assert_dropped(callers[1])
