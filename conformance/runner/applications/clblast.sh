#!/bin/sh
# CLBlast's own tests, one program for each routine, which compare with a BLAS on the CPU.
set -eu
command -v clblast_test_xaxpy >/dev/null || { echo "the clblast-tests package" >&2 && exit 77; }
if [ "$1" = --list ]; then
    for program in "$(dirname "$(command -v clblast_test_xaxpy)")"/clblast_test_x*; do
        echo "${program##*_}"
    done
    exit
fi
exec "clblast_test_$1" -q
