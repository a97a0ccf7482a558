"""Host files, as people write them and as their editors save them."""

from pathlib import Path

from harness import MPIRUN, run

PLAIN = "# the cluster\nnode1 slots=2\n\nnode2 slots=3 # new\n"


def allocation(content, status=0):
    """Reads the file and starts nothing."""
    Path("hosts").write_bytes(content if isinstance(content, bytes) else content.encode())
    idle = ["--do-not-launch"]
    job = run(
        MPIRUN, *idle, "--hostfile", "hosts", "--display", "allocation", "true", status=status
    )
    return job.stderr if status else " ".join(job.stdout.split()[2:]).replace(": slots=", ":")


def test_every_form_gives_the_same_hosts():
    for content in [
        PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(" ", "\u00a0"),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        ("\ufeff" + PLAIN).encode("utf-16-be"),
        PLAIN.replace(" ", "\u00a0").encode("cp1252"),
        "\ufeffnode1:2\n\ufeffnode2:3\u200b\n",
        "node1:2\nnode2:3",
        "node1 : 2 ifhn=10.0.0.1\n\tnode2\tSlots = 3\t\n",
        "node1\nnode2\nnode1\nNODE2\nnode2\n",
        "node[1-2]:2\nnode2\n",
        "node1 cpu=2 max_slots=8\nnode2 max-slots=3\n",
        '"node1:2","node2:3"\n',
        "me@node1:2 port=2222\nnode2:3 user=you binding=none\n",
        "node[1-3]:2\nnode2\n^node3\n",
    ]:
        assert allocation(content) == "node1:2 node2:3", content


def test_ranges_keep_their_zeros():
    assert allocation("r[1-2]n[09-10,07]") == " ".join(
        f"r{rack}n{node}:1" for rack in (1, 2) for node in ("09", "10", "07")
    )


def test_ipv6_addresses_may_have_brackets():
    content = "2001:db8::1 slots=2\n[2001:db8::2]:3\n[2001:db8::1]"
    assert allocation(content) == "2001:db8::1:3 2001:db8::2:3"


def test_a_bad_line_is_named():
    for content, complaint in [
        ("node1\r\nnode2 slots=two\r\n", "line 2: a host's slot count takes a whole number from 1"),
        ("node1\rno\0de2", "hosts: line 2: it holds bytes that are not text"),
        ("node1:12".encode("utf-16")[:-1], "line 1: it holds bytes that are not text in UTF-16"),
        ("node1 slots=0", 'not "0"'),
        ("node1 4", '"4" is not the name of a host'),
        ("node1 slost=4", '"slost=4" is neither'),
        ("node1 slots=4 max_slots=2", "more than max_slots"),
        ("slots=4", "out of place"),
        ("-oProxyCommand", "not the name of a host"),
        ("-l@node1", "not the name of a user"),
        ("node1 user=a$b", "not the name of a user"),
        ("node1 port=70000", "not the number of a port"),
        ("node$(date)", "not the name of a host"),
        ("node[4-1]", "range"),
        ("node[1-999999999]", "more than 1048576 hosts"),
        ("# nothing\n", "names no host"),
    ]:
        assert complaint in allocation(content, status=2), content


def test_a_file_that_names_only_this_host_needs_no_other_launcher():
    Path("hosts").write_text("localhost slots=3\n")
    job = run(MPIRUN, "--hostfile", "hosts", "/bin/echo", "x", env={"PATH": "/nowhere"})
    assert job.stdout == "x\n" * 3


def test_a_missing_file_is_named():
    assert "absent: No such file" in run(MPIRUN, "-f", "absent", "true", status=2).stderr
