"""sonde_mpi.wait on two ranks. The argument is the number of messages that each awaits."""

import asyncio
import gc
import os
import sys

import sonde_mpi
from mpi4py import MPI

comm = MPI.COMM_WORLD
peer = 1 - comm.rank


async def exchange(tag, count):
    for number in range(count):
        receive = comm.irecv(source=peer, tag=tag)
        await sonde_mpi.wait(comm.issend((tag, number), dest=peer, tag=tag))
        status = MPI.Status()
        assert await sonde_mpi.wait(receive, status) == (tag, number) and status.tag == tag


async def tasks_wait_side_by_side():
    await asyncio.gather(*(exchange(tag, int(sys.argv[1]) // 4) for tag in range(4)))


async def a_cancelled_wait_leaves_its_request():
    value = bytearray(1)
    receive = comm.Irecv(value, source=peer)
    for _ in range(3):
        done, (task,) = await asyncio.wait(
            [asyncio.create_task(sonde_mpi.wait(receive))], timeout=0.01
        )
        assert not done and task.cancel()
    await sonde_mpi.wait(comm.Ibarrier())
    comm.Send(b"x", dest=peer)
    assert await sonde_mpi.wait(receive) is None and value == b"x" and not receive


def count_eventfds():
    gc.collect()
    return sum("eventfd" in os.readlink(entry) for entry in os.scandir("/proc/self/fd"))


asyncio.run(tasks_wait_side_by_side())
before = count_eventfds()
asyncio.run(a_cancelled_wait_leaves_its_request())
assert count_eventfds() == before, "a loop's notifier outlives it"
