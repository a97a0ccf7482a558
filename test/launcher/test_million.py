"""A few real ranks under a stand-in process manager that claims a million."""

from collections import Counter
from contextlib import ExitStack

from harness import SANITIZED, program
from launcher.test_other_servers import StrictServer, start_rank

MILLION = 1_000_000
MAPPINGS = (
    "(vector,(0,7813,128))",
    "(vector,(0,7813,1))",
    "(vector,(0,1000000,1))",
    "(vector,(0,1,1000000))",
    "(vector,(0,5000,128),(5000,5625,64))",
    "",
)


class CountingServer(StrictServer):
    """Notes which ranks each client asks about, and can hold its answers about one back."""

    def __init__(self, clients, mapping):
        super().__init__(clients, mapping)
        self.asked = {client: Counter() for client in clients}
        self.withheld_rank, self.withheld = None, []

    def answer(self, client, cmd, key=None, **fields):
        reply = super().answer(client, cmd, key, **fields)
        if cmd == "get" and key.startswith("sonde-"):
            rank = int(key.split("-")[1])
            self.asked[client][rank] += 1
            if rank == self.withheld_rank:
                self.withheld.append((client, reply))
                return None
        return reply


def start(stack, task, real, size, mapping):
    command = [program("launcher/million.c"), task, *map(str, real)]
    clients, processes = zip(
        *(start_rank(stack, command, rank, size) for rank in real), strict=True
    )
    return CountingServer(clients, mapping), processes


def finish(server, processes):
    """Returns the greatest memory of a rank in KiB, and the most ranks that one asked about."""
    server.serve()
    outputs = [process.communicate(timeout=60) for process in processes]
    assert all(process.returncode == 0 for process in processes), outputs
    return max(int(out) for out, _ in outputs), max(map(len, server.asked.values()))


def play(task, real, size, mapping):
    with ExitStack() as stack:
        return finish(*start(stack, task, real, size, mapping))


def costs_no_more_than_in_a_small_job(task, count, mappings):
    """The small job takes what loading the libraries does, which differs between builds."""
    small, _ = play(task, range(count), 6000, "(vector,(0,6000,1))")
    real = [0, MILLION - 1, 500_000, 77_777][:count]
    for mapping in mappings:
        memory, asked = play(task, real, MILLION, mapping)
        assert memory < small + 1024, (mapping, small, memory)
        assert SANITIZED or memory < 10_000_000 / 1024, (mapping, memory)
        assert asked <= count + 2, (mapping, asked)


def test_init_and_a_message_cost_no_more_than_in_a_small_job():
    costs_no_more_than_in_a_small_job("message", 2, MAPPINGS)


def test_groups_and_constructors_cost_no_more_than_in_a_small_job():
    costs_no_more_than_in_a_small_job("groups", 4, MAPPINGS[:2])


def test_repeated_sessions_cost_no_more_than_in_a_small_job():
    costs_no_more_than_in_a_small_job("sessions", 4, MAPPINGS[:2])


def test_no_member_of_a_session_looks_up_all_the_others():
    _, asked = play("session", range(0, 24_000, 1000), MILLION, MAPPINGS[0])
    assert asked <= 8 + 5 + 2  # children in the tree, tries for a heartbeat, neighbours


def test_a_send_does_not_wait_for_an_address():
    with ExitStack() as stack:
        server, processes = start(stack, "late", [0, MILLION - 1], MILLION, MAPPINGS[0])
        server.withheld_rank = MILLION - 1
        server.serve(processes[0].stderr)
        assert processes[0].stderr.readline() == "posted\n"
        server.withheld_rank = None
        for client, reply in server.withheld:
            client.sendall(f"cmd={reply}\n".encode())
        finish(server, processes)
