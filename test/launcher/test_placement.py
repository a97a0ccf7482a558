"""Mapping, ranking and binding. Where Open MPI or Hydra has the option, the values are theirs."""

import os
import random
import socket
from pathlib import Path

from launcher.maps import MACHINE, both, hosts, places, processors, refusal


def test_ranks_go_to_hosts_as_the_options_say():
    Path("order").write_text("b\na\na\nb slots=9\n")
    Path("all").write_text("a:2\nb:2\nc slots=1 max_slots=1\n")
    for words, expected in (
        ("-H a:2,b:2", "a a b b"),
        ("-H a:2,b:2 -n 3", "a a b"),
        ("-H a:2,b:2 -n 7", "a a a a b b b"),
        ("-H a:2,b:2 -ppn 1", "a b"),
        ("-H a:2,b:2 -soft 1:9:2", "a a b"),
        ("-H a,b -ppn 2 -n 6", "a a b b a a"),
        ("-H a:1,b:3 --map-by node", "a b b b"),
        ("-H a:2,b:2 --map-by node --rank-by slot", "a a b b"),
        ("-H a:2,b:2 --rank-by node", "a b a b"),
        ("-H a:2,b:2 --rank-by node -n 2 true : -n 2", "a a b b"),
        ("-H a:8,b:3 --map-by slot:PE=4", "a a b b"),
        ("-H a:*,b --map-by slot:PE=4", "a a b"),
        ("-H a,b --default-slots 2", "a a b b"),
        ("-H localhost,a:2 --nolocal", "a a"),
        ("-H a,b:2 -order-nodes descending", "b b a"),
        ("-H a.x,a.y -n 2 true : -H a,A.y -n 2", "a.x a.y a.x a.y"),
        ("-H a -n 1 true : -H b,a -n 2", "a b a"),
        ("-f order --map-by seq", "b a a b"),
        ("-f all --map-by seq:FILE=order -n 3", "b a a"),
        ("-f all -rankmap 2,(0,2,2),0", "c a a b b a"),
        ("-f all -n 8", "a a a a b b b c"),
        ("-f all -H b", "b b"),
        ("-f all -H +n2,+n0:1", "c a"),
        ("-f all -H ^a", "b b c"),
        ("-f all -H +n0 -n 1 true : -f all -H +e:1 -n 2", "a b b"),
        ("-f all -n 3 true : -f all -n 2", "a a b b c"),
    ):
        assert hosts(words) == expected, words


def test_ranks_are_bound_as_the_options_say():
    for words, expected in (
        ("-n 1", "0-15"),
        ("-n 2", "0-7 8-15"),
        ("-n 3", "0-3 4-7 8-15"),
        ("-n 9", "0-15 " * 9),
        ("-n 2 --bind-to none", "0-15 0-15"),
        ("-n 2 --bind-to core", "0-1 2-3"),
        ("-n 3 --bind-to hwthread", "0 1 2"),
        ("-n 3 --bind-to socket", "0-7 0-7 8-15"),
        ("-n 3 --map-by core --bind-to hwthread", "0 2 4"),
        ("-n 2 --map-by core --bind-to socket", "0-7 0-7"),
        ("-n 3 --map-by socket", "0-3 8-15 4-7"),
        ("-n 3 --map-by socket --bind-to core", "0-1 8-9 2-3"),
        ("-n 3 --map-by numa --bind-to package", "0-7 8-15 0-7"),
        ("-n 2 --map-by slot:PE=3", "0-5 6-11"),
        ("-n 2 --map-by core:PE=3:HWTCPUS", "0-2 3-5"),
        ("-n 3 --map-by slot:PE=4 --oversubscribe", "0-7 8-15 0-7"),
        ("--map-by ppr:2:package", "0-3 4-7 8-11 12-15"),
        ("--map-by ppr:1:package:pe=3", "0-5 8-13"),
        ("--npersocket 2", "0-7 0-7 8-15 8-15"),
        ("--npersocket 1 --bind-to core", "0-1 8-9"),
        ("--cpu-list 2-5", "2-3 4-5"),
        ("--cpu-set 2,5", "4-5 10-11"),
        ("--cpu-list 0-9 -n 5 --map-by socket --bind-to core", "0-1 8-9 2-3 4-5 6-7"),
        ("--map-by pe-list=1,3", "2-3,6-7 2-3,6-7"),
        ("--map-by pe-list=5,1-2:ordered --bind-to core", "10-11 2-3 4-5"),
        ("--cpu-list 9,0 --bind-to cpu-list:ordered", "9 0"),
        ("-n 3 -bind-to user:0+2,1-4", "0,2 1-4 0-15"),
        ("-n 3 -bind-to rr", "0 1 2"),
        ("-n 4 -bind-to core:3", "0-5 6-11 0-1,12-15 2-7"),
        ("-n 3 -bind-to core -map-by core:2", "0-1 4-5 8-9"),
        ("-n 3 -bind-to core:2 -map-by socket", "0-3 8-11 4-7"),
        ("-n 2 -binding domain=2;cell=core", "0-3 4-7"),
    ):
        assert processors(words, MACHINE).split() == expected.split(), words


