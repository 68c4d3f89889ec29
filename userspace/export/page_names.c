#include "export/page_names.h"

#include "analysis/source_line.h"
#include "base/alloc.h"
#include "base/text.h"

#define LINES_WITH_TEXT 500

struct page_symbol {
	const char *name, *object;
	enum call_kind kind;
	uint32_t index; /* plus 1 */
};

struct page_line {
	const char *file;
	uint32_t symbol, number, index;
	uint64_t weight;
};

void page_add_text(struct json_object *parent, const char *key, const char *text)
{
	AUTO_FREE char *escaped = text_escape(text);

	json_add_text(parent, key, escaped);
}

static uint32_t add_symbol(struct page_names *names, const char *name, const char *object,
			   enum call_kind kind)
{
	const uint32_t key[] = { intern_string(&names->texts, name),
				 names->ignores_objects ? 0 : intern_string(&names->texts, object),
				 kind >= CALL_LABEL ? kind : 0 };
	uint32_t id = intern_add(&names->symbol_keys, key, sizeof(key));

	if (id > names->symbols.count)
		vec_push(&names->symbols, { intern_keep(&names->texts, name),
					    intern_keep(&names->texts, object), kind, 0 });
	return id;
}

uint32_t page_symbol(struct page_names *names, const struct profile *profile,
		     const struct profile_node *frame)
{
	return add_symbol(names, profile->symbols.items[frame->symbol].name,
			  path_base(profile_object(profile, frame->symbol)->path),
			  call_kind_of(profile, frame));
}

uint32_t page_label(struct page_names *names, const char *text, enum call_kind kind)
{
	return add_symbol(names, text, "", kind);
}

static char *group_of(const struct trace_process *process)
{
	if (*process->pod)
		return xasprintf("%s/%s/%s", process->namespace, process->pod,
				 process->container_name);
	if (*process->container_name || !*process->container_id)
		return xstrdup(*process->container_name ? process->container_name : process->unit);
	return xstrndup(process->container_id, TRACE_SHORT_ID);
}

uint32_t page_thread(struct page_names *names, const struct trace_reader *reader, uint32_t id)
{
	const struct trace_thread *thread = trace_thread(reader, id);
	const struct trace_process *process = trace_process(reader, thread->process);
	const uint64_t key[] = { thread_key(reader, id), (uintptr_t)thread->name,
				 (uintptr_t)process->name };
	uint32_t known = intern_count(&names->thread_keys),
		 index = intern_add(&names->thread_keys, key, sizeof(key));
	AUTO_FREE char *group = NULL, *title = NULL;
	struct json_object *item;

	if (index <= known)
		return index;
	names->threads = names->threads ?: json_object_new_array();
	item = json_add_object(names->threads, NULL);
	group = group_of(process);
	title = xasprintf("%s (%u)", process->name, process->pid);
	page_add_text(item, "name", thread->name);
	json_add_number(item, "tid", thread->tid);
	page_add_text(item, "process", title);
	page_add_text(item, "group", group);
	return index;
}

uint32_t page_line(struct page_names *names, const struct profile *profile,
		   const struct profile_node *node)
{
	const struct trace_frame *frame = trace_frame(profile->reader, node->frame);
	uint32_t key[3] = { frame->line }, id;

	if (!names->has_lines || !frame->line)
		return 0;
	key[1] = intern_string(&names->texts, frame->file);
	key[2] = page_symbol(names, profile, node);
	id = intern_add(&names->line_keys, key, sizeof(key));
	if (id > names->lines.count)
		vec_push(&names->lines,
			 { intern_data(&names->texts, key[1]), key[2], frame->line, 0, 0 });
	return id;
}

const char *page_symbol_name(const struct page_names *names, uint32_t symbol)
{
	return names->symbols.items[symbol - 1].name;
}

uint32_t page_symbol_index(struct page_names *names, uint32_t id)
{
	struct page_symbol *symbol = &names->symbols.items[id - 1];

	if (!symbol->index) {
		vec_push(&names->listed_symbols, id);
		symbol->index = names->listed_symbols.count;
	}
	return symbol->index - 1;
}

uint32_t page_line_index(struct page_names *names, uint32_t id, uint64_t weight)
{
	struct page_line *line = id ? &names->lines.items[id - 1] : NULL;

	if (!line)
		return 0;
	if (!line->index) {
		vec_push(&names->listed_lines, id);
		line->index = names->listed_lines.count;
	}
	line->weight += weight;
	return line->index;
}

static int compare_weights(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* What a line must weigh to be among those that get their text. */
static uint64_t least_hot_weight(const struct page_names *names)
{
	AUTO_VEC VEC(uint64_t) weights = { 0 };

	vec_foreach(line, &names->lines)
		vec_push(&weights, line->weight);
	vec_sort(&weights, compare_weights);
	return weights.count > LINES_WITH_TEXT ? weights.items[LINES_WITH_TEXT] + 1 : 0;
}

static void add_lines(struct page_names *names, struct json_object *list)
{
	uint64_t least = least_hot_weight(names);

	vec_foreach(id, &names->listed_lines) {
		const struct page_line *line = &names->lines.items[*id - 1];
		AUTO_FREE char *text =
			line->weight >= least ? source_line_read(line->file, line->number) : NULL;
		AUTO_FREE char *place = xasprintf("%s:%u", path_base(line->file), line->number);
		struct json_object *item = json_add_object(list, NULL);

		json_add_number(item, "symbol", page_symbol_index(names, line->symbol));
		page_add_text(item, "place", place);
		page_add_text(item, "text", text ?: "");
	}
}

void page_names_add_json(struct page_names *names, struct json_object *json)
{
	struct json_object *list = json_add_array(json, "symbols");

	json_add_bool(json, "has_lines", names->has_lines);
	add_lines(names, json_add_array(json, "lines"));
	json_add(json, "threads", TAKE(names->threads) ?: json_object_new_array());
	vec_foreach(id, &names->listed_symbols) {
		const struct page_symbol *symbol = &names->symbols.items[*id - 1];
		struct json_object *item = json_add_object(list, NULL);

		page_add_text(item, "name", symbol->name);
		page_add_text(item, "object", symbol->object);
		json_add_number(item, "kind", symbol->kind);
	}
}

void page_names_clear(struct page_names *names)
{
	vec_free(&names->symbols);
	vec_free(&names->lines);
	intern_clear(&names->texts);
	intern_clear(&names->symbol_keys);
	intern_clear(&names->line_keys);
	intern_clear(&names->thread_keys);
	vec_free(&names->listed_symbols);
	vec_free(&names->listed_lines);
	json_object_put(names->threads);
}
