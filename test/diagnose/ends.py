"""A Python rank that ends badly. It calls MPI as mpi4py does, without the interpreter's lock."""

import ctypes
import sys
import threading

mpi = ctypes.CDLL(sys.argv[1])
WORLD, INT, MULTIPLE = ctypes.c_void_p(0x101), ctypes.c_void_p(0x209), 4096


def end(how):
    if how == "abort":
        mpi.MPI_Abort(WORLD, 3)  # @abort
    if how == "crash":
        ctypes.c_int.from_address(8).value = 1  # @crash
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    mpi.MPI_Recv(None, 0, INT, 0, 0, WORLD, None)  # @receive


mpi.MPI_Init_thread(None, None, MULTIPLE, ctypes.byref(ctypes.c_int()))
end(sys.argv[2])  # @top
