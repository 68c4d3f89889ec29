/*
 * A fuzzer's input as a trace file. An input that starts like a trace is taken as it is. Any other
 * is a list of chunk bodies, which get sound heads and CRCs so that the fuzzer reaches the records.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A descriptor, for the caller to close. */
int trace_input_open(const uint8_t *data, size_t size);
