"""Packs target/stage into a wheel. This is pip's build backend, and `make wheel` runs it too.

It needs only the standard library, so that a build fetches nothing from Python's index.
"""

import base64
import csv
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

NAME = "ochre_opencl"
# PyOpenCL's wheels hold an ICD loader, which also reads the ICD files in its own folder. The
# dynamic loader replaces $ORIGIN with that folder.
ICD_FILE = "pyopencl/.libs/ochre.icd"
DRIVER = f"$ORIGIN/../../{NAME}/lib/ochre/libochre.so"


def staged_version() -> str:
    return subprocess.check_output(["target/stage/bin/ochre", "--version"], text=True).split()[1]


def metadata(version: str) -> str:
    return (
        f"Metadata-Version: 2.4\nName: ochre-opencl\nVersion: {version}\n"
        "Summary: An OpenCL driver for AMD GPUs, with an emulated GPU\n"
        "License-Expression: (MIT OR Apache-2.0) AND Apache-2.0 WITH LLVM-exception\n"
        "Description-Content-Type: text/markdown\n\n" + Path("README.md").read_text("utf-8")
    )


def lay_out(root: Path, information: Path, version: str, tag: str) -> None:
    subprocess.check_output(["vendors/install", "add", root, f"/{NAME}", "/pyopencl/.libs"])
    shutil.rmtree(root / NAME / "share")
    (root / ICD_FILE).write_text(DRIVER + "\n")
    shutil.copy("vendors/wheel/launcher.py", root / NAME / "__init__.py")

    (information / "licenses").mkdir(parents=True)
    for licence in "LICENSE-MIT", "LICENSE-APACHE", "vendors/debian/copyright":
        shutil.copy(licence, information / "licenses")
    (information / "METADATA").write_text(metadata(version), "utf-8")
    (information / "entry_points.txt").write_text(f"[console_scripts]\nochre = {NAME}:main\n")
    (information / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: ochre\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )


def write_record(root: Path, record: Path) -> None:
    files = sorted(path for path in root.rglob("*") if path.is_file())
    with record.open("w", newline="") as output:
        table = csv.writer(output)
        for path in files:
            digest = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest())
            checksum = "sha256=" + digest.decode().rstrip("=")
            table.writerow([path.relative_to(root), checksum, path.stat().st_size])
        table.writerow([record.relative_to(root), "", ""])


def pack(folder: Path) -> str:
    """Returns the wheel's name. It suits systems whose C library is at least as new as this one."""
    version, glibc = staged_version(), platform.libc_ver()[1].replace(".", "_")
    tag = f"py3-none-manylinux_{glibc}_{platform.machine()}"
    name = f"{NAME}-{version}-{tag}.whl"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir="target") as scratch:
        root = Path(scratch).absolute()
        information = root / f"{NAME}-{version}.dist-info"
        lay_out(root, information, version, tag)
        write_record(root, information / "RECORD")
        with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED) as wheel:
            for path in sorted(path for path in root.rglob("*") if path.is_file()):
                wheel.write(path, path.relative_to(root))
    return name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    # pip hides what a build prints, so the build must not call apt or ask for a password.
    subprocess.run(["make", "all"], env={"INSTALL_PACKAGES": "no", **os.environ}, check=True)
    return pack(Path(wheel_directory))


class UnsupportedOperation(Exception):
    """PEP 517's way for a backend to say that it makes no source package."""


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("Ochre has no source package; build the wheel from a checkout")


if __name__ == "__main__":
    print("Made", Path(sys.argv[1], pack(Path(sys.argv[1]))))
