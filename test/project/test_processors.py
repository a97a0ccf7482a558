"""The MPI tests on other processors, in QEMU's user mode: older x86-64, and a cross-build."""

import os
import platform
import re
import shutil
import tempfile
from pathlib import Path

from harness import MPIRUN, SANITIZED, SOURCE, Skip, missing, program, run, slow

ARM = "aarch64-linux-gnu"
ARM_PACKAGES = ("libhwloc15", "libhwloc-dev", "libudev1", "libevent-core-2.1-7", "libevent-dev")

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


@slow
def test_the_same_build_runs_with_the_choices_for_zen_1():
    pass_on_x86("Nehalem,+xsave,+avx,+avx2,vendor=AuthenticAMD,family=23,model=1")


@slow
def test_the_same_build_runs_with_the_choices_for_skylake():
    pass_on_x86("Nehalem,+xsave,+avx,+avx2,vendor=GenuineIntel,family=6,model=85")


def unpack_arm_libraries():
    """Debian's, fetched with package lists of our own, so that the system stays as it is."""
    lists, root = Path("lists").resolve(), Path("arm").resolve()
    (lists / "partial").mkdir(parents=True)
    settings = {"APT::Architecture": "arm64", "APT::Architectures": "arm64"}
    settings |= {"Dir::State::Lists": lists, "Dir::State::status": os.devnull, "Dir::Cache": lists}
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update", timeout=300)
    run(*apt, "download", *ARM_PACKAGES, timeout=300)
    for package in Path().glob("*.deb"):
        run("dpkg-deb", "-x", package, root)
    return root / "usr"


@slow
def test_an_aarch64_cross_build_passes_the_mpi_tests():
    need("qemu-aarch64", f"{ARM}-gcc", "apt-get")
    libraries, build = unpack_arm_libraries(), Path("build").resolve()
    build.mkdir()
    options = [f"--host={ARM}", f"--with-hwloc={libraries}", f"--with-libevent={libraries}"]
    options += ["--disable-fortran", f"CPPFLAGS=-I{libraries}/include/{ARM}", "CFLAGS=-O2 -Werror"]
    options += [f"LDFLAGS=-Wl,-rpath-link,{libraries}/lib/{ARM}"]
    run(SOURCE / "configure", *options, cwd=build, timeout=300)
    made = run("make", "-s", f"-j{os.cpu_count()}", cwd=build, timeout=1800)
    assert not made.stderr, made.stderr

    def compile_one(source):
        flags = ["-O1", "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{SOURCE}/test", f"-I{build}/include"]
        flags += [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib:{libraries}/lib/{ARM}"]
        run(f"{ARM}-gcc", *flags, source, "-o", "job", "-lmpi_abi", "-lsonde", "-lm", timeout=300)
        return Path("job").resolve()

    qemu = ["qemu-aarch64", "-L", f"/usr/{ARM}", "-E", f"LD_LIBRARY_PATH={libraries}/lib/{ARM}"]
    patterns = ("unit/*.c", "tools/shm_ways.c", "mpi/*/*.c")
    pass_all(patterns, compile_one, [*qemu, build / "bin/mpirun"], qemu)
