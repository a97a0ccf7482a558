"""What is shipped: the tarball, the Debian package and a clone, and the man pages."""

import os
import re
import shlex
import shutil
from pathlib import Path

from harness import BUILD, CFLAGS, MPIRUN, SOURCE, Skip, missing, run, slow

EXAMPLES = SOURCE / "docs/examples"
JOBS = f"-j{len(os.sched_getaffinity(0))}"


def tracked_files():
    if not (SOURCE / ".git").exists():
        raise Skip("this is no git checkout")
    return run("git", "-C", SOURCE, "ls-files").stdout.splitlines()


def tarball():
    """Makes it, under a name that no other test uses, and returns the folder that it unpacks to."""
    name = f"dist-{os.getpid()}"
    run("make", "-s", "-C", BUILD, "dist", f"distdir={name}", timeout=300)
    archive = BUILD / f"{name}.tar.gz"
    run("tar", "-xf", archive)
    archive.unlink()
    return Path(name).resolve()


def check_builds_and_spawns(prefix):
    bare = ["env", "-i", f"PATH={os.environ['PATH']}"]
    run(*bare, prefix / "bin/mpicc", *CFLAGS, EXAMPLES / "spawn.c", "-o", "spawn")
    assert run(*bare, prefix / "bin/mpirun", "-n", 2, "./spawn").stdout == "the workers sent 6\n"
    assert run(*bare, "./spawn").stdout == "the workers sent 6\n"
    assert f"{prefix}/lib/libsonde.so" in run("ldd", "spawn").stdout
    run(*bare, prefix / "bin/mpifort", EXAMPLES / "ring.f90", "-o", "ring")
    assert (
        run(*bare, prefix / "bin/mpirun", "-n", 3, "./ring").stdout == "rank 0 received 2 2 2 2\n"
    )


def check_installs_and_moves(source):
    first, moved = Path("first").resolve(), Path("moved").resolve()
    build = source / "build/default"  # as the build under test, so that a compiler cache serves it
    build.mkdir(parents=True)
    options = [f"--prefix={first}", f"CFLAGS={shlex.join(CFLAGS)}"]
    run("../../configure", *options, cwd=build, timeout=600)
    run("make", "-s", JOBS, "install", cwd=build, timeout=3000)
    shutil.rmtree(source)
    first.rename(moved)
    check_builds_and_spawns(moved)


def test_the_tarball_holds_every_file_that_a_build_needs():
    wanted = {name for name in tracked_files() if not name.startswith(".")}
    unpacked = tarball()
    absent = sorted(name for name in wanted if not (unpacked / name).exists())
    assert not absent, absent


def test_the_man_pages_are_well_formed_and_list_the_options():
    if not shutil.which("groff"):
        missing("groff")
    shown = {}
    for page in (BUILD / "share/man/man1").iterdir():
        job = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", page)
        assert not job.stderr and "@" not in job.stdout, (page, job.stderr)
        shown[page.stem] = job.stdout
    assert {"mpiexec", "mpicc", "mpifort", "ompi_info", "sonde-exec"} <= shown.keys()
    options = re.findall(r"^  (-\S+)", run(MPIRUN, "--help").stdout, re.M)
    assert options and all(option in shown["mpirun"] for option in options)


@slow
def test_the_tarball_installs_and_moves():
    check_installs_and_moves(tarball())


@slow
def test_a_clone_installs_and_moves():
    tracked_files()
    run("git", "clone", "-q", SOURCE.as_uri(), "clone")
    run("./autogen.sh", cwd="clone", timeout=600)
    check_installs_and_moves(Path("clone"))


@slow
def test_the_debian_package_works_and_takes_no_name_of_another_mpi():
    package = run(SOURCE / "packaging/deb.sh", BUILD, ".", timeout=600).stdout.strip()
    assert "libhwloc" in run("dpkg-deb", "-f", package, "Depends").stdout
    has_pmix = (BUILD / "lib/sonde/mca_pm_pmix.so").exists()
    assert has_pmix == ("libpmix" in run("dpkg-deb", "-f", package, "Recommends").stdout)
    run("dpkg-deb", "-x", package, "root")
    outside = [path for path in Path("root/usr").rglob("*") if path.is_symlink()]
    assert outside and all("sonde" in path.name for path in outside)
    assert all(Path(f"root{path.readlink()}").exists() for path in outside)
    check_builds_and_spawns(Path("root/opt/sonde-mpi").resolve())
