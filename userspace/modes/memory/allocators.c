#include "modes/memory/allocators.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/text.h"
#include "binary/elf/dynamic.h"
#include "binary/elf/file_symbols.h"

/* Functions that the allocator's entry points reach by tail calls, and whose returns are theirs. */
#define MAX_TAIL_CALLED 256

/* The first of these that a file defines tells what it is. */
static const struct {
	const char *symbol;
	enum allocator allocator;
} marks[] = {
	{ "mallocx", ALLOCATOR_JEMALLOC },
	{ "je_mallocx", ALLOCATOR_JEMALLOC },
	{ "_rjem_mallocx", ALLOCATOR_JEMALLOC },
	{ "_rjem_malloc", ALLOCATOR_JEMALLOC },
	{ "tc_malloc", ALLOCATOR_TCMALLOC },
	{ "mi_malloc", ALLOCATOR_UNKNOWN },
	{ "mi_malloc_aligned", ALLOCATOR_UNKNOWN },
	{ "__libc_malloc_impl", ALLOCATOR_MUSL },
	{ "__dls3", ALLOCATOR_MUSL },
	{ "__libc_malloc", ALLOCATOR_GLIBC },
	{ "_rtld_global", ALLOCATOR_NONE }, /* older loaders export a malloc for their own start */
	{ "malloc", ALLOCATOR_UNKNOWN },
};

/* Each may also have one of the prefixes. C++ has many more forms, but they start like these. */
static const struct {
	const char *name;
	enum heap_role role;
} functions[] = {
	{ "malloc", HEAP_MALLOC },
	{ "mallocx", HEAP_MALLOC },
	{ "valloc", HEAP_MALLOC },
	{ "pvalloc", HEAP_MALLOC },
	{ "calloc", HEAP_CALLOC },
	{ "memalign", HEAP_MEMALIGN },
	{ "aligned_alloc", HEAP_MEMALIGN },
	{ "posix_memalign", HEAP_POSIX_MEMALIGN },
	{ "realloc", HEAP_REALLOC },
	{ "rallocx", HEAP_REALLOC },
	{ "free", HEAP_FREE },
	{ "free_sized", HEAP_FREE },
	{ "free_aligned_sized", HEAP_FREE },
	{ "dallocx", HEAP_FREE },
	{ "sdallocx", HEAP_FREE },
}, operators[] = {
	{ "_Znwm", HEAP_MALLOC },
	{ "_Znam", HEAP_MALLOC },
	{ "_ZdlPv", HEAP_FREE },
	{ "_ZdaPv", HEAP_FREE },
};

static const char *const prefixes[] = { "", "je_", "_rjem_", "tc_" };

/* Not the placement forms, nor a program's own. */
static const char *const operator_endings[] = {
	"",  "RKSt9nothrow_t",	 "St11align_val_t", "St11align_val_tRKSt9nothrow_t",
	"m", "mSt11align_val_t",
};

const char *allocator_name(enum allocator allocator)
{
	static const char *const names[] = { [ALLOCATOR_GLIBC] = "glibc",
					     [ALLOCATOR_MUSL] = "musl",
					     [ALLOCATOR_JEMALLOC] = "jemalloc",
					     [ALLOCATOR_TCMALLOC] = "tcmalloc" };

	return allocator < ARRAY_SIZE(names) ? names[allocator] : NULL;
}

static int load_facts(struct binary *binary, void **part, struct error *error)
{
	CLEANUP(dynamic_freep) struct dynamic *dynamic = NULL;
	struct file_symbol found[ARRAY_SIZE(marks)];
	const char *names[ARRAY_SIZE(marks)];
	struct allocator_facts facts = { 0 };
	int result = dynamic_load(binary, &dynamic, error);

	if (result < 0)
		return result;
	facts.is_static = !dynamic->interpreter && !dynamic->soname;
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		names[i] = marks[i].symbol;
	file_symbols_find(binary, names, ARRAY_SIZE(marks), found);
	for (size_t i = ARRAY_SIZE(marks); i-- > 0;)
		if (found[i].address)
			facts.allocator = marks[i].allocator;
	*part = xmemdup(&facts, sizeof(facts));
	return 0;
}

static size_t measure_facts(const void *part UNUSED)
{
	return sizeof(struct allocator_facts);
}

const struct file_part allocator_part = { .load = load_facts,
					  .free = free,
					  .memory = measure_facts };

string_list allocator_patterns(void)
{
	string_list patterns = { 0 };

	/* Only to find the files, since each pattern is tried on every symbol of every file. */
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		vec_push(&patterns, xasprintf("*:%smalloc", prefixes[i]));
	return patterns;
}

