#!/bin/sh
# Fills the folder $1 with small libraries that have USDT notes, or DWARF with locations.
small='-shared -fPIC -nostdlib -D_GNU_SOURCE -Wl,-z,noseparate-code,-z,norelro'
# shellcheck disable=SC2086 # they are several words
gcc -O2 -s $small tests/workloads/usdt_user.c -o "$1/usdt"
for level in 0 2; do
	# shellcheck disable=SC2086
	gcc -O$level -g $small -DFAR=4 tests/workloads/values.c -o "$1/parameters-$level"
done
# shellcheck disable=SC2086
gcc -O2 -g $small tests/workloads/values_results.c -o "$1/results"
