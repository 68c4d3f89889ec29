#include "binary/code/code.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/work_queue.h"
#include "binary/code/call_graph.h"
#include "binary/code/sites.h"

#include <assert.h>
#include <sched.h>
#include <stdatomic.h>

#define MAX_THREADS 8
#define FUNCTIONS_PER_THREAD 512
#define FUNCTIONS_PER_BATCH 64
#define MAX_TAIL_CALLS 8
#define MAX_CALLERS_ASKED 64

enum verdict {
	VERDICT_OPEN,
	VERDICT_CLEAN,
	VERDICT_UNCLEAN,
};

struct function {
	struct function_facts facts;
	enum verdict verdict;
	uint32_t search; /* the last one that came by */
	bool has_callee_flags;
};

struct code {
	struct image *image;
	struct far_targets far_targets; /* found at the first need */
	struct call_graph *call_graph;	/* likewise */
	struct idmap functions;		/* by address */
	struct body *body;
	bool first_bytes;
	uint32_t search;
	size_t function_bytes;
};

int code_load(struct binary *binary, struct code **out, struct error *error)
{
	struct image *image;
	int result = image_load(binary, &image, error);

	if (result < 0)
		return result;
	*out = xcalloc(1, sizeof(**out));
	(*out)->image = image;
	(*out)->first_bytes = streq(getenv("TRACECTL_PROBE_SITES") ?: "", "first-byte");
	(*out)->body = body_new(image);
	return 0;
}

static void function_free(struct function *function)
{
	vec_free(&function->facts.exits);
	vec_free(&function->facts.early_exits);
	vec_free(&function->facts.callees);
	free(function);
}

void code_free(struct code *code)
{
	if (!code)
		return;
	idmap_foreach(entry, &code->functions)
		function_free(entry->pointer);
	idmap_clear(&code->functions);
	body_free(code->body);
	free(code->far_targets.bits);
	call_graph_free(code->call_graph);
	image_free(code->image);
	free(code);
}

size_t code_memory(const struct code *code)
{
	return image_memory(code->image) + code->far_targets.size / 8 + code->function_bytes;
}

void code_abandon_when(struct code *code, const _Atomic bool *flag)
{
	code->image->abandoned = flag;
}

const struct image *code_image(const struct code *code)
{
	return code->image;
}

bool code_keeps_first_bytes(const struct code *code)
{
	return code->first_bytes;
}

const struct symbols *code_symbols(const struct code *code)
{
	return code->image->symbols;
}

bool code_is_part(const struct code *code, const struct symbol *symbol)
{
	return image_is_part(code->image, symbol);
}

/* Touches nothing that is shared, so that threads can do it side by side. */
static struct function *function_decode(const struct code *code, struct body *body,
					uint64_t address)
{
	struct function *function = xcalloc(1, sizeof(*function));
	struct function_sites *sites = &function->facts.sites;

	sites->skip = body_decode(body, address);
	if (sites->skip)
		function->facts.unclean = true;
	else
		body_find_facts(body, &function->facts);
	if (!sites->skip)
		sites->skip = body_find_entry(body, &code->far_targets, !code->first_bytes, sites);
	if (!sites->skip && sites->flags & FUNCTION_EXITS_UNKNOWN &&
	    sites->flags & (FUNCTION_ENTRY_REPEATS | FUNCTION_GO | FUNCTION_NEEDS_RETURN_ADDRESS))
		sites->skip = "its exits are not all known, and it cannot take a return probe";
	if (!sites->skip && !code->first_bytes)
		body_find_early_exits(body, &function->facts);
	function->verdict = function->facts.unclean ? VERDICT_UNCLEAN : VERDICT_OPEN;
	return function;
}

static void keep(struct code *code, uint64_t address, struct function *function)
{
	idmap_set_pointer(&code->functions, address, function);
	code->function_bytes +=
		sizeof(*function) + 2 * sizeof(struct idmap_entry) +
		(function->facts.exits.capacity + function->facts.early_exits.capacity) *
			sizeof(struct exit_site) +
		function->facts.callees.capacity * sizeof(struct callee);
}

static void prepare(struct code *code)
{
	if (!code->far_targets.bits)
		far_targets_find(code->image, &code->far_targets);
}

static struct function *function_at(struct code *code, uint64_t address)
{
	struct function *function = idmap_get_pointer(&code->functions, address);