def test_ranks_are_numbered_as_the_options_say():
    for words, expected in (
        ("-H a:4,b:2 --map-by package", "a0 a4 a1 a5 b0 b4"),
        ("-H a:4,b:2 --map-by package --rank-by fill", "a0 a1 a4 a5 b0 b4"),
        ("-H a:4,b:2 --map-by package --rank-by core", "a0 a1 a4 a5 b0 b4"),
        ("-H a:4,b:2 --map-by package --rank-by node", "a0 b0 a4 b4 a1 a5"),
        ("-H a:4,b:4 --map-by package --rank-by span", "a0 a4 b0 b4 a1 a5 b1 b5"),
        ("-H a:8,b:8 -n 6 --map-by package:SPAN", "a0 a4 b0 b4 a1 a5"),
        ("-H a:8 --map-by core --rank-by numa", "a0 a2 a4 a6 a1 a3 a5 a7"),
        ("-H a,b --map-by ppr:2:socket --rank-by socket", "a0 a4 a1 a5 b0 b4 b1 b5"),
        ("-H a,b --map-by ppr:2:socket --rank-by socket:span", "a0 a4 b0 b4 a1 a5 b1 b5"),
    ):
        assert both(words + " --bind-to core") == expected, words


def members(text):
    ranges = [part.split("-") for part in text.split(",")]
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def test_default_shares_cover_the_cores_and_keep_to_numa_nodes():
    assert processors("-n 3") == "0-1 2-3 4-5"
    generator = random.Random(int(os.environ.get("TEST_SEED", "1")))
    for _ in range(60):
        packages, nodes, cores = (generator.randint(1, most) for most in (3, 3, 6))
        total = packages * nodes * cores
        allowed = generator.sample(range(total), generator.randint(1, total))
        count = generator.randint(1, len(allowed))
        machine = {"HWLOC_SYNTHETIC": f"package:{packages} numa:{nodes} core:{cores} pu:1"}
        words = f"-n {count} --cpu-list {','.join(map(str, allowed))}"
        shares = [members(cpus) for _, cpus in places(words, machine)]
        case = machine, words, shares
        touched = [{cpu // cores for cpu in share} for share in shares]
        if count < len({cpu // cores for cpu in allowed}) < 2 * count:
            assert all(len(nodes) == 1 for nodes in touched), case
            allowed = [cpu for cpu in allowed if {cpu // cores} in touched]
            assert len(set().union(*touched)) == count, case
        assert sorted(cpu for share in shares for cpu in share) == sorted(allowed), case
        # Either no rank has two nodes, or no node has two ranks.
        assert sum(map(len, touched)) == max(count, len(set().union(*touched))), case


RANKS = (
    "# mine\nrank 1=b slot=0:0,1\nrank 0=a slot=1:0-2\nrank 2=a slot=1-2 # x\nrank 3=b slot=0:*\n"
)


def test_a_rank_file_reads_the_same_however_it_was_saved_or_typed():
    for content in (
        RANKS.encode(),
        RANKS.rstrip().encode(),
        RANKS.replace("\n", "\r").encode(),
        RANKS.replace("\n", " \r\n").encode("utf-8-sig"),
        RANKS.encode("utf-16"),
        RANKS.replace(" ", "\u00a0").encode(),
        RANKS.replace(" ", "\u00a0").encode("cp1252"),
        RANKS.replace(" ", "\t").replace("=", " = ").replace(",", ", ").encode(),
        RANKS.replace("rank", "Rank").replace("slot", "SLOTS").encode(),
        RANKS.replace("=a", "=+n1").replace("=b", "=+n0").encode(),
    ):
        Path("ranks:1").write_bytes(content)
        assert both("-H b,a -rf ranks:1") == "a4-6 b0-1 a1-2 b0-3", content


def test_a_rank_file_names_cores_threads_or_the_kernels_processors():
    for slots, words, expected in (
        ("0:1,1:0-1", "", "2-3,8-11"),
        ("1:0;2", "", "4-5,8-9"),
        ("1:1:0", "", "10"),
        ("*", "", "0-15"),
        ("3", "--use-hwthread-cpus", "3"),
        ("5", "--mca rmaps_rank_file_physical 1", "4-5"),
        ("5", "--mca hwloc_base_binding_policy none", "10-11"),
    ):
        Path("ranks").write_text(f"rank 0=localhost slot={slots}")
        assert processors(f"--map-by rankfile:file=ranks {words}", MACHINE) == expected, slots


def test_a_fault_in_a_rank_file_is_named():
    for content, complaint in (
        ("rank 0=a slot=0\nrank 0=a slot=1", "line 2: rank 0 has a line already"),
        ("rank 1=a slot=0", "no line for rank 0"),
        ("# none", "no line for rank 0"),
        ("rank 0=a slot=0", "no line for rank 1"),
        ("rank 0=a", "line 1: it is not like"),
        ("rank 99999999999=a slot=0", "at most"),
        ("rank 0=a slot=1 2", '"1 2" is neither'),
        ("rank 0=a slot=3-1", '"3-1" is neither'),
        ("rank 0=a,b slot=1", "not one host"),
        ("rank 0=+n1 slot=1", "+n1 names no host"),
        ("rank 0=a slot=0\nrank 1=b slot=1:4", "rank 1 on b cannot use slot=1:4"),
    ):
        Path("ranks").write_text(content)
        assert complaint in refusal("-n 2 --rankfile ranks"), content


def test_what_cannot_be_mapped_is_refused():
    Path("two").write_text("a slots=1 max_slots=1\nb max_slots=1\n")
    for words, complaint in (
        ("-f two -n 3", "max_slots"),
        ("-f two -n 3 --map-by seq", "only 2"),
        ("-H a:2 -n 3 --nooversubscribe", "forbidden"),
        ("-H a:2 -ppn 3 --map-by :NOOVERSUBSCRIBE", "forbidden"),
        ("--nolocal", "no host is left"),
        ("-n 3 --map-by socket:PE=3", "2 ranks 3 cores each: there are 4"),
        ("--cpu-set 8", "names no processor"),
        ("--cpu-list 1-", "a list like"),
        ("-bind-to user:0,8", "may use only 0-7"),
        ("-bind-to gpu1", "--cpu-list"),
        ("--map-by core:FILE=two", "rankfile"),
        ("-rankmap (0,1)", "a list like"),
        ("--map-by rankfile", "FILE=PATH"),
        ("--rank-by core:far", "SPAN, FILL"),
        ("-H a:1048576,b", "more than 1048576 ranks"),
    ):
        assert complaint in refusal(words), words


def test_parameters_and_variables_stand_for_options():
    Path("ranks").write_text("rank 0=localhost slot=6")
    for name, value, expected in (
        ("OMPI_MCA_hwloc_base_binding_policy", "core", "0 1"),
        ("PRTE_MCA_hwloc_default_binding_policy", "none", "0-7 0-7"),
        ("OMPI_MCA_rmaps_base_mapping_policy", "numa", "0-1 2-3"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":PE=3", "0-2 3-5"),
        ("OMPI_MCA_hwloc_base_cpu_set", "2,5", "2 5"),
        ("OMPI_MCA_hwloc_base_bind_to_core", "0", "0-3 4-7"),
        ("HYDRA_BINDING", "user:7,3", "7 3"),
        ("I_MPI_PIN", "off", "0-7 0-7"),
        ("I_MPI_PIN_DOMAIN", "omp:compact", "0-2 3-5"),
        ("I_MPI_PIN_DOMAIN", "numa", "0-1 2-3"),
        ("I_MPI_PIN_DOMAIN", "[55,0xa0]", "0,2,4,6 5,7"),
        ("I_MPI_PIN_PROCESSOR_LIST", "6,2-3", "6 2"),
        ("I_MPI_PIN_PROCESSOR_LIST", "allcores:map=scatter", "0 4"),
    ):
        assert processors("-n 2", {name: value, "OMP_NUM_THREADS": 3}) == expected, (name, value)
    assert processors("--mca orte_rankfile ranks") == "6"
    assert processors("--map-by ppr:1:package", {"I_MPI_PERHOST": 1}) == "0-3 4-7"
    assert processors("-n 2 -genv I_MPI_PIN_DOMAIN core") == "0 1"
    assert processors("-binding domain=omp", {"OMP_NUM_THREADS": 4}) == "0-3 4-7"
    wrong = {"OMPI_MCA_rmaps_base_mapping_policy": "chip"}
    assert "OMPI_MCA_rmaps_base_mapping_policy: --map-by" in refusal("", wrong)


def test_the_command_line_beats_the_environment_which_beats_the_files():
    Path(".openmpi").mkdir()
    Path(".openmpi/mca-params.conf").write_text("hwloc_default_binding_policy = numa\n")
    variable = {"OMPI_MCA_hwloc_base_binding_policy": "core"}
    assert processors("-n 1") == "0-1"
    assert processors("-n 1", variable) == "0"
    assert processors("-n 1 --mca hwloc_base_bind_to_socket 1", variable) == "0-3"
    assert processors("-n 1 --bind-to none", variable) == "0-7"
    assert hosts("-ppn 1 --mca rmaps_base_mapping_policy ppr:2:node") == socket.gethostname()
