"""The registration cache on its own."""

from harness import Skip, program, run


def test_it_is_bounded_and_never_gives_a_stale_page():
    job = run(program("fabric/rcache.c"), status=None)
    if job.returncode == 77:
        raise Skip(f"the cache is {job.stdout.strip()}")
    assert (job.returncode, job.stderr) == (0, ""), job
