"""Makes and refines meshes with FEniCSx, and solves Poisson's equation on the last one and on its
refinement. Rank 0 prints the cells of each refined mesh, and then the two errors."""

import dolfinx
import numpy
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
OLD = dolfinx.__version__.startswith("0.5.")  # Debian 12's


def refined(coarse, redistribute):
    coarse.topology.create_entities(1)
    if OLD:
        return mesh.refine(coarse, redistribute=redistribute)
    if not redistribute:
        return mesh.refine(coarse)[0]
    partitioner = mesh.create_cell_partitioner(mesh.GhostMode.shared_facet, 2)
    return mesh.refine(coarse, partitioner=partitioner)[0]


def error_on(cube):
    """In the L2 norm, against a solution that is zero on the boundary."""
    space = (fem.FunctionSpace if OLD else fem.functionspace)(cube, ("Lagrange", 1))
    x, y, z = ufl.SpatialCoordinate(cube)
    exact = x * (1 - x) * y * (1 - y) * z * (1 - z)
    facets = mesh.locate_entities_boundary(cube, 2, lambda x: numpy.full(x.shape[1], True))
    boundary = fem.dirichletbc(0.0, fem.locate_dofs_topological(space, 2, facets), space)
    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    problem = LinearProblem(
        ufl.dot(ufl.grad(u), ufl.grad(v)) * ufl.dx,
        -ufl.div(ufl.grad(exact)) * v * ufl.dx,
        bcs=[boundary],
        petsc_options={"ksp_type": "cg", "pc_type": "jacobi", "ksp_rtol": 1e-12},
        **({} if OLD else {"petsc_options_prefix": "poisson_"}),
    )
    squares = fem.assemble_scalar(fem.form((problem.solve() - exact) ** 2 * ufl.dx))
    return WORLD.allreduce(squares) ** 0.5


results = []
for index in range(20):
    edge = 3 + index % 4
    coarse = mesh.create_unit_cube(WORLD, edge, edge, edge)
    fine = refined(coarse, redistribute=index % 3 > 0)
    results.append(WORLD.allreduce(fine.topology.index_map(3).size_local))
results += [error_on(coarse), error_on(fine)]
if WORLD.rank == 0:
    print(*results)
