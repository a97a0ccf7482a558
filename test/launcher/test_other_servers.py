"""pm/pmi under servers that are not ours."""

import select
import shutil
import socket
import subprocess
from contextlib import ExitStack
from os import environ

from harness import missing, program, run


class StrictServer:
    """Has the habits that other servers are known for: one short command in each read, one
    greeting, no `rc` on success, -1 for what it does not know, and values only after a barrier."""

    def __init__(self, clients, mapping):
        self.clients, self.waiting, self.greeted = clients, [], set()
        self.visible, self.staged = {"PMI_process_mapping": mapping}, {}

    def answer(self, client, cmd, key=None, value=None, **unused):
        match cmd:
            case "init":
                assert client not in self.greeted
                self.greeted.add(client)
                return "response_to_init pmi_version=1 pmi_subversion=1"
            case "put":
                assert len(key) < 64 and value and key not in self.visible | self.staged
                self.staged[key] = value
                return "put_result"
            case "get":
                known = key in self.visible
                return f"get_result value={self.visible[key]}" if known else "get_result rc=1"
            case "barrier_in":
                return self.enter_barrier(client)
        return {
            "get_my_kvsname": "my_kvsname kvsname=7.0",
            "get_appnum": "appnum appnum=-1",
            "get_universe_size": "universe_size size=-1",
            "finalize": "finalize_ack",
        }[cmd]

    def enter_barrier(self, client):
        assert client not in self.waiting
        self.waiting.append(client)
        if len(self.waiting) == len(self.clients):
            self.visible |= self.staged
            while self.waiting:
                self.waiting.pop().sendall(b"cmd=barrier_out\n")

    def serve(self, *until_readable):
        remaining = set(self.clients)
        while remaining:
            ready = select.select([*remaining, *until_readable], [], [], 60)[0]
            assert ready
            if set(ready) & set(until_readable):
                return
            for client in ready:
                line = client.recv(1024).decode()
                assert line.endswith("\n") and line.count("\n") == 1, line
                fields = dict(word.split("=", 1) for word in line.split())
                if reply := self.answer(client, **fields):
                    client.sendall(f"cmd={reply}\n".encode())
                if fields["cmd"] == "finalize":
                    remaining.remove(client)


def start_rank(stack, command, rank, size):
    ours, theirs = socket.socketpair()
    stack.enter_context(ours)
    env = environ | {"PMI_FD": str(theirs.fileno()), "PMI_RANK": str(rank), "PMI_SIZE": str(size)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with theirs:
        process = subprocess.Popen(command, env=env, pass_fds=[theirs.fileno()], **pipes)
    stack.enter_context(process)
    stack.callback(process.kill)
    return ours, process


def test_a_strict_server_is_satisfied():
    for mapping, local_sizes in (
        ("(vector,(0,1,3))", [3, 3, 3]),
        ("(vector,(0,2,1))", [2, 1, 2]),
        ("(vector,(0,1,1),(1,1,2))", [1, 2, 2]),
        ("(vector,0)", [1, 1, 1]),
    ):
        with ExitStack() as stack:
            ranks = [start_rank(stack, program("launcher/values.c"), rank, 3) for rank in range(3)]
            StrictServer([client for client, _ in ranks], mapping).serve()
            for (_, process), local_size in zip(ranks, local_sizes, strict=True):
                assert process.communicate(timeout=60) == (f"local size {local_size}\n", "")
                assert process.returncode == 0


def test_a_server_that_goes_away_stops_the_rank():
    with ExitStack() as stack:
        client, process = start_rank(stack, program("launcher/values.c"), 0, 2)
        client.close()
        assert "lost the connection to its launcher" in process.communicate(timeout=60)[1]
        assert process.returncode == 1


def test_an_abort_is_sent_only_once_its_reason_has_been_read():
    with ExitStack() as stack:
        command = [program("cluster/actor.c"), "end", "abort"]
        client, process = start_rank(stack, command, 0, 1)
        StrictServer([client], "(vector,(0,1,1))").serve(process.stderr)
        assert not select.select([client], [], [], 0.1)[0]
        assert "called MPI_Abort" in process.stderr.readline()
        client.settimeout(60)
        assert client.recv(1024) == b"cmd=abort exitcode=7\n"


def test_long_values_pass_through_hydra():
    if not shutil.which("mpiexec.hydra"):
        missing("mpich")
    job = run("mpiexec.hydra", "-launcher", "fork", "-n", 3, program("launcher/values.c"))
    assert job.stdout == "local size 3\n" * 3