	if (!function) {
		prepare(code);
		function = function_decode(code, code->body, address);
		keep(code, address, function);
	}
	return function;
}

struct batch {
	const struct code *code;
	VEC(uint64_t) addresses;
	struct function **results;
	atomic_size_t next;
};

static void decode_batch(void *argument)
{
	struct batch *batch = argument;
	size_t count = batch->addresses.count, first;
	CLEANUP(body_freep) struct body *body = body_new(batch->code->image);

	while ((first = atomic_fetch_add(&batch->next, FUNCTIONS_PER_BATCH)) < count)
		for (size_t i = first; i < MIN(first + FUNCTIONS_PER_BATCH, count); i++)
			batch->results[i] =
				function_decode(batch->code, body, batch->addresses.items[i]);
}

static size_t helper_count(size_t functions)
{
	cpu_set_t cpus;
	size_t threads = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : 1;

	return MIN(MIN(threads, MAX_THREADS) - 1, functions / FUNCTIONS_PER_THREAD);
}

void code_decode_ahead(struct code *code, const uint64_t *offsets, size_t count)
{
	struct batch batch = { .code = code };
	struct work_queue *helpers;

	for (size_t i = 0; i < count; i++) {
		uint64_t address = image_address(code->image, offsets[i]);

		if (!idmap_get(&code->functions, address))
			vec_push(&batch.addresses, address);
	}
	if (!batch.addresses.count)
		return;
	prepare(code);
	batch.results = xcalloc(batch.addresses.count, sizeof(*batch.results));
	helpers = work_queue_new("decode", MAX_THREADS, WORK_DEEP);
	for (size_t i = helper_count(batch.addresses.count); i; i--)
		work_queue_add(helpers, decode_batch, &batch);
	decode_batch(&batch);
	work_queue_wait(helpers);
	work_queue_free(helpers);

	for (size_t i = 0; i < batch.addresses.count; i++) {
		if (idmap_get(&code->functions, batch.addresses.items[i]))
			function_free(batch.results[i]);
		else
			keep(code, batch.addresses.items[i], batch.results[i]);
	}
	free(batch.results);
	vec_free(&batch.addresses);
}

/* After a tail call the callee finds the same return address. */
static bool needs_return_address(struct code *code, struct function *function, int depth)
{
	if (function->facts.sites.flags & FUNCTION_NEEDS_RETURN_ADDRESS)
		return true;
	if (function->search == code->search || depth == MAX_TAIL_CALLS)
		return false;
	function->search = code->search;
	vec_foreach(callee, &function->facts.callees)
		if (callee->by_jump &&
		    needs_return_address(code, function_at(code, callee->address), depth + 1))
			return true;
	return false;
}

static bool jumps_to(struct code *code, struct function *function, uint64_t address, int depth)
{
	if (function->search == code->search || depth == MAX_TAIL_CALLS)
		return false;
	function->search = code->search;
	vec_foreach(callee, &function->facts.callees)
		if (callee->by_jump &&
		    (callee->address == address ||
		     jumps_to(code, function_at(code, callee->address), address, depth + 1)))
			return true;
	return false;
}

static bool calls(const struct function *function, uint64_t address)
{
	vec_foreach(callee, &function->facts.callees)
		if (callee->address == address)
			return true;
	return false;
}

static bool is_recursive(struct code *code, const struct function *function, uint64_t address)
{
	vec_foreach(callee, &function->facts.callees) {
		/* With many chosen, decoding all their callees would take as long again. */
		const struct function *other =
			code->functions.count < FUNCTIONS_PER_THREAD * 8
				? function_at(code, callee->address)
				: idmap_get_pointer(&code->functions, callee->address);

		if (other && calls(other, address))
			return true;
	}
	return false;
}

const struct function_sites *code_sites(struct code *code, uint64_t offset)
{
	uint64_t address = image_address(code->image, offset);
	struct function *function = function_at(code, address);
	struct function_sites *sites = &function->facts.sites;

	if (function->has_callee_flags || sites->skip)
		return sites;
	function->has_callee_flags = true;
	code->search++;
	if (needs_return_address(code, function, 0))
		sites->flags |= FUNCTION_NEEDS_RETURN_ADDRESS;
	code->search++;
	if (jumps_to(code, function, address, 0))
		sites->flags |= FUNCTION_JUMPS_IN_CIRCLE;
	if (is_recursive(code, function, address))
		sites->flags |= FUNCTION_RECURSIVE;
	return sites;
}

