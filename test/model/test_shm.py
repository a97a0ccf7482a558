"""The shared-memory transport's lock-free code, under a model checker."""

import re
from pathlib import Path

from harness import SOURCE, missing, run, slow

HEADERS = [f"mca/transport/shm/{name}.h" for name in ("queue", "ring", "waiters")]
HEADERS.append("opal/progress/sleep.h")


@slow
def test_the_queue_the_ring_and_the_wakeup_hold_and_need_each_ordering():
    if not Path("/usr/include/relacy/relacy.hpp").exists():
        missing("relacy-dev")
    includes = [f"-I{SOURCE}/test/model/include", f"-I{SOURCE}"]
    source = SOURCE / "test/model/shm.cc"
    run("g++", "-std=c++17", "-O1", "-w", *includes, source, "-o", "model", timeout=300)
    job = run("./model", timeout=300)
    assert not job.stderr, job.stderr

    needed = re.findall(r"^needed: (.*):\d+,", job.stdout, re.M)
    for header in HEADERS:
        text = (SOURCE / header).read_text()
        orderings = re.findall(r"memory_order_(?!relaxed)", text)
        assert needed.count(str(SOURCE / header)) == len(orderings), f"{header}\n{job.stdout}"
