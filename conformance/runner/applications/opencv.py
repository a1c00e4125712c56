#!/usr/bin/python3
"""OpenCV's operations on a UMat, which use OpenCL, against the same on the CPU."""

import importlib.util
import sys
from collections.abc import Callable
from typing import Any

if importlib.util.find_spec("cv2") is None:
    print("the python3-opencv package", file=sys.stderr)
    sys.exit(77)

import cv2
import numpy as np

TURN = cv2.getRotationMatrix2D((300, 200), 20, 0.9)


def grey(image: Any) -> Any:
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def floats(image: Any) -> Any:
    return cv2.multiply(grey(image), 1 / 255, dtype=cv2.CV_32F)


OPERATIONS: dict[str, Callable[[Any], Any]] = {
    "arithmetic": lambda image: cv2.addWeighted(image, 0.3, cv2.flip(image, 1), 0.6, 10),
    "bilateral": lambda image: cv2.bilateralFilter(grey(image), 7, 40, 5),
    "box": lambda image: cv2.blur(image, (7, 7)),
    "canny": lambda image: cv2.Canny(grey(image), 20, 60),
    "clahe": lambda image: cv2.createCLAHE().apply(grey(image)),
    "colour": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb),
    "equalise": lambda image: cv2.equalizeHist(grey(image)),
    "fourier": lambda image: cv2.dft(floats(image), flags=cv2.DFT_COMPLEX_OUTPUT),
    "gaussian": lambda image: cv2.GaussianBlur(image, (9, 9), 2),
    "gemm": lambda image: cv2.gemm(floats(image), floats(image), 1, None, 0, flags=cv2.GEMM_2_T),
    "integral": lambda image: cv2.integral(grey(image)),
    "median": lambda image: cv2.medianBlur(image, 5),
    "morphology": lambda image: cv2.morphologyEx(
        image, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)
    ),
    "pyramid": lambda image: cv2.pyrUp(cv2.pyrDown(image)),
    "resize": lambda image: cv2.resize(image, (411, 333)),
    "sobel": lambda image: cv2.Sobel(grey(image), cv2.CV_16S, 1, 1),
    "statistics": lambda image: [
        *cv2.sumElems(image),
        *cv2.minMaxLoc(grey(image))[:2],
        cv2.norm(image),
    ],
    "template": lambda image: cv2.matchTemplate(
        floats(image), cv2.resize(floats(image), (9, 9)), cv2.TM_SQDIFF
    ),
    "warp": lambda image: cv2.warpAffine(
        floats(image), TURN, (640, 480), borderMode=cv2.BORDER_REFLECT
    ),
}


def check(operation: Callable[[Any], Any]) -> None:
    noise = np.random.default_rng(1).integers(0, 256, (30, 40, 3), np.uint8)
    image = cv2.resize(noise, (640, 480), interpolation=cv2.INTER_CUBIC)
    assert cv2.ocl.useOpenCL()
    result = operation(cv2.UMat(image))
    got = np.array(result.get() if isinstance(result, cv2.UMat) else result)
    cv2.ocl.setUseOpenCL(False)
    expected = np.array(operation(image))
    tolerance = 1 if expected.dtype.kind in "iu" else 0.02
    np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol=1e-5, atol=tolerance)


if sys.argv[1] == "--list":
    print(*OPERATIONS)
else:
    check(OPERATIONS[sys.argv[1]])
