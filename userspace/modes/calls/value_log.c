#include "modes/calls/value_log.h"

#include "base/alloc.h"
#include "base/text.h"

#include <bpf/bpf.h>

/* Values outlive their call only if its record is lost. */
#define DECODED_MAX 16384
/* A number of no known type is shown as an address if it is in this range. */
#define LOWEST_ADDRESS (UINT64_C(1) << 40)
#define HIGHEST_ADDRESS (UINT64_C(1) << 47)

#define CELLS_OFFSET offsetof(struct event_call_values, cells)

_Static_assert(EXPRESSION_MAX_NAME <= TRACE_VALUE_MAX_NAME &&
		       CALL_VALUE_TEXT_MAX <= TRACE_VALUE_MAX_TEXT,
	       "a trace must hold any value");

/* A span has two in a row: those of its start, and then those of its end. */
struct held_cells {
	struct held_cells *next;
	uint32_t function, size;
	uint8_t cells[];
};

static uint64_t call_key(uint32_t tid, uint32_t function, uint64_t start_ns)
{
	return hash_u64(idmap_pair(tid, function)) ^ start_ns;
}

static void free_cells(struct held_cells *cells)
{
	if (cells)
		free_cells(cells->next);
	free(cells);
}

void held_values_clear(struct held_values *held)
{
	idmap_foreach(entry, &held->by_call)
		free_cells(entry->pointer);
	idmap_clear(&held->by_call);
}

static void hold(struct held_values *held, uint64_t key, const struct event_call_values *event,
		 size_t size)
{
	struct held_cells *cells = xmalloc(sizeof(*cells) + size), *first;

	*cells = (struct held_cells){ .function = event->function, .size = size };
	memcpy(cells->cells, event->cells, size);
	first = idmap_get_pointer(&held->by_call, key);
	if (!first) {
		idmap_set_pointer(&held->by_call, key, cells);
		return;
	}
	free_cells(first->next);
	first->next = cells;
}

void held_values_add(struct held_values *held, const struct event_call_values *event, size_t size)
{
	if (size >= CELLS_OFFSET)
		hold(held, call_key(event->header.tid, event->subject, event->start_ns), event,
		     size - CELLS_OFFSET);
}

/* The copy counts only if the block was the call's before and after it was made. */
__attribute__((no_sanitize("thread"))) void held_values_add_open(struct held_values *held,
								 const struct call_values *block,
								 const struct call_frame *frame)
{
	struct call_values copy;

	if (__atomic_load_n(&block->start_ns, __ATOMIC_ACQUIRE) != frame->start_ns)
		return;
	copy = *block;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (block->start_ns == frame->start_ns && copy.is_ready)
		hold(held, call_key(frame->tid, frame->function, frame->start_ns), &copy.event,
		     MIN(copy.plan.size, CALL_CELLS_SIZE));
}

void value_log_decode(struct value_log *log, const struct event_call_values *event, size_t size)
{
	if (log->decoded.by_call.count >= DECODED_MAX)
		held_values_clear(&log->decoded);
	held_values_add(&log->decoded, event, size);
}

void value_log_clear(struct value_log *log)
{
	held_values_clear(&log->decoded);
	idmap_foreach(entry, &log->listed)
		free(entry->pointer);
	idmap_clear(&log->listed);
	vec_free(&log->buffer);
	vec_free(&log->part);
}

static enum trace_value_kind kind_of(enum value_format format, uint64_t number)
{
	static const enum trace_value_kind kinds[] = {
		[FORMAT_WORD] = TRACE_VALUE_SIGNED,
		[FORMAT_SIGNED] = TRACE_VALUE_SIGNED,
		[FORMAT_UNSIGNED] = TRACE_VALUE_UNSIGNED,
		[FORMAT_POINTER] = TRACE_VALUE_POINTER,
		[FORMAT_BOOL] = TRACE_VALUE_BOOL,
		[FORMAT_REAL] = TRACE_VALUE_REAL,
		[FORMAT_UNSIGNED_WORD] = TRACE_VALUE_UNSIGNED,
	};

	if ((format == FORMAT_WORD || format == FORMAT_UNSIGNED_WORD) && number >= LOWEST_ADDRESS &&
	    number < HIGHEST_ADDRESS)
		return TRACE_VALUE_POINTER;
	return kinds[format];
}

static uint64_t widen_float(uint32_t bits)
{
	uint64_t wide_bits;
	double wide;
	float narrow;

	memcpy(&narrow, &bits, sizeof(narrow));
	wide = narrow;
	memcpy(&wide_bits, &wide, sizeof(wide_bits));
	return wide_bits;
}

static void add_number(value_buffer *out, const struct planned_value *value, unsigned int flags,
		       uint64_t number)
{
	const struct value_recipe *recipe = &value->recipe;

	vec_foreach(enumerator, &recipe->enumerators) {
		if ((enumerator->value ^ number) << (64 - recipe->path.bits))
			continue;
		trace_values_add_text(out, TRACE_VALUE_SYMBOL | flags, value->name,
				      enumerator->name, strlen(enumerator->name));
		return;
	}
	if (recipe->format == FORMAT_REAL && recipe->path.bits == 32)
		number = widen_float(number);
	trace_values_add_number(out, kind_of(recipe->format, number) | flags, value->name, number);
}

