"""Parameters: their sources, their files, Open MPI's names for them, and mistakes in them."""

import os
from pathlib import Path

from harness import OMPI_INFO, mpirun, program, run
from tools.common import add_plugin, copy_of_build, mca, parameters

USER_FILE = ".sonde/mca-params.conf"


def write(path, content):
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def test_each_source_beats_those_before_it():
    prefix = copy_of_build("prefix")
    name = "shmem_base_verbose"

    def current(*options):
        found = parameters("--param", "shmem", "all", *options, tool=prefix / "bin/ompi_info")[name]
        return int(found["value"]), found["source"]

    assert current() == (0, "default")
    files = [prefix / "etc/mca-params.conf", ".openmpi/mca-params.conf", USER_FILE]
    for value, path in enumerate(files, 1):
        write(path, f"{name} = 99\n{name} = {value}\n")
        assert current() == (value, "file")
    for value, variable in enumerate(["OMPI_MCA_", "SONDE_MCA_"], 4):
        os.environ[variable + name] = str(value)
        assert current() == (value, "environment")
    assert current("--mca", name, 6) == (6, "command line")


def test_a_file_reads_the_same_however_it_was_saved_or_typed():
    add_plugin("smsc", "one")
    plain = "smsc_one_text = Two Wörds\nsmsc_one_colour = green\n"
    for content in [
        plain,
        plain.rstrip(),
        plain.replace("\n", "\r\n"),
        plain.replace("\n", "\r"),
        plain.replace(" = ", "\u00a0=\u00a0"),
        "\ufeff" + plain,
        plain.encode("utf-16"),
        plain.encode("utf-16") + b"\n",
        ("# \udc00\n" + plain.rstrip() + " # \ud800\n").encode("utf-16", "surrogatepass"),
        "# Wörds\0\n".encode("latin-1") + plain.encode(),
        ("\ufeff" + plain).encode("utf-16-be"),
        "# a = 'b\n\n\t SMSC_One_Text\t=Two Wörds  # note\n; more\n  smsc_one_colour=GREEN#note",
        "smsc_one_text = \"Two Wörds\" # note\n'smsc_one_colour' = ' green '\n",
        "smsc_one_text = \u201cTwo Wörds\u201d\n--mca smsc_one_colour green\n",
        "export SONDE_MCA_smsc_one_text='Two Wörds'\nOMPI_MCA_smsc_one_colour=green\n",
        plain + "#" * (2**20 - len(plain.encode())),
    ]:
        write(USER_FILE, content)
        found = parameters()
        values = found["smsc_one_text"]["value"], found["smsc_one_colour"]["value"]
        assert values == ("Two Wörds", "green"), content[:200]


def test_a_value_keeps_bytes_that_are_not_utf8_and_json_replaces_them():
    add_plugin("smsc", "one")
    value = b'a"<\\\xf6\xed\xa0\x80\xf4\x90\x80\x80\xc0\xaf\xe2\x82' + "ö€𝄞".encode()
    write(USER_FILE, b"smsc_one_text = " + value)
    assert value.decode(errors="replace") in run(OMPI_INFO, "--all", "--parsable").stdout
    assert parameters()["smsc_one_text"]["value"] == 'a"<\\' + "\ufffd" * 12 + "ö€𝄞"


def test_a_file_that_cannot_be_understood_is_refused_with_the_place():
    for content, expected in [
        ("#" * (2**20 + 1), "1 MiB"),
        ("\n\nsmsc\n", "line 3"),
        ("smsc = 'cma\n", "never closed"),
        ("smsc = 'cma' x\n", "after the quoted value"),
        ("smsc = c\0ma\n", "not text"),
        ("\nsmsc = c\udc00ma".encode("utf-16", "surrogatepass"), "line 2"),
        ("smsc = cma".encode("utf-16-be"), "save the file as UTF-8"),
        ("\nsmsc_base_verbose = much\n", "line 2"),
    ]:
        write(USER_FILE, content)
        job = mpirun(2, program("tools/hello.c"), status=1)
        assert expected in job.stderr and job.stderr.count(USER_FILE) == 1, job.stderr
    os.remove(USER_FILE)
    os.symlink("/dev/zero", USER_FILE)
    assert "1 MiB" in run(OMPI_INFO, status=1).stderr


def test_a_bad_value_is_refused_once_with_the_valid_ones():
    add_plugin("smsc", "one")
    hello = program("tools/hello.c")
    for name, value, valid in [
        ("flag", "maybe", "true,false"),
        ("count", "51", "from -5 to 50"),
        ("count", "3x", "from -5 to 50"),
        ("size", "9999999999G", "bytes from 0"),
        ("size", "4 kilos", "bytes from 0"),
        ("colour", "blue", "red,green"),
    ]:
        job = mpirun(3, "--mca", f"smsc_one_{name}", value, hello, status=1)
        assert job.stderr.count(f'smsc_one_{name} to "{value}"') == 1 and valid in job.stderr
        assert not job.stdout
    alone = run(hello, env=mca(smsc_one_colour="blue"), status=None)
    assert alone.returncode > 0 and "red,green" in alone.stderr


