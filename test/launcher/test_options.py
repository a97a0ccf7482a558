"""mpirun's command line, the ranks' environment, and where the ranks run."""

import os
import re
import socket
from pathlib import Path

from harness import BUILD, MPIRUN, Skip, mpirun, program, run
from launcher.maps import MACHINE


def lines(job):
    return sorted(job.stdout.splitlines())


def shell(script):
    return "sh", "-c", script


def test_ranks_learn_their_place_and_inherit_the_environment():
    names = "RANK SIZE LOCAL_RANK LOCAL_SIZE".split()
    script = "echo $PMI_RANK $KEPT " + " ".join(f"$OMPI_COMM_WORLD_{name}" for name in names)
    job = mpirun(3, *shell(script), env={"KEPT": "yes", "PMI_RANK": 9})
    assert lines(job) == [f"{rank} yes {rank} 3 {rank} 3" for rank in range(3)]


def test_spellings_of_other_launchers_are_accepted():
    for words in (
        "-np 2 --allow-run-as-root --oversubscribe",
        "--np=2 -bind-to none -map-by :OVERSUBSCRIBE",
        "-ppn 2 -genvall",
        "-n 2 --spawn-timeout 9 --stream-buffering 1 --leave-session-attached",
        "-n2 --mapby slot --bindto none --no-oversubscribe -H localhost:2",
        "-perhost 2 -demux poll -rmk user -usize SYSTEM -membind none",
        "-n 2 --runtime-options timeout=1:00,get-stack-traces,recoverable=false",
        "-host localhost:2",
        f"-H {socket.gethostname()},127.0.0.1",
        "-n 2 --mca btl_openib_warn_default_gid_prefix 0 --",
    ):
        job = run(BUILD / "bin/mpiexec", *words.split(), "echo", "-ppn", "x")
        assert (job.stdout, job.stderr) == ("-ppn x\n" * 2, ""), words


def test_each_program_has_its_own_options():
    Path("here").mkdir()
    show = shell('echo $PMI_RANK $A $B $C "${PWD##*/}" $(basename "$(pwd -P)")')
    first = "-n", 1, "-x", "A=1", "-env", "B", "2", "-wdir", "here", *show
    job = run(MPIRUN, *first, ":", "-n", 2, "-x", "B=x=y", "-genv", "C=3", *show)
    cwd = Path.cwd().name
    assert lines(job)[0] == "0 1 2 3 here here"
    assert lines(job)[1:] == [f"{rank} 1 x=y 3 {cwd} {cwd}" for rank in (1, 2)]


def test_an_application_file_reads_the_same_however_it_was_saved():
    plain = '-n 1 echo "ä  𝄞"\n# none\n\n-n 2 echo c # d\n'
    for content in [
        plain.encode(),
        plain.rstrip().encode(),
        plain.replace("\n", "\r").encode(),
        plain.replace("\n", "\r\n").encode("utf-8-sig") + b"\x1a",
        plain.replace("\n", "\n\ufeff").encode(),
        plain.replace("echo ", "echo\u00a0").encode(),
        plain.replace("none", "\0").encode(),
        plain.encode("utf-16"),
        ("\ufeff" + plain.replace("\n", "\r")).encode("utf-16-be"),
    ]:
        Path("apps").write_bytes(content)
        assert lines(run(MPIRUN, "-configfile", "apps")) == ["c", "c", "ä  𝄞"], content


def test_a_fault_in_an_application_file_is_named_with_its_line():
    for content, complaint in [
        (b"true\r-n two true", "line 2 of apps: -n takes"),
        (b"true\r\n\r\n--nonsense true", "line 3 of apps: unknown option"),
        (b"echo 'a\nb'", "line 1 of apps: its quotation mark is never closed"),
        (b"true\necho a\0b", "line 2 of apps: it holds bytes that are not text"),
        ("true".encode("utf-16-le"), "line 1 of apps: it holds bytes that are not text"),
        ("true\necho ab".encode("utf-16")[:-1], "line 2 of apps: it holds bytes that are not"),
        ("echo \ud800a".encode("utf-16", "surrogatepass"), "not text in UTF-16"),
        (b"# none\n", "no program to run: a line of apps"),
        (b"\n--app apps", "line 2 of apps: application files are nested"),
    ]:
        Path("apps").write_bytes(content)
        assert complaint in run(MPIRUN, "--app", "apps", status=2).stderr, content
    assert "Is a directory" in run(MPIRUN, "--app", ".", status=2).stderr
    assert "larger than 64 MiB" in run(MPIRUN, "--app", "/dev/zero", status=2).stderr


