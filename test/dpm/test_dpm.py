"""Dynamic processes under stress, from odd places, and between separately started jobs."""

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import uuid
from pathlib import Path

from harness import BUILD, MPIRUN, SANITIZED, Skip, missing, mpirun, program, run, slow, within


def launcher(ranks):
    return [MPIRUN, "-n", str(ranks)] if ranks else []


def stress(ranks, form, rounds, children=0, runs=1):
    command = [*launcher(ranks), program("dpm/stress.c"), form, rounds, children]
    for _ in range(runs):
        with within(30):
            job = run(*command, timeout=300)
        assert not job.stderr, job.stderr
    return job


def test_ranks_spawn_on_their_own():
    stress(10, "self", 5, 1)


def test_a_job_spawns_together():
    stress(4, "world", 10, 3)


def test_a_singleton_spawns():
    stress(0, "self", 20, 1)


def test_halves_of_a_job_connect():
    stress(4, "connect", 40)


@slow
def test_ranks_spawn_on_their_own_in_50_long_runs():
    stress(10, "self", 100, 1, runs=50)


@slow
def test_a_job_spawns_together_in_50_long_runs():
    stress(10, "world", 100, 3, runs=50)


@slow
def test_a_singleton_spawns_in_50_long_runs():
    stress(0, "self", 100, 1, runs=50)


@slow
def test_halves_of_a_job_connect_in_50_long_runs():
    stress(4, "connect", 200, runs=50)


def check_flat(spawns):
    if SANITIZED:
        raise Skip("a sanitizer holds on to freed memory")
    lines = stress(1, "flat", spawns, 1).stdout.splitlines()
    early, late = (dict(word.split("=") for word in line.split()) for line in lines)
    allowed = {"heap_kib": 32, "launcher_kib": 128}
    for name in early:
        assert int(late[name]) - int(early[name]) <= allowed[name], lines


def test_descriptors_and_memory_are_flat_after_100_spawns():
    check_flat(100)


@slow
def test_descriptors_and_memory_are_flat_after_1000_spawns():
    check_flat(1000)


def test_spawn_works_from_a_moved_tree_with_an_empty_path():
    tree = Path("moved tree").resolve()
    for folder in ("bin", "lib"):
        shutil.copytree(BUILD / folder, tree / folder, symlinks=True)
    env = {"PATH": "", "LD_LIBRARY_PATH": tree / "lib"}
    command = [program("dpm/stress.c"), "self", 2, 2]
    run(*command, env=env)
    run(tree / "bin/mpirun", "-n", 2, *command, env=env)

    (tree / "bin/mpirun").unlink()
    assert str(tree / "bin/mpirun") in run(*command, env=env, status=None).stderr


@contextlib.contextmanager
def service(ranks, role, name, rounds=0):
    """A job of service.c that runs beside the test."""
    command = [*launcher(ranks), program("dpm/service.c"), role, name, str(rounds)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, start_new_session=True, **pipes) as job:
        try:
            yield job
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def expect(job, words):
    assert select.select([job.stdout], [], [], 60)[0], f"no line with {words}"
    line = job.stdout.readline().decode()
    assert line.startswith(words), line


def test_separate_jobs_find_a_busy_server_and_share_memory():
    name, rounds = uuid.uuid4().hex, 30
    with service(2, "serve", name, 2 * rounds) as server:
        expect(server, "published")
        with service(2, "call", name, rounds) as job, service(0, "call", name, rounds) as alone:
            expect(job, "found")
            expect(alone, "found")
            server.stdin.write(b"\n")
            expect(job, "served")
            expect(alone, "served through shared memory")
            assert [each.wait(60) for each in (server, job, alone)] == [0, 0, 0]


def test_runs_of_one_program_keep_their_names_apart():
    if not shutil.which("mpiexec.hydra"):
        missing("mpiexec.hydra")
    name = uuid.uuid4().hex
    with service(1, "serve", name) as stranger:
        expect(stranger, "published")
        for command in (launcher(0), launcher(2), ["mpiexec.hydra", "-n", 2]):
            run(*command, program("dpm/family.c"), name)


def test_a_client_finds_the_second_server_of_a_name_when_the_first_has_ended():
    name = uuid.uuid4().hex
    with service(0, "serve", name) as first:
        expect(first, "published")
        with service(2, "serve", name, 1) as second:
            expect(second, "published")
            first.communicate(b"\n", 60)
            second.stdin.write(b"\n")
            assert "served" in run(program("dpm/service.c"), "call", name, 1).stdout
            assert second.wait(60) == 0


def test_a_killed_server_takes_its_port_and_name_along_though_its_fork_lives():
    name = uuid.uuid4().hex
    with service(0, "idle", name) as server:
        expect(server, "published")
        with service(3, "call", name, 1) as client:
            expect(client, "found")
            server.kill()
            server.wait()
            expect(client, "refused")
            assert client.wait(60) == 0
        assert run(program("dpm/service.c"), "call", name, 0).stdout == "unknown\n"
        with service(0, "serve", name) as successor:
            expect(successor, "published")
    assert not os.listdir()


def test_a_job_outlives_one_that_it_is_connected_to_though_its_fork_lives():
    name = uuid.uuid4().hex
    with service(0, "die", name) as server:
        expect(server, "published")
        mpirun(2, program("dpm/service.c"), "outlive", name, 0)


def listening_sockets(leader):
    """The type and abstract name of each listening socket in the session that we started."""
    pids = run("pgrep", "-s", leader).stdout.split()
    held = {os.readlink(fd) for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir()}
    rows = (line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:])
    ours = (row for row in rows if f"socket:[{row[6]}]" in held and int(row[3], 16))
    return [(int(row[4], 16), "\0" + row[7][1:]) for row in ours]


def test_local_sockets_hang_up_on_another_user():
    if os.geteuid() != 0:
        raise Skip("only root can be another user")
    name = uuid.uuid4().hex
    with service(1, "serve", name, 1) as server:
        expect(server, "published")
        doors = listening_sockets(server.pid)
        assert len(doors) == 4, doors  # mpirun's, the rank's and the name's two
        server.stdin.write(b"\n")
        for kind, address in doors:
            with socket.socket(socket.AF_UNIX, kind) as visitor:
                os.seteuid(65534)
                visitor.connect(address)
                os.seteuid(0)
                visitor.settimeout(60)
                assert visitor.recv(1) == b""
        assert "served" in run(program("dpm/service.c"), "call", name, 1).stdout
        assert server.wait(60) == 0


def test_constructors_report_a_dead_member():
    for ranks, victim in (4, 0), (4, 3), (20, 0), (20, 1):
        job = mpirun(ranks, "--with-ft", "ulfm", program("dpm/survivors.c"), victim, status=None)
        assert job.stdout == "survived\n" * (ranks - 1), job.stderr
