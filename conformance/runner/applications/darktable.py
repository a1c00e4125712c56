#!/usr/bin/python3
"""darktable exports a picture through several modules on the GPU, and again on the CPU.

With `--through LAUNCHER`, that program starts the export on the GPU.
"""

import array
import math
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

WIDTH, HEIGHT = 400, 300

# Each module's name, the version of its parameters, and the parameters. "sharpen" is left out,
# because its two implementations treat the border differently.
HISTORY = [
    ("exposure", 6, struct.pack("i4fi", 0, 0, 0.4, 50, -4, 0)),
    ("lowpass", 4, struct.pack("i4f2i", 0, 1.5, 1, 0, 1, 0, 1)),
    ("bilat", 3, struct.pack("i4f", 1, 0.5, 0.5, 0.3, 0.5)),
    ("vibrance", 2, struct.pack("f", 40)),
    ("velvia", 2, struct.pack("2f", 30, 1)),
    ("flip", 2, struct.pack("i", 5)),
]


def picture() -> bytes:
    levels = (
        120
        + 70 * math.sin(x / (9 + 7 * channel)) * math.cos(y / 23)
        + 30 * ((x // 40 + y // 40) % 2)
        for y in range(HEIGHT)
        for x in range(WIDTH)
        for channel in range(3)
    )
    return f"P6 {WIDTH} {HEIGHT} 255\n".encode() + bytes(map(int, levels))


def sidecar() -> str:
    items = "".join(
        f'<rdf:li darktable:num="{number}" darktable:operation="{name}" darktable:enabled="1"'
        f' darktable:multi_name="" darktable:multi_priority="0" darktable:modversion="{version}"'
        f' darktable:params="{parameters.hex()}"/>'
        for number, (name, version, parameters) in enumerate(HISTORY)
    )
    return f"""<?xml version="1.0"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
        <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
        <rdf:Description xmlns:darktable="http://darktable.sf.net/" darktable:xmp_version="4"
          darktable:history_end="{len(HISTORY)}" darktable:iop_order_version="2"
          darktable:auto_presets_applied="1">
        <darktable:history><rdf:Seq>{items}</rdf:Seq></darktable:history>
        </rdf:Description></rdf:RDF></x:xmpmeta>"""


def write_inputs(folder: Path) -> None:
    (folder / "in.ppm").write_bytes(picture())
    (folder / "in.xmp").write_text(sidecar())


def export(
    folder: Path, name: str, program: list[str], *options: str
) -> tuple[str, "array.array[float]"]:
    places = ["--configdir", str(folder / name), "--cachedir", str(folder / name)]
    command = [
        *program,
        "in.ppm",
        "in.xmp",
        f"{name}.pfm",
        "--core",
        *places,
        "-d",
        "perf",
        *options,
    ]
    log = subprocess.check_output(command, cwd=folder, text=True)
    return log, array.array("f", (folder / f"{name}.pfm").read_bytes()[-WIDTH * HEIGHT * 12 :])


def check(program: list[str], *options: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        log, got = export(folder, "gpu", program, "-d", "opencl", "--conf", "opencl=TRUE", *options)
        print(log)
        _, expected = export(folder, "cpu", ["darktable-cli"], "--disable-opencl")
    assert log.count("' on GPU") >= len(HISTORY) and "' on CPU" not in log
    largest = max(abs(a - b) for a, b in zip(got, expected, strict=True))
    print(f"the largest difference is {largest * 255:.3f} of an 8-bit step")
    assert largest * 255 <= 1


if shutil.which("darktable-cli") is None:
    print("the darktable package", file=sys.stderr)
    sys.exit(77)
elif sys.argv[1] == "--list":
    print("export")
elif sys.argv[1] == "--inputs":
    write_inputs(Path(sys.argv[2]))
elif sys.argv[1] == "--through":
    # Under another dynamic linker, darktable cannot find its files from its own path.
    check(
        [sys.argv[2], "/usr/bin/darktable-cli"],
        *("--datadir", "/usr/share/darktable", "--localedir", "/usr/share/locale"),
        *("--moduledir", "/usr/lib/x86_64-linux-gnu/darktable"),
    )
else:
    check(["darktable-cli"])