struct step {
	struct function *function;
	size_t next_callee;
};

/* Looks at what is decoded already, which often spares decoding the rest. */
static bool calls_known_unclean(const struct code *code, const struct function *function)
{
	vec_foreach(callee, &function->facts.callees) {
		const struct function *other = idmap_get_pointer(&code->functions, callee->address);

		if (other && !callee->known_clean && other->verdict == VERDICT_UNCLEAN)
			return true;
	}
	return false;
}

/* Depth first, on a stack of our own: a file can hold a chain of calls of any length. */
static void judge(struct code *code, struct function *root)
{
	AUTO_VEC VEC(struct step) path = { 0 };
	AUTO_VEC VEC(struct function *) seen = { 0 };
	struct function *next = root;

	code->search++;
	do {
		struct step *step;

		if (next && next->search != code->search && next->verdict != VERDICT_CLEAN) {
			next->search = code->search;
			vec_push(&seen, next);
			vec_push(&path, (struct step){ next, 0 });
			if (next->verdict == VERDICT_UNCLEAN || calls_known_unclean(code, next)) {
				vec_foreach(caller, &path)
					caller->function->verdict = VERDICT_UNCLEAN;
				return;
			}
		}
		next = NULL;
		assert(path.items);
		step = &path.items[path.count - 1];
		if (step->next_callee == step->function->facts.callees.count) {
			path.count--;
		} else {
			const struct callee *callee =
				&step->function->facts.callees.items[step->next_callee++];

			next = callee->known_clean ? NULL : function_at(code, callee->address);
		}
	} while (path.count);
	vec_foreach(function, &seen)
		(*function)->verdict = VERDICT_CLEAN;
}

bool code_is_clean(struct code *code, uint64_t offset)
{
	struct function *function = function_at(code, image_address(code->image, offset));

	if (function->verdict == VERDICT_OPEN)
		judge(code, function);
	return function->verdict == VERDICT_CLEAN;
}

const struct call_graph *code_call_graph(struct code *code)
{
	if (!code->call_graph)
		code->call_graph = call_graph_new(code->image);
	return code->call_graph;
}

bool code_is_return_site(const struct code *code, uint64_t offset, bool *emulated)
{
	return body_check_return_site(code->body, image_address(code->image, offset), emulated);
}

exit_list code_exits_beyond(const struct code *code, const struct exit_site *exit)
{
	exit_list exits = { 0 };

	body_find_exits_beyond(code->body, image_address(code->image, exit->offset), &exits);
	return exits;
}

uint64_t code_emulated_call(const struct code *code, uint64_t offset)
{
	return image_offset(code->image, body_find_emulated_call(
						 code->body, image_address(code->image, offset)));
}

bool code_delivers_result(struct code *code, uint64_t offset, uint32_t registers)
{
	AUTO_VEC offset_list sites = { 0 };

	if (!call_graph_has_callers(code_call_graph(code), offset))
		return true;
	/* gcc keeps a value in any register across a call that it knows to leave that alone. */
	if (body_decode(code->body, image_address(code->image, offset)) ||
	    !body_may_write(code->body, registers))
		return false;
	call_graph_return_sites(code->call_graph, offset, MAX_CALLERS_ASKED, &sites);
	vec_foreach(site, &sites)
		registers &=
			~body_registers_read_from(code->body, image_address(code->image, *site));
	return !registers;
}

void code_follow_prologue(struct code *code, uint64_t offset, uint64_t until, struct prologue *out)
{
	uint64_t first = image_address(code->image, code_sites(code, offset)->first_entry.offset);

	*out = (struct prologue){ 0 };
	if (!body_decode(code->body, image_address(code->image, offset)))
		body_follow_prologue(code->body, first, until, out);
}

size_t code_implementations(struct code *code, uint64_t offset,
			    uint64_t offsets[CODE_MAX_IMPLEMENTATIONS])
{
	size_t count;

	if (body_decode(code->body, image_address(code->image, offset)))
		return 0;
	count = body_find_implementations(code->body, offsets);
	for (size_t i = 0; i < count; i++)
		offsets[i] = image_offset(code->image, offsets[i]);
	return count;
}
