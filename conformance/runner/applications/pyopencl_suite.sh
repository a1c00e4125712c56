#!/bin/sh
# PyOpenCL's own tests, a file at a time. PYOPENCL names its unpacked source package, and the
# python3 on the PATH must have that version of PyOpenCL, with mako and pytest.
set -eu
[ -d "${PYOPENCL:-}/test" ] || { echo "PYOPENCL=DIR" >&2 && exit 77; }
cd "$PYOPENCL/test"
if [ "$1" = --list ]; then
    # The tests of copies launch no kernel, so they go along with the wrapper's.
    echo algorithm array arrays_in_structs clmath clrandom wrapper
    exit
fi
[ "$1" != wrapper ] || copies=test_enqueue_copy.py
# On any device with images, test_get_info reads Image.image, which PyOpenCL no longer has.
PYOPENCL_TEST=ochre exec python3 -B -m pytest -q -rs -p no:cacheprovider -k "not test_get_info" \
    "test_$1.py" ${copies:+"$copies"}
