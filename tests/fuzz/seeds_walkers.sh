#!/bin/sh
# Fills the folder $1 with the saved walks.
cp tests/fixtures/walks/*.walk "$1"
