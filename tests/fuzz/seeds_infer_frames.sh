#!/bin/sh
# Pieces of real code, compiled and written by hand.
set -eu
for library in libc.so.6 libstdc++.so.6 libcrypto.so.3; do
	objcopy -O binary -j .text "/usr/lib/x86_64-linux-gnu/$library" "$1/text"
	for piece in 0 40 80 120 160 200 240; do
		dd if="$1/text" of="$1/$library-$piece" bs=2048 skip="$piece" count=1 status=none
	done
done
rm "$1/text"
