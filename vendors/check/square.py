"""Runs a kernel through PyOpenCL, which must find Ochre by itself."""

import numpy
import pyopencl
import pyopencl.array

platform = next(platform for platform in pyopencl.get_platforms() if platform.name == "Ochre")
device = platform.get_devices()[0]
queue = pyopencl.CommandQueue(pyopencl.Context([device]))
numbers = numpy.arange(1000)
on_device = pyopencl.array.to_device(queue, numbers)
assert ((on_device * on_device).get() == numbers**2).all()
print("PyOpenCL ran a kernel on", device.name)