/* 0 for a function that needs no probe. */
static enum heap_role role_of(const char *name, enum allocator allocator)
{
	/* With the C libraries, operator new and delete call malloc and free. */
	bool has_operators = allocator == ALLOCATOR_JEMALLOC || allocator == ALLOCATOR_TCMALLOC;
	const char *rest;

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		for (size_t k = 0;
		     (rest = text_after(name, prefixes[i])) && k < ARRAY_SIZE(functions); k++)
			if (streq(rest, functions[k].name))
				return functions[k].role;
	for (size_t i = 0; has_operators && i < ARRAY_SIZE(operators); i++)
		for (size_t k = 0; (rest = text_after(name, operators[i].name)) &&
				   k < ARRAY_SIZE(operator_endings);
		     k++)
			if (streq(rest, operator_endings[k]))
				return operators[i].role;
	return 0;
}

struct finder {
	struct code *code;
	enum allocator allocator;
	struct allocator_probes *probes;
	struct idmap places;   /* that have a probe */
	struct idmap followed; /* functions whose returns have */
};

static void add_probe(struct finder *finder, enum heap_role role, uint64_t offset, bool emulated)
{
	union heap_cookie cookie = { .role = role,
				     .detail = finder->allocator,
				     .is_stepped = !emulated };
	probe_list *list = role == HEAP_FREE || role == HEAP_REALLOC ? &finder->probes->frees
								     : &finder->probes->allocations;

	if (!idmap_get(&finder->places, offset))
		vec_push(list, { .offset = offset, .cookie = cookie.number });
	idmap_set(&finder->places, offset, true);
}

/* glibc's calloc ends in `return memset(block, 0, size)`. */
static bool returns_first_argument(const char *name)
{
	name = name ? name + strspn(name, "_") : "";
	return streq(name, "memset") || streq(name, "memcpy") || streq(name, "memmove") ||
	       streq(name, "libc_memset");
}

static void add_returns(struct finder *finder, uint64_t function);

/* False for a tail call to a place that is not known. */
static bool add_exit(struct finder *finder, const struct exit_site *exit)
{
	if (exit->kind == EXIT_RETURN)
		add_probe(finder, HEAP_RETURN, exit->offset, exit->emulated);
	else if (exit->kind == EXIT_JUMP && returns_first_argument(exit->name))
		add_probe(finder, HEAP_FILLS, exit->offset, exit->emulated);
	else if (exit->target)
		add_returns(finder, exit->target);
	else
		return false;
	return true;
}

static void add_exits_beyond(struct finder *finder, const struct exit_site *jump)
{
	AUTO_VEC exit_list exits = code_exits_beyond(finder->code, jump);

	vec_foreach(exit, &exits)
		if (!add_exit(finder, exit) && exit->kind == EXIT_JUMP &&
		    !role_of(exit->name ?: "", finder->allocator))
			add_probe(finder, HEAP_ESCAPES, exit->offset, exit->emulated);
}

/* A return that still has no probe is counted as missed, at the thread's next call. */
static void add_returns(struct finder *finder, uint64_t function)
{
	const struct function_sites *sites;

	if (idmap_get(&finder->followed, function) || finder->followed.count >= MAX_TAIL_CALLED)
		return;
	idmap_set(&finder->followed, function, true);
	sites = code_sites(finder->code, function);
	if (sites->skip)
		return;
	vec_foreach(exit, &sites->exits)
		if (!add_exit(finder, exit))
			add_exits_beyond(finder, exit);
}

/* NULL, or why it cannot be probed. */
static const char *add_function(struct finder *finder, uint64_t offset, enum heap_role role)
{
	const struct function_sites *sites = code_sites(finder->code, offset);
	const struct entry_site *choices[] = { &sites->entry, &sites->entry_with_args,
					       &sites->first_entry };
	unsigned int needed = role == HEAP_MALLOC || role == HEAP_FREE ? 1
			      : role == HEAP_POSIX_MEMALIGN	       ? 7
								       : 3;

	if (sites->skip)
		return sites->skip;
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		if ((choices[i]->intact & needed) != needed)
			continue;
		add_probe(finder, role, choices[i]->offset, choices[i]->emulated);
		if (role != HEAP_FREE)
			add_returns(finder, offset);
		return NULL;
	}
	return "its arguments are gone before a probe can run";
}

int allocator_find_probes(const struct probed_file *file, struct allocator_probes *probes,
			  struct error *error)
{
	const struct allocator_facts *facts =
		file->functions.count ? mapped_file_part(file->file, &allocator_part, NULL) : NULL;
	struct finder finder = { .code = file->code,
				 .allocator = facts ? facts->allocator : ALLOCATOR_NONE,
				 .probes = probes };
	size_t count;
	const struct symbol *all = symbols_all(code_symbols(file->code), &count);
	int result = 0;

	for (size_t i = 0; allocator_name(finder.allocator) && i < count && !result; i++) {
		enum heap_role role = all[i].name && !(all[i].flags & (SYMBOL_PLT | SYMBOL_IFUNC))
					      ? role_of(all[i].name, finder.allocator)
					      : 0;
		const char *obstacle = role ? add_function(&finder, all[i].offset, role) : NULL;

		if (obstacle)
			result = error_set(error, ENOEXEC,
					   "the heap of %s is not recorded, since its %s cannot be "
					   "probed: %s",
					   file->path, all[i].name, obstacle);
	}
	idmap_clear(&finder.places);
	idmap_clear(&finder.followed);
	return result;
}
