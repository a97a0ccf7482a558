"""The MPIs that are compared: how each is installed, set up, built with and run."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CARDS = {
    "scorecard": "p2p,coll,threads,crowd,rma,io,spawn,tcp,start",
    "everyday": "p2p,coll,rma,io,tcp,many,lanes",
}
RANKS = {
    "p2p": 2,
    "coll": 2,
    "threads": 2,
    "crowd": 4 * len(os.sched_getaffinity(0)),
    "rma": 2,
    "io": 2,
    "spawn": 1,
    "tcp": 2,
    "start": 0,
    "many": 128,
    "lanes": 1,
}
EXTRAS = {"sweep": 2, "footprint": 128}  # each has a program of its own
PEERS = Path.home() / ".cache/mpi-peers"
PACKAGES = {"openmpi": "openmpi=5", "mpich": "mpich=5", "intel-rt": "impi_rt"}


@dataclass
class Mpi:
    """An installation. `always`, `local` and `tcp` are its settings, as VAR=VALUE words."""

    name: str
    compiler: list[str]
    launcher: Path
    always: str = ""
    local: str = ""
    tcp: str = ""
    skips: tuple[str, ...] = ()
    card: str = "scorecard"

    def environment(self, more: str = "") -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if "_MCA_" not in name}
        return inherited | dict(word.split("=", 1) for word in f"{self.always} {more}".split())

    def build(self, scratch: Path, groups: list[str]) -> None:
        flags = ["-O2", "-w", "-pthread", *(f"-DWITH_{group}" for group in groups)]
        for binary in {self.binary(scratch, group) for group in groups}:
            source = HERE / f"{binary.stem}.c"
            command = [self.compiler[0], *flags, str(source), "-o", str(binary), *self.compiler[1:]]
            subprocess.run(command, env=self.environment(), check=True)

    def binary(self, scratch: Path, group: str) -> Path:
        return scratch / f"{group if group in EXTRAS else self.card}.{self.name}"

    def start(
        self, scratch: Path, group: str, ranks: int, seconds: int = 60
    ) -> subprocess.Popen[str]:
        settings = self.tcp if group == "tcp" else self.local
        if self.name.startswith("mpich") and ranks == 2:
            settings += " HYDRA_BINDING=core"
        if self.name == "openmpi" and group == "lanes":
            settings += " PRTE_MCA_hwloc_default_binding_policy=none"  # a core for each thread
        if self.name == "intel" and group == "spawn":
            settings = ""  # it cannot spawn with shared memory alone
        command = ["timeout", "-k", "2", str(seconds), str(self.launcher), "-n", str(ranks)]
        return subprocess.Popen(
            [*command, str(self.binary(scratch, group)), group],
            env=self.environment(f"{settings} HOME={scratch}"),
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def launch(self, scratch: Path, group: str, ranks: int) -> str | None:
        """The job's output, or None if it failed or hung."""
        job = self.start(scratch, group, ranks)
        output, errors = job.communicate()
        if job.returncode:
            said = errors.strip()[:200]
            print(f"# {self.name} failed in {group} (exit {job.returncode}): {said!r}")
            return None
        return output

    def measure(self, scratch: Path, group: str) -> dict[str, float]:
        if group in self.skips:
            return {}
        if group != "start":
            lines = (self.launch(scratch, group, (RANKS | EXTRAS)[group]) or "").splitlines()
            return {
                line.split()[0]: float(line.split()[1])
                for line in lines
                if line.startswith(f"{group}/")
            }
        figures = {}
        for ranks in (2, 32):
            began = time.perf_counter()
            if self.launch(scratch, group, ranks) is not None:
                figures[f"start/{ranks}-ranks"] = (time.perf_counter() - began) * 1e6
        return figures


def sonde(prefix: Path, name: str = "sonde") -> Mpi:
    tools = prefix.resolve() / "bin"
    return Mpi(name, [f"{tools}/mpicc"], tools / "mpiexec", tcp="SONDE_MCA_transport=tcp")


def peers(home: Path) -> list[Mpi]:
    for folder, package in PACKAGES.items():
        if not (home / folder).exists():
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", home / folder, "-c", "conda-forge", package],
                check=True,
            )
    if not Path("/usr/include/x86_64-linux-gnu/mpich").exists():
        subprocess.run(
            ["apt-get", "install", "-qy", "--no-install-recommends", "mpich", "libmpich-dev"],
            check=True,
        )
    ompi, mpich, intel = (home / folder for folder in PACKAGES)
    return [
        Mpi(
            "openmpi",
            [f"{ompi}/bin/mpicc"],
            ompi / "bin/mpiexec",
            always="OMPI_CC=gcc OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"
            " PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl_tcp_if_include=lo"
            " OMPI_MCA_pml=ob1 OMPI_MCA_osc=^ucx OMPI_MCA_coll=^ucc UCX_MEM_EVENTS=no",
            local="OMPI_MCA_btl=self,sm,tcp",
            tcp="OMPI_MCA_btl=self,tcp",
        ),
        Mpi(
            "mpich5",
            [f"{mpich}/bin/mpicc", f"-Wl,-rpath,{mpich}/lib"],
            mpich / "bin/mpiexec",
            always="MPICH_CC=gcc UCX_MEM_EVENTS=no MPIR_CVAR_CH4_NETMOD=ofi"
            " FI_PROVIDER=tcp FI_TCP_IFACE=lo",
            tcp="MPIR_CVAR_NOLOCAL=1",
            skips=("many",),  # it takes minutes with so many ranks to a core
        ),
        # conda-forge's MPICH yields as it polls. Debian's older build does not, and often wins.
        Mpi(
            "mpich4",
            ["mpicc.mpich"],
            Path("mpiexec.mpich"),
            always="UCX_MEM_EVENTS=no UCX_TLS=self,sm",
            skips=("many", "spawn", "tcp"),  # the last two fail in that build
        ),
        # The runtime package has no header; Intel MPI shares MPICH's ABI.
        Mpi(
            "intel",
            ["gcc", f"-I{mpich}/include", f"-L{intel}/lib", "-lmpi"],
            intel / "bin/mpiexec.hydra",
            always=f"I_MPI_ROOT={intel} LD_LIBRARY_PATH={intel}/lib FI_PROVIDER_PATH={intel}/lib"
            f" PATH={intel}/bin:/usr/bin:/bin FI_PROVIDER=tcp FI_TCP_IFACE=lo",
            local="I_MPI_FABRICS=shm",
            tcp="I_MPI_FABRICS=ofi",
        ),
    ]
