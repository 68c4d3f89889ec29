#include "analysis/profile.h"

#include "base/alloc.h"
#include "base/text.h"

#define CONTEXT_BIT (1u << 31)	/* sets the id of a wait or of values apart from thread ids */
#define IN_PLACE_BIT (1u << 31) /* sets the id of a trace's stack apart from those of nodes */
#define PARTIAL_LABEL "[partial]"

const struct profile_type *profile_metric(const struct profile_type *type, const char *name)
{
	for (size_t i = 0; name && type->metrics && type->metrics[i]; i++)
		if (strcasecmp(type->metrics[i]->metric, name) == 0)
			return type->metrics[i];
	return NULL;
}

static int build(struct source *source, const struct profile_type *type, bool is_fixed,
		 struct profile **out, struct error *error)
{
	CLEANUP(profile_freep) struct profile *profile = xcalloc(1, sizeof(*profile));
	int r;

	profile->source = source;
	profile->reader = source->reader;
	profile->type = type;
	profile->is_fixed = is_fixed;
	vec_push(&profile->symbols, { .name = "[no stack]" });
	source_begin(source, MODE_BIT(type->mode));
	r = type->build(profile, source, error);
	if (r < 0)
		return r;
	*out = TAKE(profile);
	return 0;
}

int profile_build(struct source *source, const struct profile_type *type, struct profile **out,
		  struct error *error)
{
	const struct profile_type *chosen = profile_metric(type, source->selection->metric);

	return build(source, chosen ?: type, chosen, out, error);
}

int profile_build_metric(struct source *source, const struct profile_type *type,
			 struct profile **out, struct error *error)
{
	return build(source, type, true, out, error);
}

int profile_build_or_warn(struct source *source, const struct profile_type *type,
			  struct profile **out, struct error *error)
{
	int r = profile_build(source, type, out, error);

	if (r == 0 && !(*out)->entries.count)
		notify(source->notifier, "no %s: %s", (*out)->type->count_name,
		       profile_why_empty(source, (*out)->type));
	return r;
}

const char *profile_why_empty(const struct source *source, const struct profile_type *type)
{
	const struct trace_summary *summary = trace_reader_summary(source->reader);
	const struct trace_counts *counts = &summary->mode_counts[type->mode];

	if (*source->why_outside.text)
		return source->why_outside.text;
	if (source->narrowed && (counts->recorded || counts->filtered))
		return "none match the filters; 'tracectl info' shows what the trace has";
	if (!summary->sound)
		return "the part of the trace that can be read has none";
	if (!summary->complete)
		return "the capture has written none so far; 'tracectl flush' writes what it holds";
	if (counts->lost || (counts->overwritten && !type->is_summed_up))
		return "all were lost or overwritten";
	if (counts->filtered)
		return "all were shorter than --threshold";
	if (MODE_BIT(type->mode) & PROBE_MODES && source->gaps.count)
		return "none were seen, but there were gaps in which the functions had no probes";
	return type->why_none;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	vec_free(&profile->entries);
	vec_free(&profile->symbols);
	intern_clear(&profile->nodes);
	intern_clear(&profile->symbol_keys);
	intern_clear(&profile->contexts);
	intern_clear(&profile->named_values);
	intern_clear(&profile->stable_names);
	vec_free(&profile->node_of_stack);
	vec_free(&profile->symbol_of_function);
	idmap_clear(&profile->entry_index);
	free(profile);
}

static uint32_t add_symbol(struct profile *profile, const char *name, const char *path,
			   uint32_t function)
{
	AUTO_FREE char *key = xasprintf("%s%c%s", name, '\0', path);
	uint32_t id = intern_add(&profile->symbol_keys, key, strlen(name) + 1 + strlen(path));

	if (id == profile->symbols.count)
		vec_push(&profile->symbols, { intern_data(&profile->symbol_keys, id), function });
	return id;
}

static uint32_t function_symbol(struct profile *profile, uint32_t function)
{
	const struct trace_reader *reader = profile->reader;
	id_list *known = &profile->symbol_of_function;

	vec_extend(known, (size_t)function + 1);
	if (!known->items[function])
		known->items[function] =
			add_symbol(profile, trace_function_name(reader, function),
				   trace_function_object(reader, function)->path, function);
	return known->items[function];
}

