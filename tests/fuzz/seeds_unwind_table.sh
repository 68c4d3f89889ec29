#!/bin/sh
exec "$(dirname "$0")/seeds_symbols.sh" "$1"