def test_a_misspelt_name_gets_one_suggestion_and_the_job_runs():
    hello = program("tools/hello.c")
    for variable, meant in [
        ("SONDE_MCA_trasnport", "transport"),
        ("SONDE_MCA_shmem_file_directry", "shmem_file_directory"),
        ("SONDE_MCA_transprt_shm_eager_limit", "transport_shm_eager_limit"),
        ("OMPI_MCA_btl_vader_single_copy_mechansim", "btl_vader_single_copy_mechanism"),
    ]:
        for job in mpirun(3, hello, env={variable: 1}), run(hello, env={variable: 1}):
            assert job.stdout.startswith("hello") and job.stderr.count("\n") == 1
            assert f'did you mean "{meant}"?' in job.stderr
    assert "ompi_info --all" in run(hello, env=mca(quite_unlike_any=1)).stderr


def test_open_mpi_parameters_with_no_meaning_here_are_ignored_in_silence():
    names = ["btl_openib_warn_default_gid_prefix", "pml_ucx_opal_mem_hooks", "osc_base_verbose"]
    names += ["rmaps_base_verbose", "btl_uct_eager_limit", "mpi_warn_on_fork", "osc"]
    names += ["coll_hcoll_enable", "shmem_mmap_enable_nfs_warning", "orte_base_help_aggregate"]
    write(".openmpi/mca-params.conf", "-x A=b\nmtl = ^ofi\nshmem = mmap\nanything_at_all = 1\n")
    options = [word for name in names for word in ("--mca", name, "x")]
    env = {f"OMPI_MCA_{name}": "x" for name in names}
    job = mpirun(2, *options, program("tools/hello.c"), env=env)
    assert (job.stdout, job.stderr) == ("hello from 2\n", "")


def test_open_mpi_spellings_map_to_ours_under_both_prefixes():
    add_plugin("transport", "ucx")
    add_plugin("transport", "ofi")
    for theirs, ours, expected in [
        ({"btl": "self,vader"}, "transport", "shm"),
        ({"btl": "SM, self", "pml": "ob1"}, "transport", "shm"),
        ({"btl": "self,vader,openib"}, "transport", "shm,verbs"),
        ({"btl": "^openib,usnic", "pml": "^ucx"}, "transport", "^ucx,verbs"),
        ({"btl": "vader", "pml": "ucx"}, "transport", "ucx"),
        ({"pml": "cm", "mtl": "ofi"}, "transport", "ofi"),
        ({"pml": "ob1", "mtl": "ofi"}, "transport", "^ucx,ofi"),
        ({"transport": " ^ TCP, ^ucx,"}, "transport", "^tcp,ucx"),
        ({"pml": "^ob1"}, "transport", ""),
        ({"pml": "ucx,ob1"}, "transport", "^ofi"),
        ({"pml": "ob1,cm"}, "transport", "^ucx"),
        ({"btl": "^openib,uct,ofi,smcuda"}, "transport", "^verbs"),
        ({"btl": "smcuda,uct,ofi"}, "transport", "shm,ucx,ofi"),
        ({"pml": "ucx", "transport": "shm"}, "transport", "shm"),
        ({"btl_vader_single_copy_mechanism": "none"}, "smsc", "^cma"),
        ({"btl_sm_single_copy_mechanism": "xpmem"}, "smsc", ""),
        ({"btl_vader_eager_limit": "8k"}, "transport_shm_eager_limit", "8192"),
        ({"btl_sm_backing_directory": "/A b"}, "shmem_file_directory", "/A b"),
        ({"btl_base_verbose": "30"}, "transport_base_verbose", "30"),
        ({"plm_base_verbose": "max"}, "launch_base_verbose", "100"),
    ]:
        for prefix in "OMPI_MCA_", "SONDE_MCA_":
            env = {prefix + name: value for name, value in theirs.items()}
            assert parameters(env=env)[ours]["value"] == expected, env


def test_a_stronger_source_wins_whichever_spelling_it_uses():
    add_plugin("transport", "ucx")
    write(".openmpi/mca-params.conf", "pml = ucx\n")
    for options, expected in [
        ((), "ucx"),
        (("--mca", "btl", "vader"), "shm"),
        (("--mca", "transport", "shm"), "shm"),
        (("--mca", "pml", "ob1"), "^ucx,ofi"),
        (("--mca", "btl", "^openib"), "ucx"),
        (("--mca", "btl", "^vader,tcp,openib,uct"), "ucx"),
    ]:
        assert parameters(*options)["transport"]["value"] == expected, options


def test_other_mpis_port_ranges_and_interfaces_become_ours():
    first, count = "OMPI_MCA_btl_tcp_port_min_v4", "OMPI_MCA_btl_tcp_port_range_v4"
    ports, interfaces = "tcp_port_range", "transport_tcp_if_include"
    for variables, name, expected in (
        ({first: "5000", count: "100"}, ports, "5000-5099"),
        ({first: "65000"}, ports, "65000-65535"),
        ({first: "5000", "SONDE_MCA_tcp_port_range": "7-8"}, ports, "7-8"),
        ({"OMPI_MCA_oob_tcp_dynamic_ipv4_ports": "5000-5009,5010,6000"}, ports, "5000-5010"),
        ({"MPIR_CVAR_CH3_PORT_RANGE": "5000:5010"}, ports, "5000-5010"),
        ({"I_MPI_PORT_RANGE": "0:0"}, ports, ""),
        ({"HYDRA_IFACE": "lo"}, interfaces, "lo"),
        ({"PRTE_MCA_prte_if_include": "lo"}, interfaces, "lo"),
        ({"OMPI_MCA_oob_tcp_if_include": "a", "OMPI_MCA_btl_tcp_if_include": "b"}, interfaces, "b"),
    ):
        os.environ.update(variables)
        assert parameters()[name]["value"] == expected, variables
        for variable in variables:
            del os.environ[variable]
