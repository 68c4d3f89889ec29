#include "trace/reader.h"

#include "base/alloc.h"
#include "base/units.h"
#include "trace/file_reader.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Of more files than this, each is opened again when its turn comes. */
#define OPEN_FILES_MAX 64

struct trace_reader {
	struct notifier notifier;
	struct catalog catalog;
	struct intern header_store;
	VEC(struct trace_file) files; /* oldest first */
	uint32_t modes;

	size_t next_file, current_file;
	struct file_reader pass; /* has no file between two of them */
	uint64_t shift_ns;
	struct idmap captures; /* by capture_key(): the file of it that has ended last */
	bool warned_of_overlap, skips_code;
	struct trace_summary finished; /* of the files before the current one */
	/* Behind a pointer, so that it can be filled when asked for. */
	struct trace_summary *summary;
};

static int compare_files(const void *a, const void *b)
{
	const struct trace_file *first = a, *second = b;

	return COMPARE(first->header.wall_ns, second->header.wall_ns)
		       ?: strcmp(first->path, second->path);
}

/* What moves a file's times to the clock of the oldest that knows the time of day. */
static uint64_t clock_shift(const struct trace_reader *reader, const struct trace_file *file)
{
	const struct trace_file *oldest = reader->files.items;

	if (!file->has_header)
		return 0;
	while (!oldest->has_header)
		oldest++;
	return (file->header.wall_ns - file->header.start_ns) -
	       (oldest->header.wall_ns - oldest->header.start_ns);
}

/* The copy of a pipe has no name to be opened by. */
static void close_if_many(const struct trace_reader *reader, struct trace_file *file)
{
	struct stat status;

	if (reader->files.count > OPEN_FILES_MAX && fstat(file->source.fd, &status) == 0 &&
	    status.st_nlink)
		closep(&file->source.fd);
}

/* A file that has gone or been replaced since then reads as damaged. */
static void reopen(struct trace_file *file)
{
	if (file->source.fd < 0)
		file->source.fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
}

int trace_reader_open(const char *const *paths, size_t count, const struct notifier *notifier,
		      struct trace_reader **out, struct error *error)
{
	CLEANUP(trace_reader_freep) struct trace_reader *reader = xcalloc(1, sizeof(*reader));

	if (!count)
		return error_set(error, EINVAL, "there is no trace to read; name a file");
	reader->summary = xcalloc(1, sizeof(*reader->summary));
	if (notifier)
		reader->notifier = *notifier;
	for (size_t i = 0; i < count; i++) {
		struct trace_file *file;
		int r;

		vec_extend(&reader->files, i + 1);
		file = &reader->files.items[i];
		r = trace_file_open(file, paths[i], &reader->header_store, error);
		if (r < 0)
			return r;
		reader->modes |= file->header.modes;
		close_if_many(reader, file);
	}
	vec_sort(&reader->files, compare_files);
	trace_reader_rewind(reader);
	*out = TAKE(reader);
	return 0;
}

void trace_reader_free(struct trace_reader *reader)
{
	if (!reader)
		return;
	file_reader_release(&reader->pass);
	vec_foreach(file, &reader->files)
		trace_file_release(file);
	vec_free(&reader->files);
	catalog_clear(&reader->catalog);
	intern_clear(&reader->header_store);
	idmap_clear(&reader->captures);
	free(reader->summary);
	free(reader);
}

void trace_reader_rewind(struct trace_reader *reader)
{
	struct trace_summary *summary = &reader->finished;

	file_reader_release(&reader->pass);
	idmap_clear(&reader->captures);
	reader->next_file = reader->current_file = 0;
	*summary =
		(struct trace_summary){ .complete = true, .sound = true, .start_ns = UINT64_MAX };
	vec_foreach(file, &reader->files) {
		summary->bytes_total += file->source.size;
		if (file->header.start_ns || file->has_header)
			summary->start_ns = MIN(summary->start_ns,
						file->header.start_ns + clock_shift(reader, file));
	}
	if (summary->start_ns == UINT64_MAX)
		summary->start_ns = 0;
	summary->end_ns = summary->start_ns;
	*reader->summary = *summary;
}

static void add_current_file(const struct trace_reader *reader, struct trace_summary *summary)
{
	const struct file_reader *pass = &reader->pass;

	for (int mode = 0; mode < MODE_COUNT; mode++) {
		trace_counts_add(&summary->mode_counts[mode], &pass->counts[mode]);
		trace_counts_add(&summary->counts, &pass->counts[mode]);
		summary->unreadable[mode] += pass->unreadable[mode];
	}
	summary->end_ns = MAX(summary->end_ns, pass->end_ns + reader->shift_ns);
	summary->duration_ns += pass->end_ns - pass->file->header.start_ns;
	summary->bytes_read += file_reader_position(pass);
}

const struct trace_summary *trace_reader_summary(const struct trace_reader *reader)
{
	*reader->summary = reader->finished;
	if (reader->pass.file)
		add_current_file(reader, reader->summary);
	return reader->summary;
}

static void begin_file(struct trace_reader *reader)
{
	struct trace_file *file = &reader->files.items[reader->next_file++];

	reopen(file);
	reader->shift_ns = clock_shift(reader, file);
	file_reader_init(&reader->pass, file, &reader->catalog, reader->skips_code);
}

/* The files of one capture share its reading of the two clocks, to the nanosecond. */
static uint64_t capture_key(const struct trace_header *header)
{
	const char *const texts[] = { header->host, header->name, header->options };

	/* Equal texts are one in the header store. */
	return hash_bytes(header->wall_ns - header->start_ns, texts, sizeof(texts));
}

