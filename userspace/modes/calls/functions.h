/*
 * The functions that a capture traces, numbered as its BPF program knows them. Each span, system
 * call and USDT site is one too. The control thread adds them, and the sequencer may look them up
 * meanwhile: a function never moves.
 */
#pragma once

#include "bpf/abi/events_calls.h"
#include "modes/calls/file_plans.h"
#include "modes/calls/plan_check.h"
#include "modes/calls/preset.h"
#include "probes/probe_tracker.h"
#include "probes/uretprobe_lock.h"
#include "trace/call_sum.h"

#define FUNCTIONS_PER_BLOCK 1024

struct traced_function {
	/* These do not change once the function is in the table. */
	uint32_t number;
	enum traced_kind kind;
	struct probed_file *file; /* for a span or a system call, one that never has code */
	const struct chosen_function *chosen;
	const struct value_plan *plan; /* or NULL */
	bool has_system_result;
	/* NULL if it is skipped. Points into the file's code, so is void while that is released. */
	const struct function_sites *sites;
	const struct call_preset *preset;
	bool is_timed; /* it is not skipped */

	/* The control thread's. */
	bool throttled;
	bool refused;	  /* in some process */
	bool unprobeable; /* in any: the kernel refuses one of its sites */
	uint32_t probes;  /* about how many it takes */
	uint64_t cost_ns; /* of its probes so far */

	/* Set by the control thread, and read by both: see probe_admission.h. */
	_Atomic bool waiting;
	_Atomic uint64_t admitted_ns; /* when it last stopped waiting; or 0 */

	/* The sequencer's. */
	struct call_sum sum; /* since the trace file began */
	uint64_t generation; /* of the writer, for which `trace_id` holds */
	uint32_t trace_id;
	bool jumps_explained;
};

/* An instruction that calls of a function return to: see return_sites.h. */
struct return_site {
	uint64_t offset;
	uint32_t function;
	bool emulated;
};

/* The data of a struct probed_file. */
struct traced_file {
	const struct probed_file *file;
	struct file_plans plans;
	uint32_t first; /* the number of its first chosen function; the others follow */
	VEC(struct return_site) return_sites; /* in this file, of the functions of any */
	bool has_new_return_sites;
	uint32_t placements;
	uint8_t generation; /* for a new placement */
	bool is_wide;	    /* one of them is file-wide */
	bool was_trusted;   /* some process has had TRUST_ALL in it */
	size_t probes;	    /* about how many its removable functions have now */
	size_t processes;   /* that had them when the budget last looked, at a guess */
	struct uretprobe_lock uretprobe_lock;
};

struct function_table {
	const struct mode_host *host;
	struct probe_tracker *tracker;
	VEC(const struct call_preset *) presets; /* those that were asked for */
	struct traced_function *blocks[CALL_FUNCTIONS_MAX / FUNCTIONS_PER_BLOCK];
	_Atomic uint32_t count;
	VEC(struct traced_file *) files;
	size_t probed;		  /* functions that are not skipped */
	const char *first_reason; /* why the first of the others is */
	VEC(struct fileless_function *) fileless;
	struct plan_check plan_check;
	int plans_fd, specs_fd; /* the kernel's maps */
};

/*
 * Gives `patterns` those of the options that choose from files, the ends of spans among them, with
 * each preset replaced by its own. They are borrowed.
 */
int function_table_expand(struct function_table *table, string_list *patterns, struct error *error);

void function_table_clear(struct function_table *table);

/* For a background thread: decodes and plans the file's functions, so that the rest need not. */
void function_table_read_file(const struct function_table *table, struct probed_file *file,
			      bool return_probes);

/* Such a file will be refused, and so is not worth decoding. */
bool function_table_never_fits(const struct probed_file *file);

/* Adds a span or a system call, before any file. The name is copied. */
struct traced_function *function_table_add_fileless(struct function_table *table,
						    enum traced_kind kind, const char *name,
						    bool exact);

/* For any thread: whether a preset reads results there that only return probes can see. */
bool function_table_needs_results(const struct function_table *table,
				  const struct probed_file *file);

/* Numbers the file's functions, and notes in the trace those that are skipped. */
int function_table_add_file(struct function_table *table, struct probed_file *file,
			    struct error *error);

/* For the tracker's operations of these names. */
void function_table_free_file(struct probed_file *file);
void function_table_release_file(struct probed_file *file);
void function_table_reopen_file(struct function_table *table, struct probed_file *file);

/* NULL for a number that no function has. */
static inline struct traced_function *function_get(struct function_table *table, uint32_t number)
{
	uint32_t index = number - 1;

	if (index >= table->count)
		return NULL;
	return &table->blocks[index / FUNCTIONS_PER_BLOCK][index % FUNCTIONS_PER_BLOCK];
}

#define function_foreach(function, table)                                            \
	for (struct traced_function * (function) = function_get(table, 1); function; \
	     (function) = function_get(table, (function)->number + 1))

static inline bool function_is_probed(const struct traced_function *function)
{
	return function->file->code && function->sites && !function->throttled &&
	       !function->unprobeable && !function->waiting;
}

/* Whether the budget may take its probes away. */
static inline bool function_is_removable(const struct traced_function *function)
{
	return function->is_timed && !function->chosen->exact;
}

/* The enum call_site_flags that its plan gives its entry. */
uint16_t function_plan_flags(const struct traced_function *function);

/* The file's function that starts at `offset`, if it has probes; or NULL. */
struct traced_function *function_probed_at(struct function_table *table,
					   const struct probed_file *file, uint64_t offset);

/* For the sequencer. */
uint32_t function_trace_id(struct function_table *table, struct traced_function *function);

/* For messages. The caller frees it. */
char *function_name(const struct traced_function *function);

/* For the sequencer. Fills in the note's function. */
void function_write_note(struct function_table *table, struct traced_function *function,
			 struct trace_probe_note note, uint64_t time_ns, enum trace_keep keep);

/* For any thread. Leaves a note that is repeated in every snapshot and rotated file. */
void function_note(struct function_table *table, struct traced_function *function,
		   enum trace_probe_what what, const char *reason, uint64_t time_ns);

/* For the sequencer, after a jumped call. Notes once what could be probed instead. */
void function_explain_jumps(struct function_table *table, struct traced_function *function);

/* For the control thread. Notes once that the function is skipped in some process. */
void function_refuse(struct function_table *table, struct traced_function *function,
		     const char *reason);
