#!/bin/sh
# Fills the folder $1 with the smallest of Go programs, with and without section headers.
gcc -nostdlib -static -Wl,-z,noexecstack,-z,noseparate-code,-s tests/fixtures/go_table.s -o "$1/fixed"
gcc -nostdlib -fuse-ld=lld -pie -Wl,-s tests/fixtures/go_table.s -o "$1/pie"
llvm-objcopy --strip-sections "$1/fixed" "$1/bare"
