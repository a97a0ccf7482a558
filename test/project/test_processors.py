"""The MPI tests on other processors, in QEMU's user mode: older x86-64, and cross-builds."""

import os
import platform
import re
import shutil
import tempfile
from pathlib import Path

from harness import MPIRUN, SANITIZED, SOURCE, Skip, missing, program, run, slow

LIBRARY_PACKAGES = ("libhwloc15", "libhwloc-dev", "libudev1", "libevent-core-2.1-7", "libevent-dev")

# An emulated process cannot start another, and these measure time or memory.
NOT_EMULATED = ("mpi/dpm/", "mpi/p2p/limits.c")


def need(*tools):
    if SANITIZED or platform.machine() != "x86_64":
        raise Skip("this needs a plain build on x86-64")
    for tool in tools:
        if not shutil.which(tool):
            missing(tool)


def jobs(*patterns):
    """Yields each source with its first line of settings, on that line's most ranks up to 5."""
    for source in sorted(path for pattern in patterns for path in SOURCE.glob(f"test/{pattern}")):
        line = re.search(r"^/\* test: (.*?) ?\*/$", source.read_text(), re.M)
        if not line or any(part in str(source) for part in NOT_EMULATED):
            continue
        settings = dict(word.partition("=")[::2] for word in line[1].split())
        counts = [int(count) for count in settings["ranks"].split(",")]
        ranks = max((count for count in counts if count <= 5), default=min(counts))
        env = {name: value for name, value in settings.items() if name.startswith("SONDE_")}
        yield source, ranks, settings["args"].split(",") if "args" in settings else [], env


def pass_all(patterns, compile_one, launcher, emulator):
    failures = []
    for source, ranks, arguments, env in jobs(*patterns):
        start = [*launcher, "--abi", "none", "-n", ranks] if ranks else []
        command = [*start, *emulator, compile_one(source), *arguments]
        job = run(*command, env=env, cwd=tempfile.mkdtemp(dir="."), status=None, timeout=600)
        if job.returncode or job.stderr:
            failures.append(f"{source}: status {job.returncode}\n{job.stderr}")
    assert not failures, "\n".join(failures)


def pass_on_x86(cpu):
    need("qemu-x86_64")
    patterns = ("unit/*.c", "tools/shm_ways.c", "mpi/p2p/random.c", "mpi/op/*.c")
    pass_all(patterns, program, [MPIRUN], ["qemu-x86_64", "-cpu", cpu])


@slow
def test_the_same_build_runs_without_avx():
    pass_on_x86("Nehalem")


@slow
def test_the_same_build_runs_with_avx2_alone():
    pass_on_x86("Nehalem,+xsave,+avx,+avx2")


def unpack_libraries(architecture):
    """Debian's, fetched with package lists of our own, so that the system stays as it is."""
    lists, root = Path("lists").resolve(), Path(architecture).resolve()
    (lists / "partial").mkdir(parents=True)
    settings = {"APT::Architecture": architecture, "APT::Architectures": architecture}
    settings |= {"Dir::State::Lists": lists, "Dir::State::status": os.devnull, "Dir::Cache": lists}
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update", timeout=300)
    run(*apt, "download", *LIBRARY_PACKAGES, timeout=300)
    for package in Path().glob("*.deb"):
        run("dpkg-deb", "-x", package, root)
    return root / "usr"


def cross_build(host, libraries):
    build = Path("build").resolve()
    build.mkdir()
    options = [f"--host={host}", f"--with-hwloc={libraries}", f"--with-libevent={libraries}"]
    options += ["--disable-fortran", f"CPPFLAGS=-I{libraries}/include/{host}", "CFLAGS=-O2 -Werror"]
    options += [f"LDFLAGS=-Wl,-rpath-link,{libraries}/lib/{host}"]
    run(SOURCE / "configure", *options, cwd=build, timeout=300)
    made = run("make", "-s", f"-j{os.cpu_count()}", cwd=build, timeout=1800)
    assert not made.stderr, made.stderr
    return build


def pass_on_another_processor(host, architecture, *emulator):
    need(emulator[0], f"{host}-gcc", "apt-get")
    libraries = unpack_libraries(architecture)
    build = cross_build(host, libraries)

    def compile_one(source):
        flags = ["-O1", "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{SOURCE}/test", f"-I{build}/include"]
        flags += [f"-I{libraries}/include", f"-I{libraries}/include/{host}"]
        flags += [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib:{libraries}/lib/{host}"]
        run(f"{host}-gcc", *flags, source, "-o", "job", "-lmpi_abi", "-lsonde", "-lm", timeout=300)
        return Path("job").resolve()

    qemu = [*emulator, "-L", f"/usr/{host}", "-E", f"LD_LIBRARY_PATH={libraries}/lib/{host}"]
    patterns = ("unit/*.c", "tools/shm_ways.c", "mpi/*/*.c")
    pass_all(patterns, compile_one, [*qemu, build / "bin/mpirun"], qemu)
    for abi, soname in ("mpich", "libmpi.so.12"), ("openmpi", "libmpi.so.40"):
        flags = [f"-I{build}/include/sonde/abi/{abi}", "-lm"]
        flags += [build / "lib/sonde/abi" / soname, f"-Wl,-rpath-link,{libraries}/lib/{host}"]
        run(f"{host}-gcc", SOURCE / "docs/examples/pi.c", *flags, "-o", "job", timeout=300)
        # With no run path, only the audit library can find the drop-in.
        rank = [*qemu, "-E", f"LD_AUDIT={build}/lib/sonde/abi/redirect.so", "./job"]
        job = run(*qemu, build / "bin/mpirun", "--abi", "none", "-n", 2, *rank, timeout=600)
        assert "3.14159" in job.stdout and not job.stderr, job


@slow
def test_an_aarch64_cross_build_passes_the_mpi_tests():
    pass_on_another_processor("aarch64-linux-gnu", "arm64", "qemu-aarch64")


@slow
def test_a_ppc64le_cross_build_passes_the_mpi_tests():
    pass_on_another_processor("powerpc64le-linux-gnu", "ppc64el", "qemu-ppc64le")
