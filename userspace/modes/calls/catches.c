#include "modes/calls/catches.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "bpf/abi/events_calls.h"
#include "probes/file_parts.h"
#include "probes/library_search.h"

#define CATCH_FUNCTION "__cxa_begin_catch"
/* Each that is attached or closed costs the kernel a look at all the others. */
#define MAX_ATTACHED 64

struct catch_probe {
	struct process *process;
	struct probe_set *set;
	uint32_t file_id;
	uint64_t due_ns; /* 0 once it has been looked at */
};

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

static void close_probe(struct catch_probes *probes, struct catch_probe *probe)
{
	probes->attached -= probe->set != NULL;
	probe_set_close(TAKE(probe->set));
	probe->file_id = 0;
}

static void update_probe(struct catch_probes *probes, struct catch_probe *probe,
			 struct probe_tracker *tracker, struct prober *prober)
{
	CLEANUP(file_list_clear) file_list files = probe_tracker_files(tracker, probe->process);

	probe->due_ns = 0;
	vec_foreach(file, &files) {
		union call_site site = { .exit = CALL_EXIT_CATCH };
		struct probe where = { probe_tracker_note(tracker, *file), site.cookie, 0 };
		struct probe_request request = { .program = "calls_site",
						 .pid = probe->process->pid,
						 .file_fd = mapped_file_fd(*file),
						 .path = mapped_file_path(*file),
						 .probes = &where,
						 .count = 1 };

		if (!where.offset)
			continue;
		if (probe_tracker_disturbs_debugger(tracker, probe->process, *file))
			break;
		if (probe->file_id == mapped_file_id(*file))
			return;
		close_probe(probes, probe);
		if (probes->attached == MAX_ATTACHED)
			return;
		probe->file_id = mapped_file_id(*file);
		probes->attached += probe_set_attach(prober, &request, &probe->set, NULL) == 0;
		return;
	}
	close_probe(probes, probe);
}

void catch_probes_add(struct catch_probes *probes, struct process *process, uint64_t due_ns)
{
	struct catch_probe *probe = idmap_get_pointer(&probes->by_process, process->serial);

	if (!probe) {
		probe = xcalloc(1, sizeof(*probe));
		probe->process = process_ref(process);
		idmap_set_pointer(&probes->by_process, process->serial, probe);
	}
	probe->due_ns = due_ns;
	probes->due_ns = MIN(probes->due_ns ?: UINT64_MAX, due_ns);
}

void catch_probes_remove(struct catch_probes *probes, const struct process *process)
{
	struct catch_probe *probe = idmap_get_pointer(&probes->by_process, process->serial);

	if (!probe)
		return;
	idmap_remove(&probes->by_process, process->serial);
	close_probe(probes, probe);
	process_unref(probe->process);
	free(probe);
}

void catch_probes_update(struct catch_probes *probes, struct probe_tracker *tracker,
			 struct prober *prober, bool all)
{
	uint64_t now_ns = clock_now();

	if (!all && (!probes->due_ns || now_ns < probes->due_ns))
		return;
	probes->due_ns = 0;
	idmap_foreach(entry, &probes->by_process) {
		struct catch_probe *probe = entry->pointer;

		if (probe->due_ns > now_ns)
			probes->due_ns = MIN(probes->due_ns ?: UINT64_MAX, probe->due_ns);
		else if (probe->due_ns || all)
			update_probe(probes, probe, tracker, prober);
	}
}

void catch_probes_clear(struct catch_probes *probes)
{
	while (probes->by_process.count) {
		const struct catch_probe *probe = idmap_next(&probes->by_process, NULL)->pointer;

		catch_probes_remove(probes, probe->process);
	}
	idmap_clear(&probes->by_process);
}
