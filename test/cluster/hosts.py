"""Several hosts on one machine: namespaces that a bridge joins, with no way out.

    with Cluster(2) as cluster:
        cluster.run("h2", "hostname")

Host hN has the address 10.77.0.N on eth0, and its own /dev/shm, /run and /sys. All other files are
shared. Every process lives in one PID namespace, which ends with the block or with the test.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import missing, run

SUBNET = "10.77.0"

# Like ssh, it gives the command to a shell, with a bare environment and another folder.
SSH = """#!/bin/sh
while case $1 in -*) true ;; *) false ;; esac; do shift; done
host=$1 && shift
[ -f {folder}/"$host" ] || {{ echo "ssh: Could not resolve hostname $host" >&2 && exit 255; }}
exec nsenter -t "$(cat {folder}/"$host")" -n -u -i -m \\
    env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME={folder} sh -c "$*"
"""

# Runs in a host's new namespaces, and stays to hold them.
BOOT = """
hostname $1
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
ip link set lo up
ip link add eth0 address $3 type veth peer name $1 netns 1
ip addr add $2/24 dev eth0
ip link set eth0 up
nsenter -t 1 -n ip link set $1 master switch up
echo $$ >{folder}/$1
sleep infinity </dev/null >/dev/null 2>&1
"""

# Only the cluster's processes are in its PID namespace. Those whose parent is outside are not
# stopped first, since nsenter would then stop itself for good.
KILL = """
for holder; do
    for pid in $(pgrep --ns $holder --nslist net); do
        [ $pid = $holder ] || [ $pid = "$(pgrep -o -P $holder)" ] || victims="$victims $pid"
    done
done
kill -STOP $(printf '%s\\n' $victims | grep -vxF "$(pgrep -P 0)"); kill -KILL $victims; true
"""

# The first process of the PID namespace. The end of its input ends them all.
SWITCH = """
set -e
mount --bind {folder}/hosts /etc/hosts
ip link add switch up type bridge
{boots}
echo ready
cat
:
"""


def mac(number):
    return f"02:00:00:00:00:{number:02x}"


class Cluster:
    def __init__(self, count):
        self.hosts = [f"h{number}" for number in range(1, count + 1)]

    def __enter__(self):
        trial = ["unshare", "-n", "-m", "-p", "-f", "ip", "link", "add", "type", "bridge"]
        if not shutil.which("ip") or run(*trial, status=None).returncode:
            missing("the means to make network namespaces (root, and iproute2)")
        os.environ.pop("SONDE_MCA_dpm_remote_callers", None)
        self.folder = Path(tempfile.mkdtemp(prefix="cluster-", dir="."))
        self.folder = self.folder.resolve()
        self.ssh = self.folder / "ssh"
        self.ssh.write_text(SSH.format(folder=self.folder))
        self.ssh.chmod(0o755)
        names = "".join(f"{self.address(host)} {host}\n" for host in self.hosts)
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        self.switch = subprocess.Popen(
            ["unshare", "-n", "-p", "-f", "--mount-proc", "bash", "-c", self.switch_script()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.switch.stdout.readline() == b"ready\n", "the hosts did not start"
        return self

    def __exit__(self, *exception):
        self.switch.communicate()
        shutil.rmtree(self.folder)

    def switch_script(self):
        # The kernel's table of neighbours is shared, and has no room for 32 hosts' questions.
        neighbours = "".join(
            f"neigh add {self.address(host)} lladdr {mac(number)} dev eth0\n"
            for number, host in enumerate(self.hosts, 1)
        )
        (self.folder / "neighbours").write_text(neighbours)
        boot = shlex.quote(BOOT.format(folder=self.folder))
        boots = "\n".join(
            f"unshare -n -u -i -m sh -ec {boot} sh {host} {self.address(host)} {mac(number)} &\n"
            f"until [ -s {self.folder}/{host} ]; do kill -0 $!; sleep 0.01; done\n"
            f"nsenter -t $! -n ip -batch {self.folder}/neighbours"
            for number, host in enumerate(self.hosts, 1)
        )
        return SWITCH.format(folder=self.folder, boots=boots)

    def address(self, host):
        return f"{SUBNET}.{self.hosts.index(host) + 1}"

    def on(self, host):
        """The words before a command that runs on a host, in our folder and our environment."""
        outer = f"/proc/{self.switch.pid}/ns"
        pid = (self.folder / host).read_text().strip() if host else "1"
        return [
            *("nsenter", f"--pid={outer}/pid_for_children", f"--mount={outer}/mnt"),
            *("nsenter", "-t", pid, "-n", "-u", "-i", "-m", "env", "-C", os.getcwd()),
        ]

    def run(self, host, *command, **options):
        """Like harness.run(), on a host, or on the bridge between them if that is None."""
        return run(*self.on(host), *command, **options)

    def kill(self, *hosts):
        """Kills every process on these hosts at once, but for those that hold their namespaces."""
        holders = [(self.folder / host).read_text().strip() for host in hosts]
        self.run(None, "sh", "-c", KILL, "sh", *holders)

    def cut(self, host):
        """From now on the host's packets vanish, while its interface stays up."""
        self.run(None, "ip", "link", "set", host, "nomaster")

    def mend(self, host):
        self.run(None, "ip", "link", "set", host, "master", "switch")

    def add_dead_end(self, host, name, address):
        """Gives a host an interface, with an ADDRESS/BITS, that swallows what is sent to it."""
        commands = (
            f"link add {name} arp off type veth peer name {name}-end\n"
            f"addr add {address} dev {name}\nlink set {name} up\nlink set {name}-end up\n"
        )
        self.run(host, "ip", "-batch", "-", stdin=commands)
