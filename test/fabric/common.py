"""What the tests of the fabric transports share."""

from harness import BUILD, SANITIZED, Skip, missing, program

TRANSPORTS = ("shm", "tcp", "ofi", "ucx", "verbs")
COUNTERS = [f"transport_{name}_bytes" for name in TRANSPORTS] + [
    "transport_shm_single_copy_bytes",
    *(f"transport_{name}_rdma_bytes" for name in TRANSPORTS[2:]),
]


def need(*transports):
    for name in transports:
        if not (BUILD / f"lib/sonde/mca_transport_{name}.so").exists():
            missing(f"the library for the transport {name}")


def stand_in(provider, **settings):
    """The environment in which libfabric seems to have this provider; see stand_in.c."""
    need("ofi", "ucx")
    if SANITIZED:
        raise Skip("a sanitizer must be the first library to load")
    libraries = [
        program(f"fabric/{name}.c", "-shared", "-fPIC") for name in ("stand_in", "ucx_on_efa")
    ]
    env = {f"STAND_IN_{name.upper()}": value for name, value in settings.items()}
    return env | {"STAND_IN": provider, "LD_PRELOAD": ":".join(map(str, libraries))}


def counts(output):
    """The numbers in lines of a name and a number."""
    assert all(len(line.split()) == 2 for line in output.splitlines()), output
    return {name: int(count) for name, count in map(str.split, output.splitlines())}


def exercise():
    """The command that tours a transport and prints its counters."""
    return [program("fabric/exercise.c"), *COUNTERS]


def ways(output):
    """Which counters moved in exercise(), as names such as "ofi" and "ofi_rdma"."""
    assert list(counts(output)) == COUNTERS, output
    return {
        name.removeprefix("transport_").removesuffix("_bytes")
        for name, count in counts(output).items()
        if count
    }
