"""mpirun and sonde-exec make programs load Sonde, and do no harm to others."""

import ctypes.util
import sys
from pathlib import Path

from cluster import launchers
from cluster.hosts import Cluster
from harness import BUILD, SOURCE, missing, mpirun, program, run, slow
from prebuilt import LIBRARIES, debian_wrapper, install_from_debian, need_drop_ins

EXEC = BUILD / "bin/sonde-exec"
SHOW = ["sh", "-c", "echo ${LD_AUDIT-unset}"]
LOAD = """import ctypes, sys
text = ctypes.create_string_buffer(8192)
ctypes.CDLL(sys.argv[1]).MPI_Get_library_version(text, ctypes.byref(ctypes.c_int()))
print(text.value.decode())"""


def build_version(mpi="mpich", *flags):
    run(debian_wrapper("mpicc", mpi), SOURCE / "test/dropin/version.c", "-o", "version", *flags)
    return "./version"


def real_library(binary):
    return next(Path(word) for word in run("ldd", binary).stdout.split() if "/libmpi" in word)


def test_an_rpath_and_a_script_do_not_hide_a_program():
    folder = real_library(build_version("openmpi")).parent
    binary = build_version("openmpi", f"-Wl,--disable-new-dtags,-rpath,{folder}")
    assert run(binary).stdout.startswith("Open MPI")
    for command in [binary], ["sh", "-c", f"env {binary}; true"]:
        assert mpirun(2, *command).stdout.count("Sonde") == 2
        assert "Open MPI ABI" in run(EXEC, *command).stdout


def test_python_gets_sonde_by_any_name_of_the_library():
    library = real_library(build_version())
    Path("libmpi.so").symlink_to(library)
    for name in library.name, library.resolve(), "./libmpi.so", "libmpi.so":
        job = mpirun(1, sys.executable, "-c", LOAD, name, env={"LD_LIBRARY_PATH": Path.cwd()})
        assert job.stdout.startswith("Sonde") and "MPICH ABI" in job.stdout, name


def test_abi_none_leaves_a_program_its_own_mpi():
    binary, none = build_version(), {"SONDE_MCA_abi": "none"}
    assert mpirun(1, "--abi", "none", binary).stdout.startswith("MPICH")
    assert run(EXEC, binary, env=none).stdout.startswith("MPICH")
    assert run(EXEC, BUILD / "bin/mpirun", "-n", 1, "--abi", "none", *SHOW).stdout == "unset\n"
    assert "auto, none" in mpirun(1, "--abi", "mpich", binary, status=2).stderr


def test_our_own_programs_get_no_audit_library():
    need_drop_ins()
    log = mpirun(1, "-x", "LD_DEBUG=libs", program("tools/hello.c")).stderr
    assert "libsonde.so" in log and "redirect.so" not in log


def test_the_audit_library_needs_no_other():
    need_drop_ins()
    assert "NEEDED" not in run("readelf", "-d", LIBRARIES / "redirect.so").stdout


def test_ranks_on_other_hosts_are_redirected_too():
    need_drop_ins()
    with Cluster(2) as cluster:
        job = cluster.run("h1", *launchers.mpirun(cluster, 1), *SHOW)
    assert job.stdout == mpirun(2, *SHOW).stdout and "redirect.so" in job.stdout, job


def test_sonde_exec_serves_a_job_of_srun():
    for mpi in "mpich", "openmpi":
        run(debian_wrapper("mpicc", mpi), SOURCE / "docs/examples/pi.c", "-o", mpi, "-lm")
    version, expected = Path(build_version()).resolve(), mpirun(4, "./mpich").stdout
    with Cluster(2) as cluster:
        srun = [*launchers.start_slurm(cluster), "srun", "-K", "-N", 2, "-n", 4]
        for kind, mpi in ("pmi2", "openmpi"), ("pmix", "mpich"):
            job = cluster.run("h1", *srun, f"--mpi={kind}", EXEC, Path(mpi).resolve())
            assert job.stdout == expected, job
        assert cluster.run("h1", *srun, "--mpi=pmi2", EXEC, version).stdout.count("Sonde") == 4


def test_the_users_audit_libraries_stay():
    need_drop_ins()
    ours = mpirun(1, *SHOW).stdout.strip()
    assert mpirun(1, "-x", "LD_AUDIT=a.so", *SHOW).stdout == f"{ours}:a.so\n"
    assert run(EXEC, EXEC, *SHOW).stdout == f"{ours}\n"
    assert mpirun(1, "--abi", "none", "-x", f"LD_AUDIT=a:{ours}:b", *SHOW).stdout == "a:b\n"


def test_sanitizers_and_jemalloc_still_start():
    binary = build_version()
    jemalloc = ctypes.util.find_library("jemalloc") or missing("jemalloc")
    for library in jemalloc, ctypes.util.find_library("lsan"):
        job = mpirun(1, "-x", f"LD_PRELOAD={library}", binary)
        assert job.stdout.startswith("Sonde") and not job.stderr
    Path("plain.c").write_text("int main(int count, char **words) { return count + *words[2]; }")
    for sanitizer in "address", "thread":
        run("gcc", f"-fsanitize={sanitizer}", "plain.c")
        assert not run(EXEC, "sh", "-c", "./a.out '' A", status=3 + ord("A")).stderr


def test_a_program_that_has_begun_is_never_started_again():
    need_drop_ins()
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", "big.so", stdin="_Thread_local char a[99999];")
    script = "import ctypes; print('once', flush=True); ctypes.CDLL('./big.so')"
    assert run(EXEC, sys.executable, "-c", script).stdout == "once\n"


@slow
def test_valgrind_finds_faults_and_only_those():
    install_from_debian("valgrind")
    job = mpirun(1, "valgrind", "-q", build_version(), timeout=300)
    assert job.stdout.startswith("Sonde") and not job.stderr, job.stderr
    run(debian_wrapper("mpicc", "mpich"), SOURCE / "test/dropin/count.c")
    assert not mpirun(1, "valgrind", "-q", "./a.out", timeout=300).stderr
    run(
        "gcc",
        "-w",
        "-xc",
        "-",
        stdin="#include <stdlib.h>\nint main() { ((char *)malloc(1))[1] = 0; }",
    )
    assert "Invalid write" in mpirun(1, "valgrind", "./a.out", timeout=300).stderr


def test_a_damaged_program_is_only_refused():
    whole = program("tools/hello.c").read_bytes()
    for length in 0, 5, 64, 100, 900, 4000:
        Path("cut").write_bytes(whole[:length])
        Path("cut").chmod(0o755)
        assert mpirun(1, "./cut", status=None).returncode >= 0


def test_sonde_exec_explains_a_mistake():
    assert "usage" in run(EXEC, status=2).stderr
    assert "No such file" in run(EXEC, "./nothing", status=127).stderr
