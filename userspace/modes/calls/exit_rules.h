/* When a return probe may be used. docs/tracing.md gives the reason for each rule. */
#pragma once

#include "binary/code/code.h"
#include "binary/code/hazards.h"

/* Which functions of a file get return probes in one process. In order of trust. */
enum trust {
	TRUST_NONE,
	TRUST_CLEAN, /* those that are known to call nothing harmful */
	TRUST_ALL,   /* every one, for as long as nothing in the process can do harm */
};

enum exit_method {
	EXIT_BY_NOTHING, /* the function cannot be timed here */
	EXIT_BY_SITES,
	EXIT_BY_RETURN_PROBE,
	EXIT_BY_GUARDED_PROBE, /* a return probe that the kernel grants call by call */
};

#define EXIT_BY_NOTHING_REASON \
	"one of its exits cannot be probed, and a return probe is not safe here"

/* What holds for all tied placements of a capture, or for all file-wide ones. */
struct exit_rules {
	bool return_probes; /* neither the user nor the kernel rules them out */
	bool guards;	    /* the kernel can grant them call by call */
	bool file_wide;
};

/* The most that a process with these hazards allows. */
enum trust exit_trust(const struct exit_rules *rules, uint32_t hazards);

/* `flags` are the function's, and `clean` is what code_is_clean() says of it. */
enum exit_method exit_method(const struct exit_rules *rules, enum trust trust, uint32_t flags,
			     bool clean);
