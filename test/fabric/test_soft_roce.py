"""The three transports over an RDMA device, and single copies under Yama, in a virtual machine."""

import re

from fabric.common import exercise, need, ways
from fabric.guest import run_in_guest
from harness import MPIRUN, OMPI_INFO, SANITIZED, Skip, program, slow

# What the libraries need on this device.
SETTINGS = [
    *("env", "FI_UNIVERSE_SIZE=16", "UCX_UD_VERBS_ETH_DGID_CHECK=n"),
    *("UCX_TLS=rc_verbs,ud_verbs", "UCX_NET_DEVICES=rxe0:1"),
]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def job(ranks, *command, **parameters):
    options = [word for item in parameters.items() for word in ("--mca", *item)]
    return [*SETTINGS, MPIRUN, "-n", ranks, *options, *command]


def pass_in_guest(*commands):
    if SANITIZED:
        raise Skip("it would take too long under a sanitizer")
    results = run_in_guest(commands)
    assert not any(status for status, _ in results), results
    return [output for _, output in results]


def serve(transport, *more, **parameters):
    """Runs the tests of messages, collectives, windows and a kill. Returns what `more` prints."""
    need(transport)
    parameters["transport"] = transport
    tests = ["mpi/p2p/modes.c", "mpi/coll/neighbor.c", "mpi/rma/objects.c", "fabric/untouched.c"]
    kill = [program("ft/kill.c"), "collectives", "1:500000"]
    toured, survived, *outputs = pass_in_guest(
        job(3, *exercise(), **parameters),
        job(3, "--with-ft", "ulfm", *kill, **parameters),
        *(job(2, program(test), **parameters) for test in tests),
        *more,
    )
    assert ways(toured) == {transport, f"{transport}_rdma"}
    assert [line for line in survived.splitlines() if "SIGKILL" not in line] == ["2", "2"], survived
    assert not any(outputs[: len(tests)]), outputs
    return outputs[len(tests) :]


@slow
def test_verbs_with_and_without_shared_receives():
    alone = job(3, *exercise(), transport="verbs", transport_verbs_shared_receives="false")
    probe = [*SETTINGS, OMPI_INFO, "--probe"]
    only_receives_fit = ["prlimit", f"--memlock={2300 * 1024}", *NOBODY, *probe]
    toured, probed, refused = serve("verbs", alone, probe, only_receives_fit)
    assert re.search("verbs .*cannot register memory", refused), refused
    assert ways(toured) == {"verbs", "verbs_rdma"}
    assert "port rxe0:1, GID 1, with shared receives" in probed, probed


@slow
def test_ucx():
    serve("ucx")


@slow
def test_ofi():
    serve("ofi", transport_ofi_provider_include="verbs")


@slow
def test_the_device_gets_ucx_and_then_verbs_and_yama_allows_single_copies():
    need("ucx", "verbs")
    first, second, scope, local = pass_in_guest(
        job(2, *exercise(), transport="^shm"),
        job(2, *exercise(), transport="^shm,ucx"),
        ["cat", "/proc/sys/kernel/yama/ptrace_scope"],
        [*NOBODY, *job(2, *exercise())],
    )
    assert (ways(first), ways(second)) == ({"ucx", "ucx_rdma"}, {"verbs", "verbs_rdma"})
    assert (scope, ways(local)) == ("1\n", {"shm", "shm_single_copy"})
