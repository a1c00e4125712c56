#!/bin/sh
# SYCL, through some of dpctl's own tests, which compare with numpy. DPCTL names a virtual
# environment that holds dpctl, pytest and Intel's SYCL runtime.
set -eu
[ -x "${DPCTL:-}/bin/python" ] || { echo "DPCTL=DIR" >&2 && exit 77; }
case $1 in
--list) echo reductions sum sorting indexing linalg && exit ;;
sum) file=test_tensor_sum ;;
*) file=test_usm_ndarray_$1 ;;
esac
ONEAPI_DEVICE_SELECTOR=opencl:gpu LD_LIBRARY_PATH=$DPCTL/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    exec "$DPCTL/bin/python" -B -m pytest -q -rs -p no:cacheprovider --pyargs "dpctl.tests.$file"