/* `cell` may be only as long as the value's spec needs. */
static void add_cell(value_buffer *out, const struct planned_value *value,
		     const struct value_cell *cell, enum call_fate fate)
{
	unsigned int flags = cell->is_listed ? 0 : TRACE_VALUE_UNLISTED;

	if (cell->state == VALUE_ABSENT || (fate == CALL_UNFINISHED && value->spec.at_exit))
		return;
	if (cell->state < VALUE_READ)
		trace_values_add_number(out, TRACE_VALUE_UNREADABLE, value->name, 0);
	else if (flags && fate == CALL_COUNTED)
		trace_values_add_number(out, TRACE_VALUE_OTHER, value->name, 0);
	else if (value->spec.form == VALUE_NUMBER)
		add_number(out, value, flags, cell->number);
	else
		trace_values_add_text(
			out,
			(cell->state == VALUE_CUT ? TRACE_VALUE_CUT_TEXT : TRACE_VALUE_TEXT) |
				flags,
			value->name, cell->text, MIN(cell->length, value->spec.max_length));
}

static const struct value_cell *listed_cell(struct value_log *log, uint64_t id)
{
	static const struct value_cell special[VALUE_ID_HASHES] = {
		[VALUE_ID_OTHER] = { .state = VALUE_READ },
		[VALUE_ID_ABSENT] = { .state = VALUE_ABSENT },
		[VALUE_ID_UNREADABLE] = { .state = VALUE_UNREADABLE },
	};
	struct value_cell cell;

	if (id < VALUE_ID_HASHES)
		return &special[id];
	if (!idmap_get(&log->listed, id) && bpf_map_lookup_elem(log->listed_fd, &id, &cell) == 0)
		idmap_set_pointer(&log->listed, id, xmemdup(&cell, sizeof(cell)));
	return idmap_get_pointer(&log->listed, id) ?: &special[VALUE_ID_UNREADABLE];
}

/* The values of one probe, from `cells` or by `ids`. With neither, the kernel had no room for them.
 */
static void add_part(struct value_log *log, const struct valued_call *call, uint32_t source,
		     const struct held_cells *cells, const struct value_ids *ids)
{
	const struct traced_function *function = function_get(log->functions, source);
	const struct value_plan *plan = function ? function->plan : NULL;

	log->part.count = 0;
	for (size_t i = 0; plan && i < plan->values.count; i++) {
		const struct planned_value *value = &plan->values.items[i];
		const struct value_cell *cell =
			listed_cell(log, ids ? ids->items[i] : VALUE_ID_UNREADABLE);

		if (cells && cells->size >= plan->kernel.size)
			cell = (const void *)(cells->cells + value->spec.cell);
		if (!value->is_implicit || call->function->kind != TRACED_SPAN)
			add_cell(&log->part, value, cell, call->fate);
	}
	trace_values_merge(&log->buffer, value_buffer_view(&log->part));
}

static struct trace_numbers finish(struct value_log *log, const struct valued_call *call)
{
	struct errno_text name;

	log->part.count = 0;
	if (call->error) {
		name = errno_text(call->error);
		trace_values_add_text(&log->part, TRACE_VALUE_SYMBOL, "error", name.text,
				      strlen(name.text));
	} else if (call->function->has_system_result && call->fate == CALL_COUNTED) {
		trace_values_add_number(&log->part, TRACE_VALUE_OTHER, "result", 0);
	} else if (call->function->has_system_result && call->result) {
		trace_values_add_number(&log->part,
					kind_of(FORMAT_WORD, *call->result) | TRACE_VALUE_UNLISTED,
					"result", *call->result);
	}
	trace_values_merge(&log->buffer, value_buffer_view(&log->part));
	return value_buffer_view(&log->buffer);
}

struct trace_numbers value_log_of_call(struct value_log *log, struct held_values *held,
				       const struct valued_call *call)
{
	struct held_cells *first;
	uint64_t key;

	if (!call->function->plan && call->function->kind == TRACED_FUNCTION)
		return (struct trace_numbers){ 0 };
	key = call_key(call->tid, call->function->number, call->start_ns);
	first = idmap_get_pointer(&held->by_call, key);
	log->buffer.count = 0;
	for (const struct held_cells *cells = first; cells; cells = cells->next)
		add_part(log, call, cells->function, cells, NULL);
	if (!first)
		add_part(log, call, call->function->number, NULL, NULL);
	idmap_remove(&held->by_call, key);
	free_cells(first);
	return finish(log, call);
}

struct trace_numbers value_log_of_tally(struct value_log *log,
					const struct traced_function *function,
					const struct call_tally *tally)
{
	const struct valued_call call = { function, CALL_COUNTED, .error = tally->error };

	log->buffer.count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(tally->values); i++)
		add_part(log, &call, tally->values[i].function, NULL, &tally->values[i]);
	if (!tally->values[0].function)
		add_part(log, &call, function->number, NULL, NULL);
	return finish(log, &call);
}
