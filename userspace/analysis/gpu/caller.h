/*
 * The code to hold to account for a GPU job or a wait: the innermost frame outside the C library
 * and the graphics drivers, through which every submission goes.
 */
#pragma once

#include "analysis/source.h"
#include "base/idmap.h"
#include "base/intern.h"

/* Its texts live as long as the source. */
struct gpu_caller {
	const char *name; /* "[other]" with no thread */
	const char *file;
	uint32_t line; /* 0 if unknown */
};

struct gpu_caller gpu_caller(struct source *source, uint32_t thread, uint32_t stack);

/* "NAME at FILE:LINE", or just the name. The caller frees it. */
char *gpu_caller_text(struct gpu_caller caller);

/* The id in `names` of the caller's name, or with `lines` of its text. `known` remembers it. */
uint32_t gpu_caller_id(struct source *source, uint32_t thread, uint32_t stack, bool lines,
		       struct intern *names, struct idmap *known);
