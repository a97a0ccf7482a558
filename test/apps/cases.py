"""Inputs for packaged applications, written into the current folder. Each function takes a size,
and returns the command to launch. The tests and the benchmarks share them."""

import re
import subprocess
from pathlib import Path

# For Debian's mpirun.openmpi, on one host and on loopback.
OPEN_MPI_OPTIONS = """--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader
    --mca osc ^ucx --mca oob_tcp_if_include lo""".split()


def gromacs(edge, steps):
    """A box of water, `edge` nanometres wide."""
    Path("topol.top").write_text(
        '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spce.itp"\n'
        "[ system ]\nWater\n[ molecules ]\n"
    )
    forces = "coulombtype = PME\nrcoulomb = 0.9\nrvdw = 0.9\n"
    Path("relax.mdp").write_text(f"{forces}integrator = steep\nnsteps = 50\n")
    Path("grompp.mdp").write_text(
        f"{forces}nsteps = {steps}\ndt = 0.002\ngen-vel = yes\ngen-seed = 1\ntcoupl = no\n"
    )
    for tool in (
        f"solvate -cs spc216 -box {edge} -p topol.top -o conf.gro",
        "grompp -f relax -o relax",
        "mdrun -nt 1 -deffnm relax",  # molecules that touch would blow a long run up
        "grompp -c relax.gro",
    ):
        subprocess.run(["gmx", *tool.split()], check=True, capture_output=True, timeout=600)
    return ["gmx_mpi", "-nobackup", "mdrun", "-ntomp", "1", "-notunepme", "-dlb", "no"]


def lammps(cells, steps):
    """A Lennard-Jones crystal that melts."""
    Path("in.melt").write_text(
        f"""units lj
        lattice fcc 0.8442
        region box block 0 {cells} 0 {cells} 0 {cells}
        create_box 1 box
        create_atoms 1 box
        mass 1 1.0
        velocity all create 3.0 1 loop geom
        pair_style lj/cut 2.5
        pair_coeff 1 1 1.0 1.0
        fix 1 all nve
        run {steps}
        """
    )
    return ["lmp", "-in", "in.melt"]


def hpcc(order, rows, columns):
    """The package's example, with another matrix and grid of processes."""
    text = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    for name, value in ("Ns", order), ("Ps", rows), ("Qs", columns):
        text = re.sub(rf"^\d+(?= +{name}$)", str(value), text, flags=re.M)
    Path("hpccinf.txt").write_text(text)
    Path("hpccoutf.txt").unlink(missing_ok=True)
    return ["hpcc"]


def espresso():
    """The ground state of silicon."""
    Path("si.in").write_text(
        """&control pseudo_dir='/usr/share/espresso/pseudo' /
        &system ibrav=2, celldm(1)=10.2, nat=2, ntyp=1, ecutwfc=12 /
        &electrons conv_thr=1e-9 /
        ATOMIC_SPECIES
        Si 28.086 Si.pz-vbc.UPF
        ATOMIC_POSITIONS alat
        Si 0 0 0
        Si 0.25 0.25 0.25
        K_POINTS automatic
        2 2 2 1 1 1
        """
    )
    return ["pw.x", "-in", "si.in"]


def pyfr(cells):
    """A wave of density that a uniform flow carries round a periodic square. It writes the mesh
    wave.msh and the settings wave.ini, and returns nothing."""

    def node(i, j):
        return 1 + i + j * (cells + 1)

    span = range(cells + 1)
    nodes = [f"{node(i, j)} {i / cells} {j / cells} 0" for j in span for i in span]
    elements = []
    for k in range(cells):
        for side, (i, j) in enumerate([(0, k), (cells, k), (k, 0), (k, cells)]):
            end = node(i, j + 1) if side < 2 else node(i + 1, j)
            elements.append(f"1 2 {side + 2} {side + 2} {node(i, j)} {end}")
    for i, j in ((i, j) for j in range(cells) for i in range(cells)):
        corners = node(i, j), node(i + 1, j), node(i + 1, j + 1), node(i, j + 1)
        elements.append("3 2 1 1 " + " ".join(map(str, corners)))
    names = ['2 1 "Fluid"']
    names += [f'1 {n + 2} "periodic_{n // 2}_{"lr"[n % 2]}"' for n in range(4)]
    sections = {
        "PhysicalNames": names,
        "Nodes": nodes,
        "Elements": [f"{number} {text}" for number, text in enumerate(elements, 1)],
    }
    Path("wave.msh").write_text(
        "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n"
        + "".join("\n".join([f"${n}", str(len(s)), *s, f"$End{n}\n"]) for n, s in sections.items())
    )
    settings = {
        "backend": "precision = double",
        "constants": "gamma = 1.4",
        "solver": "system = euler\norder = 3",
        "solver-time-integrator": "scheme = rk4\ncontroller = none\n"
        "tstart = 0\ntend = 0.25\ndt = 0.0025",
        "solver-interfaces": "riemann-solver = rusanov",
        "solver-interfaces-line": "flux-pts = gauss-legendre",
        "solver-elements-quad": "soln-pts = gauss-legendre",
        "soln-ics": "rho = 2 + sin(2*pi*(x + y))\nu = 1\nv = 1\np = 1",
        "soln-plugin-integrate": "nsteps = 100\nfile = wave.csv\nint-mass = rho\n"
        "int-error = pow(rho - 2 - sin(2*pi*(x + y - 2*t)), 2)",
    }
    Path("wave.ini").write_text("".join(f"[{name}]\n{text}\n" for name, text in settings.items()))
