"""CuPy's arrays, which come from its pool, through mpi4py."""

import cupy
from mpi4py import MPI

world = MPI.COMM_WORLD
other = 1 - world.rank
items = cupy.arange(1 << 20, dtype=cupy.float64)
ours, result = items * (world.rank + 1), cupy.empty_like(items)
cupy.cuda.Device().synchronize()
world.Sendrecv(ours, other, recvbuf=result, source=other)
assert (result == items * (other + 1)).all()
world.Allreduce(ours, result)
assert (result == items * 3).all()
