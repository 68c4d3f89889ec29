#!/bin/sh
# Fills the folder $1 with a small stand-in for each runtime, in the ways that they are built.
set -eu
folder=$1

build() {
	name=$1
	shift
	gcc -O2 -s -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro "$@" \
		tests/fixtures/runtime_marks.c -o "$folder/$name"
}

build hotspot -DHOTSPOT
build node -DNODE -ftls-model=initial-exec
build php -DPHP -mtls-dialect=gnu2
build ruby -DRUBY
build ruby-library-jumps -DRUBY -DLIBRARY_JUMPS -fcf-protection
build go -DGO -Wl,--entry=runtime.nextSample