def test_an_option_that_has_no_effect_says_so_once():
    for words in (
        "--preload-binary",
        "-s",
        "--max-restarts 2",
        "--mca mpi_abort_delay 5",
        "-membind interleave:0,1",
    ):
        job = mpirun(2, *words.split(), "echo", "x")
        assert job.stdout == "x\nx\n" and job.stderr.count("ignores") == 1, words
    job = run(MPIRUN, *"-n 1 --bind-to core true : --bind-to none true".split())
    assert "to all programs" in job.stderr


def test_options_choose_the_variables_that_ranks_inherit():
    show = shell("echo ${A-no} ${AB-no} ${C-no}")
    for words, expected in (
        ("-genvnone", "no no no"),
        ("-genvlist A,C", "1 no 3"),
        ("-genvnone -envall", "1 2 3"),
        ("-envlist AB -genv C 4", "no 2 4"),
        ("-genvnone -x A*", "1 2 no"),
        ("--unset-env A*", "no no 3"),
        ("-genvexcl C -env A 5", "5 2 no"),
        ("--prepend-env A[,] 0 --append-env A 2 --append-env AB[;] x", "0,1:2 2;x 3"),
        ("--exec-agent=env --mca mca_base_env_list A=7;C=8", "7 2 8"),
        ("-x A=6 --mca mca_base_env_list A=7+C --mca mca_base_env_list_delimiter +", "6 2 3"),
    ):
        job = mpirun(1, *words.split(), *show, env={"A": 1, "AB": 2, "C": 3})
        assert job.stdout == expected + "\n", words
    job = run(MPIRUN, "-envnone", *show, ":", *show, env={"A": 1})
    assert lines(job) == ["1 no no", "no no no"]


def test_each_rank_gets_its_own_gpus():
    job = mpirun(2, "-gpus-per-proc", 2, *shell("echo $PMI_RANK $CUDA_VISIBLE_DEVICES"))
    assert lines(job) == ["0 0,1", "1 2,3"]


def test_a_tune_file_yields_to_the_command_line_however_it_was_saved():
    plain = (
        '# mine\n-x A=1 -x B="2 3" --mca pm_base_verbose 7\n'
        "--mca pm_base_verbose 0 -mca shmem file\nwait_sleep_after = 5\nrmaps_base_n_pernode = 2\n"
    )
    names = "A B SONDE_MCA_pm_base_verbose SONDE_MCA_shmem SONDE_MCA_wait_sleep_after".split()
    show = shell("echo " + " ".join(f"${name}" for name in names))
    for content in (plain.encode(), plain.replace("\n", "\r\n").encode("utf-16")):
        Path("tuning").write_bytes(content)
        job = run(MPIRUN, "-x", "A=0", "--tune", "tuning", "--mca", "shmem", "memfd", *show)
        assert job.stdout == "0 2 3 0 memfd 5\n" * 2
    for content, complaint in (("-x A=1 ./app", "is not an option"), ("\nwords", "line 2 of")):
        Path("tuning").write_text(content)
        assert complaint in run(MPIRUN, "--tune", "tuning", "true", status=2).stderr


def test_programs_form_the_process_sets_that_they_name():
    show = program("launcher/psets.c")
    words = f"--pset sea -n 2 {show} : --pset air {show} : {show} : --pset sea {show}"
    job = run(MPIRUN, *words.split())
    assert lines(job) == ["air 0 of 1: 2", *(f"sea {rank} of 3: 5" for rank in range(3))]