static uint32_t add_node(struct profile *profile, uint32_t parent, uint32_t symbol, uint32_t frame)
{
	struct profile_node node = { parent, symbol, frame };

	return intern_add(&profile->nodes, &node, sizeof(node));
}

uint32_t profile_call(struct profile *profile, uint32_t parent, uint32_t function)
{
	return add_node(profile, parent, function_symbol(profile, function), 0);
}

uint32_t profile_label(struct profile *profile, uint32_t parent, const char *text)
{
	return add_node(profile, parent, add_symbol(profile, text, "", 0), 0);
}

uint32_t profile_stack(struct profile *profile, uint32_t stack)
{
	const id_list *frames;
	uint32_t node = 0;

	vec_extend(&profile->node_of_stack, (size_t)stack + 1);
	if (profile->node_of_stack.items[stack])
		return profile->node_of_stack.items[stack];
	if (trace_stack(profile->reader, stack)->partial)
		node = profile_label(profile, 0, PARTIAL_LABEL);
	frames = source_stack(profile->source, stack);
	vec_foreach(frame, frames) {
		uint32_t function = trace_frame(profile->reader, *frame)->function;

		node = add_node(profile, node, function_symbol(profile, function), *frame);
	}
	profile->node_of_stack.items[stack] = node;
	return node;
}

uint32_t profile_leaf_stack(struct profile *profile, uint32_t stack)
{
	const id_list *frames;

	if (!profile->source->leaves_stacks_in_place)
		return profile_stack(profile, stack);
	if (trace_stack(profile->reader, stack)->partial && !profile->partial_symbol)
		profile->partial_symbol = add_symbol(profile, PARTIAL_LABEL, "", 0);
	frames = source_stack(profile->source, stack);
	vec_foreach(frame, frames)
		function_symbol(profile, trace_frame(profile->reader, *frame)->function);
	return IN_PLACE_BIT | stack;
}

uint32_t profile_keep_values(struct profile *profile, struct trace_numbers values)
{
	if (!values.count || !profile->source->keeps_values)
		return 0;
	grouping_survey(&profile->source->groups, values);
	return intern_add(&profile->named_values, values.items,
			  values.count * sizeof(*values.items));
}

struct trace_numbers profile_values(const struct profile *profile, uint32_t id)
{
	const struct intern_item *item = id ? &profile->named_values.items.items[id - 1] : NULL;

	return item ? (struct trace_numbers){ item->data, item->size / sizeof(uint64_t) }
		    : (struct trace_numbers){ 0 };
}

void profile_add(struct profile *profile, const struct profile_entry *entry)
{
	const uint32_t parts[] = { entry->thread, entry->state, entry->waker, entry->named_values,
				   entry->slice };
	uint32_t context =
		entry->state || entry->waker || entry->named_values || entry->slice
			? CONTEXT_BIT | intern_add(&profile->contexts, parts, sizeof(parts))
			: entry->thread;
	uint64_t key = idmap_pair(context, entry->node);
	size_t position = idmap_get(&profile->entry_index, key);

	if (position) {
		profile->entries.items[position - 1].count += entry->count;
		profile->entries.items[position - 1].value += entry->value;
	} else {
		vec_push(&profile->entries, *entry);
		idmap_set(&profile->entry_index, key, profile->entries.count);
	}
}

void profile_add_during(struct profile *profile, struct profile_entry entry, uint64_t start_ns,
			uint64_t end_ns)
{
	const struct time_slices *slices = &profile->source->slices;
	uint64_t period_ns = profile->period_ns ?: 1, whole = entry.value, given = 0;
	uint32_t last;

	source_clip(profile->source, &start_ns, &end_ns);
	last = time_slice_of(slices, end_ns - (end_ns > start_ns));
	for (entry.slice = time_slice_of(slices, start_ns); entry.slice < last; entry.slice++) {
		struct profile_entry part = entry;
		uint64_t due = (unsigned __int128)(whole / period_ns) *
			       (time_slice_start(slices, entry.slice + 1) - start_ns) /
			       (end_ns - start_ns);

		part.count = 0;
		part.value = due * period_ns - given;
		given += part.value;
		if (part.value)
			profile_add(profile, &part);
	}
	entry.value = whole - given;
	profile_add(profile, &entry);
}

