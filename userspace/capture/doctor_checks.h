/* What this host can trace, found by trying. For `tracectl doctor`. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

struct doctor_check {
	const char *name;
	bool required;	   /* without it no capture can start */
	const char *gives; /* what it is needed for */
	/* 0, or an error with the cause and the remedy. */
	int (*run)(struct error *error);
	const char *advice; /* optional: for a host that passes */
};

const struct doctor_check *doctor_checks(size_t *count);