def test_settings_reach_the_ranks():
    words = "--mca transport shm -mca pm_base_verbose 0 -mpi_initial_errhandler mpi_errors_return"
    job = mpirun(1, *words.split(), "-memory-alloc-kinds", "system,mpi", "env")
    assert {
        "SONDE_MCA_transport=shm",
        "SONDE_COMMAND_LINE_PARAMS=transport,pm_base_verbose",
        "SONDE_INITIAL_ERRHANDLER=mpi_errors_return",
        "SONDE_MEMORY_ALLOC_KINDS=system,mpi",
    } <= set(lines(job))


def test_a_misspelt_parameter_is_reported_once():
    for words in (("--mca", "transprot", "shm"), ("-x", "SONDE_MCA_transprot=shm")):
        assert mpirun(4, *words, "true").stderr.count("did you mean") == 1


def test_programs_are_found_by_path_and_in_the_folders():
    Path("tools").mkdir()
    for name in ("tools/inner", "outer"):
        Path(name).write_text("echo found\n")
        Path(name).chmod(0o755)
    for words in ("-path tools inner", "-wdir tools ./inner", "-wdir tools ./outer", "outer"):
        assert mpirun(1, *words.split()).stdout == "found\n", words


def test_bad_input_gets_one_line_and_starts_nothing():
    Path("plain").touch()
    for words, status, clue in (
        ("-n 4 ./missing", 127, "./missing"),
        ("-n 1 touch ran : -n 1 missing", 127, "missing"),
        ("-n 4 ./plain", 126, "Permission denied"),
        ("-wdir plain touch ran", 1, "plain"),
        ("--frobnicate touch ran", 2, "--frobnicate"),
        ("--hostfiel x touch ran", 2, 'did you mean "--hostfile"'),
        ("--stop-in-init touch ran", 2, "gdb"),
        ("-n 0 touch ran", 2, '"0"'),
        ("-n two touch ran", 2, '"two"'),
        ("-n 99999999999 touch ran", 2, "99999999999"),
        ("-n", 2, "-n takes N"),
        ("-n 2", 2, "no program"),
        ("", 2, "no program"),
        ("touch ran :", 2, '":"'),
        ("--bind-to chip touch ran", 2, "hwthread, core"),
        ("--map-by ppr:2 touch ran", 2, "Valid values"),
        ("--map-by core:PE=9999 touch ran", 2, "9999"),
        ("--with-ft maybe touch ran", 2, "ulfm"),
        ("--mca launch local --host elsewhere.invalid touch ran", 2, "elsewhere.invalid"),
        ("-configfile missing", 2, "missing"),
        ("--serve", 2, "MPI_Comm_spawn"),
    ):
        job = run(MPIRUN, *words.split(), status=status)
        assert clue in job.stderr and job.stderr.count("\n") == 1, job.stderr
        assert not Path("ran").exists(), words


def test_help_version_and_verbose_say_something():
    assert "--bind-to" in run(MPIRUN, "--help").stdout
    assert re.search(r"Sonde MPI\) \d+\.\d+\.\d+", run(MPIRUN, "--version").stdout)
    assert mpirun(2, "-v", "true").stderr.count("started rank") == 2


def test_the_default_is_one_rank_for_each_core():
    job = run(MPIRUN, "--display", "allocation", "echo", "x", env=MACHINE)
    assert f"{socket.gethostname()}: slots=8" in job.stdout
    assert job.stdout.count("x\n") == 8


def test_ranks_are_really_bound_within_the_allowed_processors():
    allowed = sorted(os.sched_getaffinity(0))[:2]
    if len(allowed) < 2:
        raise Skip("needs two processors")
    show = "--use-hwthread-cpus", "awk", "/Cpus_allowed_list/ {print $2}", "/proc/self/status"
    restricted = "taskset", "-c", ",".join(map(str, allowed)), MPIRUN
    assert lines(run(*restricted, *show)) == sorted(map(str, allowed))
    crowded = lines(run(*restricted, "-n", 3, *show))
    assert len(set(crowded)) == 1 and not crowded[0].isdigit()
