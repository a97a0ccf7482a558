"""What only a real GPU can show. These exist only with --gpu."""

import shutil
import sys
from importlib.util import find_spec

from gpu.runtimes import HERE, REAL, hardware
from harness import MPICC, Skip, mpirun, program, run
from tools.common import mca

if REAL:

    def test_programs_from_nvcc_with_either_runtime():
        if "cuda" not in hardware()["TEST_GPU_LIBRARY"] or not shutil.which("nvcc"):
            raise Skip("it needs nvcc and an NVIDIA GPU")
        for linking in "static", "shared":
            run(
                "nvcc",
                "-cudart",
                linking,
                "-ccbin",
                MPICC.with_name("mpicxx"),
                HERE / "kernel.cu",
                timeout=300,
            )
            for ranks in 2, 3:
                assert not mpirun(ranks, "./a.out").stderr

    def test_bandwidth_beside_the_runtimes_own_copies():
        for title, settings in ("With IPC", {}), ("Staged", mca(gpu_ipc="false")):
            job = mpirun(2, program("bench/gpu.c"), env=hardware() | settings, timeout=300)
            assert job.stdout.count("GB/s") == 30
            print(f"{title}:\n{job.stdout}", flush=True)

    def test_host_latency_with_and_without_the_accelerator():
        for title, settings in ("Awake", {}), ("Without", mca(accelerator="null")):
            job = mpirun(2, program("bench/gpu.c"), "host", env=hardware() | settings)
            assert job.stdout.count(" us") == 2
            print(f"{title}:\n{job.stdout}", flush=True)

    def test_cupy_through_mpi4py():
        if not (find_spec("cupy") and find_spec("mpi4py")):
            raise Skip("CuPy or mpi4py is not installed")
        assert not mpirun(2, sys.executable, HERE / "with_cupy.py", timeout=300).stderr
