#include "modes/gpu/rocm/kernel_names.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "binary/symbols/naming.h"
#include "modes/gpu/rocm/code_object.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/stat.h>

struct kernel {
	uint32_t generation; /* the process's */
	uint32_t ticket;     /* until it has been looked up */
	char *symbol, *path; /* either may be NULL */
	uint32_t function;
	uint64_t defined_in; /* the writer's generation */
};

struct wanted_kernel {
	uint64_t address;
	uint32_t ticket;
	char *symbol;
	char *in_image; /* as the probe found it where the code was loaded from */
};

/* Of some kernels of one code object. */
struct kernel_lookup {
	struct read_job job;
	struct kernel_names *names;
	struct process *process;
	int file; /* O_PATH, of the one in `uri`; or -1 */
	uint64_t instance, base;
	uint32_t generation;
	uint64_t launched_ns;	    /* since the epoch */
	struct code_object_uri uri; /* has a path if it was loaded from a file */
	VEC(struct wanted_kernel) kernels;
};

/* Reading */

/* Whether the code at the kernels' addresses is still the code that was launched. */
static bool is_still_loaded(const struct kernel_lookup *lookup)
{
	struct rocm_process now;

	return bpf_map_lookup_elem(lookup->job.table, &lookup->process->pid, &now) == 0 &&
	       now.instance == lookup->instance && now.generation == lookup->generation;
}

static bool name_from(struct kernel_lookup *lookup, struct code_object object)
{
	bool is_read = object.fd >= 0 && code_object_read(&object);

	vec_foreach(kernel, &lookup->kernels)
		kernel->symbol = code_object_kernel(&object, kernel->address - lookup->base);
	code_object_clear(&object);
	if (is_read && (!object.is_loaded || is_still_loaded(lookup)))
		return true;
	vec_foreach(kernel, &lookup->kernels)
		free(TAKE(kernel->symbol));
	return false;
}

/* Deleting a file counts as a change too, after which there can be no other. */
static int open_unchanged_file(void *context)
{
	const struct kernel_lookup *lookup = context;
	struct stat status;

	if (fstat(lookup->file, &status) < 0 ||
	    timespec_ns(status.st_nlink ? status.st_ctim : status.st_mtim) > lookup->launched_ns)
		return -ESTALE;
	return open(proc_fd_link(lookup->file).text, O_RDONLY | O_CLOEXEC);
}

/* The loaded copy is the truth. What it was loaded from serves once that has gone. */
static void read_names(struct read_job *job)
{
	struct kernel_lookup *lookup = (struct kernel_lookup *)job;
	const struct code_object_uri *uri = &lookup->uri;
	AUTO_CLOSE int memory = read_job_open_memory(job, lookup->process), file = -1;
	struct code_object loaded = { memory, lookup->base, UINT64_MAX, .is_loaded = true };

	if (!lookup->base || name_from(lookup, loaded))
		return;
	if (lookup->file >= 0)
		file = credentials_run(job->client, open_unchanged_file, lookup);
	if (name_from(lookup, (struct code_object){ file, uri->offset, .size = uri->size }))
		return;
	vec_foreach(kernel, &lookup->kernels)
		kernel->symbol = TAKE(kernel->in_image);
}

/* The sequencer's side */

static uint32_t define_kernel(struct trace_writer *writer, const char *path, const char *symbol,
			      uint64_t address, uint32_t ticket)
{
	struct trace_object object = { .path = symbol ? path ?: "[GPU memory]" : "[GPU kernel]",
				       .kind = TRACE_OBJECT_ANONYMOUS };

	return naming_define_function(writer,
				      (struct trace_function){
					      .object = trace_define_object(writer, &object),
					      .offset = symbol ? 0 : address,
					      .ticket = ticket,
				      },
				      symbol);
}

struct late_name {
	const struct kernel_lookup *lookup;
	const char *symbol;
};

static uint32_t define_late_name(void *context)
{
	const struct late_name *late = context;

	return define_kernel(late->lookup->names->reader->host->writer, late->lookup->uri.path,
			     late->symbol, 0, 0);
}

static void warn_of_no_name(struct kernel_names *names, const char *reason)
{
	if (!names->has_warned)
		notify(names->reader->host->notifier,
		       "process %d has launched GPU kernels that cannot be named: %s",
		       names->process->pid, reason);
	names->has_warned = true;
}

static void finish_lookup(struct read_job *job, bool has_stalled)
{
	struct kernel_lookup *lookup = (struct kernel_lookup *)job;
	struct kernel_names *names = lookup->names;

	vec_foreach(wanted, &lookup->kernels) {
		struct kernel *kernel = idmap_get_pointer(&names->by_address, wanted->address);
		struct late_name late = { lookup, has_stalled ? NULL : wanted->symbol };

		trace_answer_ticket(
			names->reader->host->writer,
			&(struct trace_answer){ TRACE_LATE_FUNCTION, wanted->ticket, false,
						late.symbol ? define_late_name : NULL, &late });
		if (!late.symbol)
			warn_of_no_name(names, lookup->base ? "their code object had gone, or "
							      "could not be read"
							    : "the runtime lists no code object "
							      "for them");
		if (kernel->ticket != wanted->ticket)
			continue;
		kernel->symbol = late.symbol ? xstrdup(late.symbol) : NULL;
		kernel->path = lookup->uri.path ? xstrdup(lookup->uri.path) : NULL;
		kernel->ticket = kernel->defined_in = 0;
	}
	names->unfinished--;
}

