"""Each rank awaits a message from the one before it, while the event loop stays free."""

import asyncio

import sonde_mpi
from mpi4py import MPI


async def main() -> None:
    comm = MPI.COMM_WORLD
    receive = comm.irecv(source=(comm.rank - 1) % comm.size)
    send = comm.isend(f"hello from {comm.rank}", dest=(comm.rank + 1) % comm.size)
    text, _ = await asyncio.gather(sonde_mpi.wait(receive), sonde_mpi.wait(send))
    print(f"rank {comm.rank} got {text}")


asyncio.run(main())
