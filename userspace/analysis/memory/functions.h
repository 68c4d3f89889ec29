/* Memory by function, and whether it is still growing. */
#pragma once

#include "analysis/memory/usage.h"

/* The live bytes of some sites, over time. */
struct amount {
	uint64_t bytes, count, error;
	uint64_t start;		       /* when the selected time began */
	uint64_t initial, early, late; /* before the capture, and after one and two thirds of it */
	double rate;		       /* bytes a second, over the last two thirds */
	uint32_t stack;		       /* that has grown the most */

	/* Private */
	int64_t most_grown;
	double shared_error, variance;
};

static inline int64_t amount_grown(const struct amount *amount)
{
	return (int64_t)(amount->bytes - amount->start);
}

enum trend {
	TREND_NONE,    /* nothing is live */
	TREND_GROWING, /* in each of the last two thirds of the time */
	TREND_RECENT,  /* in the last third alone */
	TREND_LEVELLED,
	TREND_SHRINKING,
	TREND_UNCLEAR, /* the error is too large to tell */
};

enum trend amount_trend(const struct amount *amount);

/* NULL for TREND_NONE. */
const char *trend_name(enum trend trend);

struct memory_row {
	const char *name, *object; /* of a function */
	uint32_t account;	   /* or the index of an account */
	struct amount live, resident;
	uint64_t allocated_bytes, allocations, allocated_error;
	uint64_t source_bytes[TRACE_MEMORY_SOURCE_COUNT];
};

typedef VEC(struct memory_row) memory_rows;

/* The rows are in the order of MEMORY_BY_GROWTH. */
struct memory_summary {
	struct usage usage;
	struct memory_row all;
	memory_rows functions, accounts;
	struct profile *names;
};

/* Makes a pass. `summary` is zeroed, and is to be cleared even after a failure. */
int memory_summarize(struct source *source, struct memory_summary *summary, struct error *error);
void memory_summary_clear(struct memory_summary *summary);

enum memory_order {
	MEMORY_BY_GROWTH, /* of the heap, and then as the next */
	MEMORY_BY_RESIDENT,
	MEMORY_BY_ALLOCATED,
};

void memory_rows_sort(memory_rows *rows, enum memory_order order);
