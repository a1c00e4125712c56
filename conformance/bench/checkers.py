#!/usr/bin/python3
"""Times the benchmark's kernels under `ochre run --check` and under Oclgrind, with races on.

Run it from the checkout after `make`, with the names of some kernels or with none for all. It needs
Debian's oclgrind and python3-pyopencl. Each kernel does a sixteenth or an eighth of the benchmark's
work, because Oclgrind would take too long. The times are the processor time of all threads.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np
import pyopencl as cl

WARM_SECONDS = 1.0


class Job(NamedTuple):
    size: tuple[int, ...]
    group: tuple[int, ...]
    output_type: str
    output_count: int
    # The number of words in each input. They hold floats, unless the number is negative.
    inputs: tuple[int, ...] = ()


JOBS = {
    "stream": Job((1 << 19,), (256,), "f4", 1 << 19, (1 << 19, 1 << 19)),
    "stencil": Job((512, 512), (256, 1), "f4", 1 << 18, (1 << 18,)),
    "reduction": Job((1 << 18,), (256,), "u4", 1 << 10, (-(1 << 18),)),
    "matrix": Job((256, 256), (16, 16), "f4", 1 << 16, (1 << 16, 1 << 16)),
    "divergent": Job((768, 64), (256, 1), "u4", 768 * 64),
    "hash": Job((1 << 17,), (256,), "u4", 1 << 17),
    "math": Job((1 << 15,), (256,), "f4", 1 << 15, (1 << 15,)),
    "fp64": Job((1 << 16,), (256,), "f8", 1 << 16, (1 << 16,)),
    "gather": Job((1 << 18,), (256,), "f4", 1 << 18, (1 << 20, -(1 << 18))),
    "gemm": Job((64, 64), (8, 8), "f4", 1 << 16, (1 << 16, 1 << 16)),
    "photo": Job((256, 250), (256, 1), "f4", 256_000, (256_000, 1025)),
    "md5": Job((1 << 16,), (256,), "u4", 1 << 16, (-64,)),
}


def measure(name: str, result: str, warm_seconds: float) -> None:
    """Prints the time of the first launch, and the median of the later ones."""
    job, random = JOBS[name], np.random.default_rng(1)
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    source = (Path(__file__).parent / "kernels" / f"{name}.cl").read_text()
    kernel = cl.Kernel(cl.Program(context, source).build(cache_dir=False), name)
    output = np.zeros(job.output_count, job.output_type)
    inputs = [
        random.random(count, "f4")
        if count > 0
        else random.integers(1 << 32, size=-count, dtype="u4")
        for count in job.inputs
    ]
    buffers = [
        cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=it) for it in [output, *inputs]
    ]
    kernel.set_args(*buffers)
    times: list[float] = []
    while not times or sum(times[1:]) < warm_seconds:
        start = time.process_time()
        cl.enqueue_nd_range_kernel(queue, kernel, job.size, job.group).wait()
        times.append(time.process_time() - start)
    cl.enqueue_copy(queue, output, buffers[0])
    np.save(result, output)
    print(times[0], median(times[1:] or times))


def compare(name: str, folder: Path) -> tuple[float, float]:
    def run(checker: list[str], result: Path, warm_seconds: float) -> list[float]:
        command = [
            *checker,
            sys.executable,
            __file__,
            "--measure",
            name,
            str(result),
            str(warm_seconds),
        ]
        return [float(word) for word in subprocess.check_output(command).split()]

    ours, theirs = folder / "ochre.npy", folder / "oclgrind.npy"
    ochre = ["target/stage/bin/ochre", "run", "--gpu", "gfx1030", "--check", "--"]
    first, later = run(ochre, ours, WARM_SECONDS)
    oclgrind, _ = run(["oclgrind", "--data-races"], theirs, 0)
    tolerance = 0 if JOBS[name].output_type == "u4" else 1e-4
    np.testing.assert_allclose(np.load(ours), np.load(theirs), tolerance, tolerance)
    cells = [f"{1000 * seconds:.1f} ms" for seconds in (oclgrind, first, later)]
    ratios = oclgrind / first, oclgrind / later
    print("|", " | ".join([name, *cells, *(f"{it:.0f}" for it in ratios)]), "|", flush=True)
    return ratios


if sys.argv[1:2] == ["--measure"]:
    measure(sys.argv[2], sys.argv[3], float(sys.argv[4]))
else:
    print("| Kernel | Oclgrind | Ochre, first | Ochre, later | Ratio, first | Ratio, later |")
    with tempfile.TemporaryDirectory() as temporary:
        rows = [compare(name, Path(temporary)) for name in sys.argv[1:] or JOBS]
    print("Geometric means:", *(f"{geometric_mean(it):.0f}" for it in zip(*rows, strict=True)))
