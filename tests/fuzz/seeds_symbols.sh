#!/bin/sh
# Fills the folder $1 with a small 32-bit library, whose structures are widened as they are read.
echo 'void g(void); void f(void) { g(); g(); }' |
	gcc -m32 -g -gz -shared -nostdlib -Wl,-z,noseparate-code,-z,norelro -x c - -o "$1/32-bit"
llvm-objcopy --strip-sections "$1/32-bit" "$1/32-bit-bare"
