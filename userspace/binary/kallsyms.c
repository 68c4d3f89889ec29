#include "binary/kallsyms.h"

#include "base/alloc.h"
#include "base/intern.h"
#include "base/text.h"
#include "binary/sort.h"

/* The kernel and its modules live in the top 2 GiB, so the low half of an address is enough. */
#define KERNEL_HIGH_HALF UINT64_C(0xffffffff00000000)
#define MAX_NAME 512
#define MAX_SYMBOLS (8 << 20)
/* kallsyms has no sizes: an address further than this from a symbol is not credited to it. */
#define MAX_FUNCTION_SIZE (128 << 10)
#define PAGE_BYTES 4096
/* Neighbours share their prefixes, so a name is kept as its difference from the one before. */
#define NAMES_PER_RUN 16
#define NO_NAME UINT32_MAX

struct entry {
	uint32_t address;
	uint32_t name; /* its number in the order of the file; NO_NAME marks where code ends */
};

struct module_run {
	uint32_t first_name;
	uint32_t module; /* 0 for the kernel proper */
};

struct kallsyms {
	VEC(struct entry) entries;
	VEC(char) text;	    /* for each name: the length shared, the rest and a NUL */
	VEC(uint32_t) runs; /* where every NAMES_PER_RUN-th name, which shares nothing, is */
	VEC(struct module_run) module_runs;
	VEC(uint32_t) module_starts;
	struct intern modules;
	uint32_t name_count;
	char name[MAX_NAME + 1]; /* the last that was added or found */
};

static uint32_t add_name(struct kallsyms *k, const char *name)
{
	size_t shared = 0, rest;

	if (k->name_count % NAMES_PER_RUN == 0)
		vec_push(&k->runs, k->text.count);
	else
		while (shared < UINT8_MAX && name[shared] && name[shared] == k->name[shared])
			shared++;
	rest = strlen(name + shared) + 1;
	vec_reserve(&k->text, k->text.count + 1 + rest);
	k->text.items[k->text.count++] = shared;
	memcpy(k->text.items + k->text.count, name + shared, rest);
	memcpy(k->name + shared, name + shared, rest);
	k->text.count += rest;
	return k->name_count++;
}

static const char *expand_name(struct kallsyms *k, uint32_t number)
{
	const char *text = k->text.items + k->runs.items[number / NAMES_PER_RUN];

	for (uint32_t i = 0; i <= number % NAMES_PER_RUN; i++) {
		size_t size = strlen(text + 1) + 1;

		memcpy(k->name + (uint8_t)text[0], text + 1, size);
		text += 1 + size;
	}
	return k->name;
}

static void note_module(struct kallsyms *k, const char *name, uint32_t address)
{
	uint32_t module = name ? intern_string(&k->modules, name) : 0;
	uint32_t *start;

	if (!k->module_runs.count ||
	    k->module_runs.items[k->module_runs.count - 1].module != module)
		vec_push(&k->module_runs, (struct module_run){ k->name_count, module });
	vec_extend(&k->module_starts, module + 1);
	start = &k->module_starts.items[module];
	*start = *start ? MIN(*start, address) : address;
}

static uint32_t module_of(const struct kallsyms *k, const struct entry *entry)
{
	const struct module_run *runs = k->module_runs.items;

	return runs[count_up_to_offset(runs, k->module_runs.count, sizeof(*runs), entry->name) - 1]
		.module;
}

/* "ADDRESS TYPE NAME", and then "\t[MODULE]" outside the kernel proper. */
static void parse_line(struct kallsyms *k, char *line)
{
	char *rest, *name, *module;
	uint64_t address = strtoull(line, &rest, 16);

	if (address < KERNEL_HIGH_HALF || rest[0] != ' ' || !rest[1] || rest[2] != ' ' ||
	    !strchr("tTwW", rest[1]))
		return;
	name = rest + 3;
	rest = name + strcspn(name, "\t\n");
	module = rest[0] == '\t' && rest[1] == '[' ? rest + 2 : NULL;
	*rest = '\0';
	if (module)
		module[strcspn(module, "]\n")] = '\0';
	/* __pfx_ symbols name the padding before each function. */
	if (rest - name > MAX_NAME || text_after(name, "__pfx_"))
		return;
	if (streq(name, "_etext") || streq(name, "_einittext")) {
		vec_push(&k->entries, (struct entry){ address, NO_NAME });
		return;
	}
	note_module(k, module, address);
	vec_push(&k->entries, (struct entry){ address, add_name(k, name) });
}

int kallsyms_load(const char *path, struct kallsyms **out, struct error *error)
{
	CLEANUP(kallsyms_freep) struct kallsyms *k = xcalloc(1, sizeof(*k));
	CLEANUP(fclosep) FILE *file = fopen(path, "re");
	char line[2 * MAX_NAME];

	if (!file)
		return error_set(error, errno, "cannot open %s: %m", path);
	while (k->entries.count < MAX_SYMBOLS && fgets_unlocked(line, sizeof(line), file))
		parse_line(k, line);
	if (ferror(file))
		return error_set(error, errno, "cannot read %s: %m", path);
	if (!k->name_count)
		return error_set(error, EACCES,
				 "%s hides their addresses; run "
				 "with CAP_SYSLOG and kernel.kptr_restrict below 2",
				 path);
	sort_by_offset(k->entries.items, k->entries.count, sizeof(struct entry));
	*out = TAKE(k);
	return 0;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	if (!kallsyms)
		return;
	vec_free(&kallsyms->entries);
	vec_free(&kallsyms->text);
	vec_free(&kallsyms->runs);
	vec_free(&kallsyms->module_runs);
	vec_free(&kallsyms->module_starts);
	intern_clear(&kallsyms->modules);
	free(kallsyms);
}

/*
 * Code that was loaded after the list was read lies past the last symbol of some module, so that
 * one reaches only to the end of its page. BPF programs share their pages, and come and go.
 */
static uint64_t reach_of(const struct kallsyms *k, const struct entry *entry, uint32_t module)
{
	const struct entry *next = entry + 1;

	if (module && streq(intern_data(&k->modules, module), "bpf"))
		return 0;
	if (next < k->entries.items + k->entries.count &&
	    (next->name == NO_NAME || module_of(k, next) == module))
		return MAX_FUNCTION_SIZE;
	return PAGE_BYTES - entry->address % PAGE_BYTES;
}

bool kallsyms_find(struct kallsyms *kallsyms, uint64_t address, struct kernel_symbol *symbol)
{
	const struct entry *entry = kallsyms->entries.items;
	size_t count = count_up_to_offset(entry, kallsyms->entries.count, sizeof(*entry),
					  (uint32_t)address);
	uint32_t module;

	if (address < KERNEL_HIGH_HALF || !count || entry[count - 1].name == NO_NAME)
		return false;
	entry += count - 1;
	module = module_of(kallsyms, entry);
	if ((uint32_t)address - entry->address >= reach_of(kallsyms, entry, module))
		return false;
	/* The kernel lists the best of several names first. */
	while (entry > kallsyms->entries.items && entry[-1].address == entry->address &&
	       entry[-1].name != NO_NAME)
		entry--;
	*symbol = (struct kernel_symbol){
		.name = expand_name(kallsyms, entry->name),
		.module = module ? intern_data(&kallsyms->modules, module) : NULL,
		.offset = (uint32_t)address - kallsyms->module_starts.items[module],
	};
	return true;
}
