/*
 * The functions, threads and source lines of the flame graph's page, which all of its metrics
 * share. Each has an id from 1. Of the first and the last, only those that are given an index are
 * written.
 */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/identity.h"
#include "base/json.h"

/* Set the first two, and leave the rest zero. */
struct page_names {
	bool has_lines;
	bool ignores_objects; /* two builds often go by different names */

	VEC(struct page_symbol) symbols;
	VEC(struct page_line) lines;
	struct intern texts, symbol_keys, line_keys, thread_keys;
	id_list listed_symbols, listed_lines;
	struct json_object *threads;
};

uint32_t page_symbol(struct page_names *names, const struct profile *profile,
		     const struct profile_node *frame);
uint32_t page_label(struct page_names *names, const char *text, enum call_kind kind);
uint32_t page_thread(struct page_names *names, const struct trace_reader *reader, uint32_t id);

/* 0 if it has none, or the page has no lines. */
uint32_t page_line(struct page_names *names, const struct profile *profile,
		   const struct profile_node *node);

const char *page_symbol_name(const struct page_names *names, uint32_t symbol);

/* From 0. */
uint32_t page_symbol_index(struct page_names *names, uint32_t id);

/* From 1, and 0 for none. The lines that are given the most weight get their text. */
uint32_t page_line_index(struct page_names *names, uint32_t id, uint64_t weight);

/* Adds "symbols", "threads" and "lines". */
void page_names_add_json(struct page_names *names, struct json_object *json);
void page_names_clear(struct page_names *names);

/* As the page shows it: with control characters escaped. */
void page_add_text(struct json_object *parent, const char *key, const char *text);
