#!/bin/sh
# clpeak checks no results, so a test passes when it prints its figures and no error.
set -eu
command -v clpeak >/dev/null || { echo "the clpeak package" >&2 && exit 77; }
if [ "$1" = --list ]; then
    echo global-bandwidth compute-sp compute-dp compute-integer compute-intfast kernel-latency
    exit
fi
# The transfer test launches no kernel of its own, so it goes along with one that does.
[ "$1" != kernel-latency ] || set -- "$1" --transfer-bandwidth
test=$1
shift
output=$(clpeak "--$test" "$@")
echo "$output"
echo "$output" | grep -qE ': +[0-9]+\.[0-9]+' &&
    ! echo "$output" | grep -qiE 'error|skipped|\(-[0-9]+\)'