/* A snapshot repeats events of its capture's file, and a glob easily names both. */
static void check_overlap(struct trace_reader *reader, struct trace_file *file)
{
	uint64_t key = capture_key(&file->header);
	const struct trace_file *other = idmap_get_pointer(&reader->captures, key);

	if (!file->has_header || reader->warned_of_overlap)
		return;
	if (!other || other->closed_ns <= file->header.start_ns) {
		idmap_set_pointer(&reader->captures, key, file);
		return;
	}
	reader->warned_of_overlap = true;
	notify(&reader->notifier,
	       "%s and %s cover the same time of one capture, so those events count twice; "
	       "read one of them",
	       other->path, file->path);
}

static void end_file(struct trace_reader *reader)
{
	enum file_state state = file_reader_finish(&reader->pass, &reader->notifier);

	reader->finished.complete &= state == FILE_COMPLETE;
	reader->finished.sound &= state != FILE_FLAWED;
	check_overlap(reader, reader->pass.file);
	add_current_file(reader, &reader->finished);
	*reader->summary = reader->finished;
	close_if_many(reader, reader->pass.file);
	file_reader_release(&reader->pass);
}

int trace_reader_next(struct trace_reader *reader, struct trace_event *event, struct error *error)
{
	while (reader->pass.file || reader->next_file < reader->files.count) {
		int r;

		if (!reader->pass.file)
			begin_file(reader);
		r = file_reader_next(&reader->pass, event);
		if (r > 0) {
			event->time_ns += reader->shift_ns;
			reader->current_file = reader->next_file - 1;
			return 1;
		}
		if (r < 0)
			return error_set(error, r,
					 "cannot read %s: the distinct names and stacks are past "
					 "the limit of %s; "
					 "read fewer or shorter traces",
					 reader->pass.file->path,
					 size_text(TRACE_READER_MEMORY_MAX).text);
		end_file(reader);
	}
	return 0;
}

void trace_reader_expect_live(struct trace_reader *reader, uint64_t needed_until)
{
	vec_foreach(file, &reader->files)
		file->needed_until = needed_until;
}

void trace_reader_skip_code(struct trace_reader *reader, bool skip)
{
	reader->skips_code = skip;
}

size_t trace_reader_file_count(const struct trace_reader *reader)
{
	return reader->files.count;
}

const struct trace_header *trace_reader_header(const struct trace_reader *reader, size_t file)
{
	return &reader->files.items[file].header;
}

const char *trace_reader_path(const struct trace_reader *reader, size_t file)
{
	return reader->files.items[file].path;
}

bool trace_reader_same_capture(const struct trace_reader *reader, size_t a, size_t b)
{
	return capture_key(trace_reader_header(reader, a)) ==
	       capture_key(trace_reader_header(reader, b));
}

struct trace_span trace_reader_file_span(const struct trace_reader *reader, size_t index)
{
	const struct trace_file *file = &reader->files.items[index];
	uint64_t shift_ns = clock_shift(reader, file), start_ns = file->header.start_ns;

	return (struct trace_span){ start_ns + shift_ns, MAX(file->end_ns, start_ns) + shift_ns };
}

size_t trace_reader_current_file(const struct trace_reader *reader)
{
	return reader->current_file;
}

uint32_t trace_reader_modes(const struct trace_reader *reader)
{
	return reader->modes;
}

uint64_t trace_reader_end_ns(struct trace_reader *reader)
{
	struct trace_file *newest = &reader->files.items[reader->files.count - 1];

	reopen(newest);
	return trace_file_end_ns(newest) + clock_shift(reader, newest);
}

const void *trace_definition(const struct trace_reader *reader, enum trace_definition kind,
			     uint32_t id)
{
	return catalog_get(&reader->catalog, kind, id);
}

const struct trace_object *trace_object(const struct trace_reader *reader, uint32_t id)
{
	return trace_definition(reader, TRACE_DEF_OBJECT, id);
}

const struct trace_function *trace_function(const struct trace_reader *reader, uint32_t id)
{
	return trace_definition(reader, TRACE_DEF_FUNCTION, id);
}

const struct trace_frame *trace_frame(const struct trace_reader *reader, uint32_t id)
{
	return trace_definition(reader, TRACE_DEF_FRAME, id);
}

const struct trace_stack *trace_stack(const struct trace_reader *reader, uint32_t id)
{
	return trace_definition(reader, TRACE_DEF_STACK, id);
}

const struct trace_process *trace_process(const struct trace_reader *reader, uint32_t id)
{
	return trace_definition(reader, TRACE_DEF_PROCESS, id);
}

const struct trace_thread *trace_thread(const struct trace_reader *reader, uint32_t id)
{
	return trace_definition(reader, TRACE_DEF_THREAD, id);
}

const char *trace_function_name(const struct trace_reader *reader, uint32_t id)
{
	return catalog_function_name(&reader->catalog, id);
}

const char *trace_frame_name(const struct trace_reader *reader, uint32_t frame)
{
	return trace_function_name(reader, trace_frame(reader, frame)->function);
}

const struct trace_object *trace_function_object(const struct trace_reader *reader,
						 uint32_t function)
{
	return trace_object(reader, trace_function(reader, function)->object);
}

uint64_t trace_since_start(const struct trace_reader *reader, uint64_t time_ns)
{
	return time_ns - MIN(time_ns, reader->finished.start_ns);
}
