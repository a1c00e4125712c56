#!/usr/bin/python3
"""Compares each of ffmpeg's OpenCL filters with its CPU twin, or with PoCL if it has none.

With `--through LAUNCHER`, that program starts the OpenCL filter, and nothing is compared.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

PROGRAMS = """
kernel void swirl(write_only image2d_t out, uint frame, read_only image2d_t in) {
    const sampler_t linear =
        CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_MIRRORED_REPEAT | CLK_FILTER_LINEAR;
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float2 place = convert_float2(at) / convert_float2(get_image_dim(out));
    write_imagef(out, at, read_imagef(in, linear, place + 0.2f * sin(7 * place.yx + frame)));
}
kernel void waves(write_only image2d_t out, uint frame) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(out, at, 0.5f + 0.5f * cos((float4)(at.x, at.y, at.x + at.y, frame) / 9));
}
"""
SOURCE = "testsrc2=s=320x240:r=10:d=1"
MAP = "format=gray16,geq=lum"
# Greys below 100 nits, which need no compressing, so that the filter only changes the transfer
# function.
GREYS = "format=yuv420p10,geq=lum=100+X+Y/4:cb=512:cr=512"
HDR = (
    f"{GREYS},format=p010,setparams=range=tv,"
    "setparams=color_primaries=bt2020:color_trc=smpte2084:colorspace=bt2020nc"
)
# Without the noise many corners are equally strong, and the last bit of a sum decides which of
# them is tracked.
SHAKEN = (
    "trim=end_frame=1,noise=alls=30,loop=9:1,"
    "crop=280:200:20+8*sin(n*2):20+6*cos(n*3),format=yuv420p"
)


class Test(NamedTuple):
    """How to run one filter, and what to compare it with.

    Each of `inputs` is a chain of filters that makes one input from the source. By default there is
    one input, in the output's pixel format.
    """

    options: str = ""
    twin: str | None = None
    pixels: str = "yuv420p"
    inputs: tuple[str, ...] | None = None
    tolerance: int = 1


TESTS = {
    "avgblur": Test("sizeX=3"),
    "boxblur": Test("luma_radius=2:luma_power=2"),
    "colorkey": Test("color=red:similarity=0.3:blend=0.2", pixels="rgba"),
    "convolution": Test("0m=0 -1 0 -1 5 -1 0 -1 0"),
    "deshake": Test(inputs=(SHAKEN,)),
    "dilation": Test(twin="dilation"),
    "erosion": Test(twin="erosion"),
    "nlmeans": Test("s=8:p=3:r=5"),
    "overlay": Test(
        "x=20:y=40", "overlay=20:40", inputs=("format=yuv420p", "scale=64:48,format=yuv420p")
    ),
    "pad": Test("w=400:h=300:x=16:y=32:color=black", "pad=400:300:16:32:black", "rgba"),
    "prewitt": Test(),
    "program": Test("source=programs.cl:kernel=swirl"),
    "remap": Test("interp=near", "remap", "rgba", ("format=rgba", f"{MAP}=W-1-X", f"{MAP}=Y/2")),
    "roberts": Test(),
    "sobel": Test(),
    # The filter scales 10-bit values as if they had 8 bits, which costs it a percent.
    # PoCL lacks its image formats.
    "tonemap": Test(
        "tonemap=none:desat=0:t=bt709:format=nv12", "zscale=t=bt709:npl=100", "nv12", (HDR,), 3
    ),
    "transpose": Test(twin="transpose"),
    "unsharp": Test("lx=5:ly=5:la=1.5"),
    "xfade": Test(
        "transition=wipeleft:duration=0.5:offset=0.2",
        inputs=("format=yuv420p", "vflip,format=yuv420p"),
    ),
    "openclsrc": Test(
        "source=programs.cl:kernel=waves:size=320x240:format=rgba", pixels="rgba", inputs=()
    ),
}


def render(test: Test, step: str, driver: str | None, *launcher: str) -> bytes:
    """`driver` is a value for OCL_ICD_VENDORS, or None for a filter on the CPU."""
    upload, download = (",hwupload", ",hwdownload") if driver else ("", "")
    inputs = (f"format={test.pixels}",) if test.inputs is None else test.inputs
    graph = "".join(
        f"{SOURCE},{prepare}{upload}[in{number}];" for number, prepare in enumerate(inputs)
    )
    graph += (
        "".join(f"[in{number}]" for number in range(len(inputs)))
        + f"{step}{download},format={test.pixels}"
    )
    device = ["-init_hw_device", "opencl=gpu:0.0", "-filter_hw_device", "gpu"] if driver else []
    output = ["-frames:v", "8", "-f", "rawvideo", "-"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "programs.cl").write_text(PROGRAMS)
        command = [
            *launcher,
            shutil.which("ffmpeg") or "ffmpeg",
            "-nostdin",
            "-loglevel",
            "error",
            *device,
            "-filter_complex",
            graph,
            *output,
        ]
        return subprocess.check_output(
            command, cwd=folder, env=os.environ | {"OCL_ICD_VENDORS": driver or ""}
        )


def opencl_step(name: str) -> str:
    return f"{name if name == 'openclsrc' else name + '_opencl'}={TESTS[name].options}".rstrip("=")


def check(name: str) -> None:
    test, step = TESTS[name], opencl_step(name)
    got = render(test, step, os.environ["OCL_ICD_VENDORS"])
    expected = render(test, test.twin, None) if test.twin else render(test, step, "pocl.icd")
    far = sum(abs(a - b) > test.tolerance for a, b in zip(got, expected, strict=True))
    print(
        f"{far} of {len(got)} bytes differ by more than {test.tolerance} from {test.twin or 'PoCL'}"
    )
    assert len(set(got)) > 16 and far == 0


if shutil.which("ffmpeg") is None:
    print("the ffmpeg package", file=sys.stderr)
    sys.exit(77)
elif sys.argv[1] == "--list":
    print(*TESTS)
elif sys.argv[1] == "--through":
    render(TESTS[sys.argv[3]], opencl_step(sys.argv[3]), os.environ["OCL_ICD_VENDORS"], sys.argv[2])
else:
    check(sys.argv[1])
