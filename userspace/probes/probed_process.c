#include "probes/probed_process.h"

#include "base/alloc.h"
#include "base/procfs.h"
#include "base/text.h"
#include "probes/file_parts.h"

struct probed_process *probed_process_copy(const struct probed_process *target)
{
	struct probed_process *copy = xcalloc(1, sizeof(*copy));

	copy->process = process_ref(target->process);
	copy->space = target->space ? address_space_ref(target->space) : NULL;
	copy->execs_to_go = target->execs_to_go;
	copy->is_command = target->is_command;
	file_list_add_all(&copy->expected, &target->expected);
	file_list_add_all(&copy->named, &target->named);
	return copy;
}

void probed_process_free(struct probed_process *target)
{
	if (!target)
		return;
	file_list_clear(&target->expected);
	file_list_clear(&target->named);
	idmap_clear(&target->uses);
	address_space_unref(target->space);
	process_unref(target->process);
	free(target);
}

struct mapped_file *probed_process_executable(const struct probed_process *target)
{
	if (target->expected.count)
		return target->expected.items[0];
	return target->space && !target->execs_to_go ? target->space->executable : NULL;
}

file_list probed_process_files(const struct probed_process *target)
{
	const struct address_space *space = target->execs_to_go ? NULL : target->space;
	file_list files = { 0 };

	file_list_add(&files, probed_process_executable(target));
	file_list_add_all(&files, &target->expected);
	for (size_t i = 0; space && i < space->count; i++)
		if (space->mappings[i].kind == MAPPING_FILE &&
		    !mapped_file_is_vdso(space->mappings[i].file))
			file_list_add(&files, space->mappings[i].file);
	return files;
}

file_list probed_process_files_to_probe(const struct probed_process *target)
{
	file_list files = probed_process_files(target);

	file_list_add_all(&files, &target->named);
	return files;
}

static bool has_object(const file_list *files, const struct pattern *pattern)
{
	vec_foreach(file, files)
		if (pattern_matches_object(pattern, mapped_file_path(*file)))
			return true;
	return false;
}

bool probed_process_lacks_named(const struct probed_process *target,
				const struct selection *selection)
{
	CLEANUP(file_list_clear) file_list files = probed_process_files(target);
	size_t count;
	const struct selection_pattern *wanted = selection_patterns(selection, &count);

	for (size_t i = 0; i < count; i++)
		if (wanted[i].pattern.object && !has_object(&files, &wanted[i].pattern))
			return true;
	return false;
}

void probed_process_find_named(struct probed_process *target, const struct selection *selection,
			       struct file_opener opener, pid_t pid)
{
	CLEANUP(library_search_freep) struct library_search *search = NULL;
	CLEANUP(file_list_clear) file_list files = probed_process_files(target);
	size_t count;
	const struct selection_pattern *wanted = selection_patterns(selection, &count);

	for (size_t i = 0; i < count; i++) {
		if (!wanted[i].pattern.object || has_object(&files, &wanted[i].pattern))
			continue;
		search = search ?: library_search_new(opener, pid);
		library_search_add_named(search, probed_process_executable(target),
					 &wanted[i].pattern, &target->named);
	}
}

struct look {
	struct no_match *findings;
	const char *path;
	bool is_executable;
	const struct symbols *symbols;
};

static void look_at(void *context, struct lines *lines)
{
	struct look *look = context;

	no_match_examine(look->findings, look->path, look->is_executable, look->symbols, lines);
}

void probed_process_look_around(const struct probed_process *target, struct no_match *findings,
				struct idmap *seen)
{
	CLEANUP(file_list_clear) file_list files = probed_process_files_to_probe(target);
	const struct pattern *pattern = &findings->pattern->pattern;

	vec_foreach(file, &files) {
		struct look look = { findings, mapped_file_path(*file),
				     *file == probed_process_executable(target), NULL };

		if (seen && idmap_get(seen, mapped_file_id(*file)))
			continue;
		if (seen)
			idmap_set(seen, mapped_file_id(*file), true);
		if (pattern->is_usdt) {
			no_match_examine_usdt(findings, look.path, look.is_executable,
					      file_usdt_notes(*file, NULL));
			continue;
		}
		look.symbols = mapped_file_symbols(*file);
		if (pattern->object ? pattern_matches_object(pattern, look.path)
				    : look.is_executable)
			mapped_file_use_lines(*file, look_at, &look);
		else
			look_at(&look, NULL);
	}
}

bool probed_process_generates_code(const struct probed_process *target)
{
	const struct address_space *space = target->execs_to_go ? NULL : target->space;

	for (size_t i = 0; space && i < space->count; i++)
		if (space->mappings[i].kind == MAPPING_ANONYMOUS &&
		    (int64_t)space->mappings[i].start >= 0)
			return true;
	return false;
}

struct hazards probed_process_hazards(const struct probed_process *target)
{
	static const struct hazards generated = { HAZARD_UNKNOWN, "generated code" };
	CLEANUP(file_list_clear) file_list files = probed_process_files(target);
	struct hazards hazards = { 0 };

	vec_foreach(file, &files)
		hazards_merge(&hazards, file_hazards(*file), path_base(mapped_file_path(*file)));
	if (probed_process_generates_code(target))
		hazards_merge(&hazards, &generated, "it runs");
	return hazards;
}

static void note_vdso_pages(void *pages, const struct map_report *map)
{
	if (streq(map->path, "[vdso]"))
		*(uint64_t *)pages = (map->end - map->start) / getpagesize();
}

/* Every 64-bit process has the same vDSO as we do. */
static uint64_t own_vdso_pages(void)
{
	uint64_t pages = 0;

	proc_visit_maps(getpid(), note_vdso_pages, &pages);
	return pages;
}

static bool is_expected(const struct probed_process *target, const struct mapping *mapping)
{
	return mapping->kind == MAPPING_FILE && target->expected.count &&
	       (mapped_file_is_vdso(mapping->file) ||
		file_list_has(&target->expected, mapping->file));
}

uint64_t probed_process_code_pages(const struct probed_process *target, uint64_t *vdso_pages)
{
	const struct address_space *space = target->execs_to_go ? NULL : target->space;
	uint64_t pages = 0;

	if (target->expected.count) {
		*vdso_pages = *vdso_pages ?: own_vdso_pages();
		pages = *vdso_pages;
	}
	vec_foreach(file, &target->expected)
		pages += file_dynamic(*file)->code_pages;
	for (size_t i = 0; space && i < space->count; i++) {
		const struct mapping *mapping = &space->mappings[i];

		/* [vsyscall] lies in the kernel's half, and is no mapping of the process. */
		if (mapping->kind != MAPPING_PROBES && (int64_t)mapping->start >= 0 &&
		    !is_expected(target, mapping))
			pages += (mapping->end - mapping->start) / getpagesize();
	}
	return pages;
}