static size_t length_without_clone_suffix(const char *name)
{
	static const char *const suffixes[] = { " [clone ",   ".constprop.", ".isra.",	".part.",
						".lto_priv.", ".llvm.",	     ".__uniq." };
	size_t length = strlen(name) - (text_ends_with(name, ".cold") ? strlen(".cold") : 0);

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		const char *found = strstr(name, suffixes[i]);

		/* A number must follow, since Go has dots in its own names. */
		if (found && strspn(found + strlen(suffixes[i]), ".0123456789"))
			length = MIN(length, (size_t)(found - name));
	}
	return length;
}

void profile_drop_clone_suffixes(struct profile *profile)
{
	struct intern *names = &profile->stable_names;

	vec_foreach(symbol, &profile->symbols)
		symbol->name =
			intern_data(names, intern_add(names, symbol->name,
						      length_without_clone_suffix(symbol->name)));
}

const struct profile_node *profile_node(const struct profile *profile, uint32_t id)
{
	static const struct profile_node empty;

	return id ? intern_data(&profile->nodes, id) : &empty;
}

size_t profile_node_count(const struct profile *profile)
{
	return (size_t)intern_count(&profile->nodes) + 1;
}

const struct trace_object *profile_object(const struct profile *profile, uint32_t symbol)
{
	uint32_t function = profile->symbols.items[symbol].function;

	return trace_function_object(profile->reader, function);
}

struct weight profile_weight(const struct profile *profile, const struct profile_entry *entry)
{
	uint64_t period = profile->period_ns ?: 1;
	uint64_t weight = (entry->value + period / 2) / period;

	return entry->state == TRACE_RUNNING ? (struct weight){ .running = weight }
					     : (struct weight){ .blocked = weight };
}

struct weight profile_total(const struct profile *profile)
{
	struct weight total = { 0 };

	vec_foreach(entry, &profile->entries)
		weight_add(&total, profile_weight(profile, entry));
	return total;
}

uint32_t profile_trace_stack(const struct profile_entry *entry)
{
	return entry->node & IN_PLACE_BIT ? entry->node & ~IN_PLACE_BIT : 0;
}

static void list_frames_in_place(const struct profile *profile, uint32_t stack, frame_list *frames)
{
	const id_list *ids = source_stack(profile->source, stack);

	if (trace_stack(profile->reader, stack)->partial)
		vec_push(frames, { .symbol = profile->partial_symbol });
	vec_foreach(id, ids) {
		uint32_t function = trace_frame(profile->reader, *id)->function;

		vec_push(frames,
			 { .symbol = profile->symbol_of_function.items[function], .frame = *id });
	}
}

static void list_nodes(const struct profile *profile, uint32_t leaf, frame_list *frames)
{
	size_t depth = 0;

	for (uint32_t id = leaf; id; id = profile_node(profile, id)->parent)
		depth++;
	vec_extend(frames, depth);
	for (uint32_t id = leaf; depth; id = profile_node(profile, id)->parent)
		frames->items[--depth] = *profile_node(profile, id);
}

size_t profile_frames(const struct profile *profile, const struct profile_entry *entry,
		      frame_list *frames)
{
	frames->count = 0;
	if (entry->node & IN_PLACE_BIT)
		list_frames_in_place(profile, profile_trace_stack(entry), frames);
	else
		list_nodes(profile, entry->node, frames);
	vec_extend(frames, 1);
	for (size_t i = frames->count; entry->state != TRACE_RUNNING && i--;) {
		uint32_t symbol = frames->items[i].symbol;

		if (profile->symbols.items[symbol].function &&
		    profile_object(profile, symbol)->kind != TRACE_OBJECT_KERNEL)
			return i;
	}
	return frames->count - 1;
}
