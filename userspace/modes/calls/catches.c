#include "modes/calls/catches.h"

#include "base/alloc.h"
#include "base/text.h"
#include "bpf/abi/events_calls.h"
#include "probes/file_parts.h"
#include "probes/library_search.h"

#define CATCH_FUNCTION "__cxa_begin_catch"

static const struct symbol *find_definition(const struct symbols *symbols)
{
	size_t count;
	const struct symbol *all = symbols_all(symbols, &count);

	for (size_t i = 0; i < count; i++)
		if (all[i].name && !(all[i].flags & SYMBOL_PLT) &&
		    streq(all[i].name, CATCH_FUNCTION))
			return &all[i];
	return NULL;
}

/* The part is the offset of the site, or 0. */
static int load_site(struct binary *binary, void **part, struct error *error)
{
	CLEANUP(symbols_freep) struct symbols *symbols = NULL;
	CLEANUP(code_freep) struct code *code = NULL;
	const struct symbol *symbol;
	uint64_t offset = 0;
	int r = symbols_load(binary, &symbols, error);

	if (r < 0)
		return r;
	symbol = find_definition(symbols);
	if (symbol && code_load(binary, &code, NULL) == 0 &&
	    !code_sites(code, symbol->offset)->skip)
		offset = code_sites(code, symbol->offset)->entry.offset;
	*part = xmemdup(&offset, sizeof(offset));
	return 0;
}

static size_t site_memory(const void *part UNUSED)
{
	return sizeof(uint64_t);
}

static const struct file_part catch_site = { .load = load_site,
					     .free = free,
					     .memory = site_memory };

/* The runtime is a library of its own, or is linked into the executable. */
uint64_t catch_site_find(struct mapped_file *file, bool is_executable)
{
	const char *name = path_base(mapped_file_path(file));
	const uint64_t *site;

	if (!text_after(name, "libstdc++") && !text_after(name, "libc++") &&
	    !(is_executable && file_hazards(file)->found & HAZARD_UNWINDS))
		return 0;
	site = mapped_file_part(file, &catch_site, NULL);
	return site ? *site : 0;
}

void catch_probe_update(struct catch_probe *probe, struct probe_tracker *tracker,
			struct prober *prober, const struct process *process)
{
	CLEANUP(file_list_clear) file_list files = probe_tracker_files(tracker, process);

	vec_foreach(file, &files) {
		union call_site site = { .exit = CALL_EXIT_CATCH };
		struct probe where = { probe_tracker_note(tracker, *file), site.cookie };
		struct probe_request request = { .program = "calls_site",
						 .pid = process->pid,
						 .file_fd = mapped_file_fd(*file),
						 .path = mapped_file_path(*file),
						 .probes = &where,
						 .count = 1 };

		if (!where.offset)
			continue;
		if (probe->file_id != mapped_file_id(*file)) {
			catch_probe_close(probe);
			probe->file_id = mapped_file_id(*file);
			probe_set_attach(prober, &request, &probe->set, NULL);
		}
		return;
	}
}

void catch_probe_close(struct catch_probe *probe)
{
	probe_set_close(probe->set);
	*probe = (struct catch_probe){ 0 };
}
