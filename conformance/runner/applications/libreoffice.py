#!/usr/bin/python3
"""LibreOffice Calc computes columns of formulas on the GPU, and again on the CPU."""

import csv
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROWS = 2000
# In a formula, # is its own row and @ is twenty rows on. Calc names the kernel after the function.
FORMULAS = {
    "average": "AVERAGE([.A$1:.A#])",
    "fsop": "SUMPRODUCT([.A#:.A@];[.B#:.B@])",
    "sin": "SIN(SUM([.A#:.A@]))",
    "correl": "CORREL([.A#:.A@];[.B#:.B@])",
}


def sheet() -> str:
    def row(number: int) -> str:
        values = [1 + number * 37 % 101 / 7, 1 + number * 11 % 53 / 3]
        cells = [f'office:value-type="float" office:value="{value}"' for value in values]
        for formula in FORMULAS.values() if number <= ROWS else []:
            text = formula.replace("#", str(number)).replace("@", str(number + 20))
            cells.append(f'table:formula="of:={text}"')
        return "".join(f"<table:table-cell {cell}/>" for cell in cells)

    rows = "".join(f"<table:table-row>{row(n)}</table:table-row>" for n in range(1, ROWS + 21))
    names = "urn:oasis:names:tc:opendocument:xmlns"
    return f"""<?xml version="1.0"?><office:document xmlns:office="{names}:office:1.0"
        xmlns:table="{names}:table:1.0" xmlns:of="{names}:of:1.2" office:version="1.2"
        office:mimetype="application/vnd.oasis.opendocument.spreadsheet"><office:body>
        <office:spreadsheet><table:table>{rows}</table:table></office:spreadsheet>
        </office:body></office:document>"""


def compute(folder: Path, name: str, uses_opencl: bool) -> list[float]:
    """The one setting is the box "Allow use of OpenCL" in the options."""
    profile = folder / name
    (profile / "user").mkdir(parents=True)
    (profile / "user/registrymodifications.xcu").write_text(
        f"""<?xml version="1.0"?><oor:items xmlns:oor="http://openoffice.org/2001/registry">
        <item oor:path="/org.openoffice.Office.Common/Misc"><prop oor:name="UseOpenCL">
        <value>{str(uses_opencl).lower()}</value></prop></item></oor:items>"""
    )
    command = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless"]
    command += ["--convert-to", "csv", "--outdir", name, "sheet.fods"]
    # The sources that Ochre keeps show which formulas became kernels.
    environment = {"OCHRE_BUILD_OPTIONS": "-save-temps=kept", "LC_ALL": "C.UTF-8"}
    subprocess.run(command, cwd=folder, env=os.environ | environment, check=True)
    with (profile / "sheet.csv").open() as file:
        return [float(cell) for row in csv.reader(file) for cell in row[2:] if cell]


def check() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sheet.fods").write_text(sheet())
        got, expected = compute(folder, "gpu", True), compute(folder, "cpu", False)
        kernels = "".join(file.read_text().lower() for file in folder.glob("kept*.i"))
    assert all(f"dynamickernel_nop_{function}" in kernels for function in FORMULAS)
    assert len(got) == ROWS * len(FORMULAS)
    assert all(math.isclose(a, b, abs_tol=1e-9) for a, b in zip(got, expected, strict=True))


if shutil.which("soffice") is None:
    print("the libreoffice-calc package", file=sys.stderr)
    sys.exit(77)
elif sys.argv[1] == "--list":
    print("formulas")
else:
    check()