static void free_lookup(struct read_job *job)
{
	struct kernel_lookup *lookup = (struct kernel_lookup *)job;

	vec_foreach(kernel, &lookup->kernels) {
		free(kernel->symbol);
		free(kernel->in_image);
	}
	vec_free(&lookup->kernels);
	free(lookup->uri.path);
	process_unref(lookup->process);
	closep(&lookup->file);
	free(lookup);
}

/* Empty if it was cut. */
static const char *text_of(const struct rocm_kernel_event *event)
{
	return strnlen(event->text, ROCM_MAX_TEXT) < ROCM_MAX_TEXT - 1 ? event->text : "";
}

/*
 * A URI has the path that the dynamic loader was given, which may be relative or a link to a longer
 * version, and may lead elsewhere by now. So this is the one mapped file that it can mean, or NULL.
 */
static struct mapped_file *find_source(const struct address_space *space, const char *path)
{
	struct mapped_file *found = NULL;
	bool is_ambiguous = false;

	for (size_t i = 0; space && i < space->count; i++) {
		struct mapped_file *file = space->mappings[i].file;
		const char *rest;

		if (space->mappings[i].kind != MAPPING_FILE)
			continue;
		rest = text_after(path_base(mapped_file_path(file)), path_base(path));
		if (!rest || (*rest && *rest != '.'))
			continue;
		is_ambiguous |= found && found != file;
		found = file;
	}
	return is_ambiguous ? NULL : found;
}

static struct kernel_lookup *lookup_for(struct kernel_names *names,
					const struct rocm_kernel_event *event)
{
	struct mapped_file *source = NULL;
	struct kernel_lookup *lookup;

	vec_foreach(each, &names->unstarted)
		if ((*each)->base == event->base && (*each)->generation == event->generation)
			return *each;
	lookup = xmalloc(sizeof(*lookup));
	*lookup = (struct kernel_lookup){
		.job = { .read = read_names, .finish = finish_lookup, .free = free_lookup },
		.names = names,
		.process = process_ref(names->process),
		.file = -1,
		.instance = event->instance,
		.base = event->base,
		.generation = event->generation,
		.launched_ns = clock_read(CLOCK_REALTIME) - (clock_now() - event->header.time_ns),
	};
	if (!event->is_symbol && code_object_parse_uri(text_of(event), &lookup->uri))
		source = find_source(pipeline_space(names->reader->host->pipeline, names->process),
				     lookup->uri.path);
	if (source)
		lookup->file = fcntl(mapped_file_fd(source), F_DUPFD_CLOEXEC, 0);
	vec_push(&names->unstarted, lookup);
	names->unfinished++;
	return lookup;
}

static void kernel_free(struct kernel *kernel)
{
	if (!kernel)
		return;
	free(kernel->symbol);
	free(kernel->path);
	free(kernel);
}

void kernel_names_add(struct kernel_names *names, const struct rocm_kernel_event *event)
{
	struct kernel *kernel = idmap_get_pointer(&names->by_address, event->kernel_object);
	struct kernel_lookup *lookup;

	if (kernel ? kernel->generation == event->generation
		   : names->by_address.count >= KERNEL_NAMES_MAX)
		return;
	kernel_free(kernel);
	kernel = xmalloc(sizeof(*kernel));
	*kernel = (struct kernel){ .generation = event->generation,
				   .ticket = trace_new_ticket(names->reader->host->writer) };
	idmap_set_pointer(&names->by_address, event->kernel_object, kernel);
	lookup = lookup_for(names, event);
	vec_push(&lookup->kernels,
		 { .address = event->kernel_object,
		   .ticket = kernel->ticket,
		   .in_image = event->is_symbol ? kernel_of_descriptor(text_of(event)) : NULL });
}

void kernel_names_look_up(struct kernel_names *names, int processes)
{
	vec_foreach(lookup, &names->unstarted)
		reader_start(names->reader, &(*lookup)->job, processes);
	names->unstarted.count = 0;
}

uint32_t kernel_names_function(struct kernel_names *names, const struct rocm_packet_event *packet)
{
	struct kernel *kernel = idmap_get_pointer(&names->by_address, packet->kernel_object);
	struct trace_writer *writer = names->reader->host->writer;

	if (!kernel || kernel->generation != packet->generation) {
		warn_of_no_name(names, "events were lost; raise --ring-size");
		return define_kernel(writer, NULL, NULL, packet->kernel_object, 0);
	}
	if (kernel->defined_in != trace_writer_generation(writer)) {
		kernel->function = define_kernel(writer, kernel->path, kernel->symbol,
						 packet->kernel_object, kernel->ticket);
		kernel->defined_in = trace_writer_generation(writer);
	}
	return kernel->function;
}

void kernel_names_clear(struct kernel_names *names)
{
	idmap_foreach(entry, &names->by_address)
		kernel_free(entry->pointer);
	idmap_clear(&names->by_address);
	vec_foreach(lookup, &names->unstarted)
		free_lookup(&(*lookup)->job);
	vec_free(&names->unstarted);
}
