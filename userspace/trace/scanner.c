#include "trace/scanner.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <sys/file.h>
#include <sys/stat.h>

#define LOADED_SIZE_MAX (1 << 20)
#define WINDOW_SIZE 4096

/* Deflate can do no better, so a larger claim is refused before memory is taken for it. */
#define DEFLATE_RATIO_MAX 1032

/* A file that was cut short within its preamble is a trace with nothing in it. */
static int check_preamble(const char *path, const struct trace_preamble *preamble, size_t size,
			  struct error *error)
{
	if (!size)
		return error_set(error, EBADMSG,
				 "%s is empty, not a trace; make one with 'tracectl record'", path);
	if (memcmp(preamble->magic, TRACE_MAGIC, MIN(size, TRACE_MAGIC_SIZE)) != 0 ||
	    (size == sizeof(*preamble) && !preamble->version))
		return error_set(error, EBADMSG,
				 "%s is not a trace; make one with 'tracectl record'", path);
	if (preamble->version > TRACE_FORMAT_VERSION)
		return error_set(
			error, EPROTONOSUPPORT,
			"%s has format version %u, and this tracectl reads up to version %d; "
			"use a newer tracectl",
			path, preamble->version, TRACE_FORMAT_VERSION);
	return 0;
}

static ssize_t read_fully(int fd, void *data, size_t size)
{
	size_t done = 0;

	while (done < size) {
		ssize_t n = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));

		if (n <= 0)
			return n < 0 ? negative_errno(errno) : (ssize_t)done;
		done += n;
	}
	return done;
}

/* Returns a nameless file that holds `start` and then the rest of `fd`. */
static int spool(int fd, const void *start, size_t size)
{
	AUTO_CLOSE int copy =
		open(secure_getenv("TMPDIR") ?: "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	char buffer[1 << 16];
	ssize_t n = 0;
	int r;

	if (copy < 0)
		return negative_errno(errno);
	r = write_all(copy, start, size);
	while (r == 0 && (n = read_fully(fd, buffer, sizeof(buffer))) > 0)
		r = write_all(copy, buffer, n);
	if (r < 0 || n < 0)
		return r ?: n;
	return take_fd(&copy);
}

/* A capture holds a lock on the file that it writes. */
static bool is_locked(int fd)
{
	if (flock(fd, LOCK_SH | LOCK_NB) < 0)
		return errno == EWOULDBLOCK;
	flock(fd, LOCK_UN);
	return false;
}

int trace_source_open(const char *path, struct trace_source *source, struct error *error)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct trace_preamble preamble = { 0 };
	struct stat status;
	ssize_t size;
	int r;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(error, errno, "cannot open %s: %m; %s", path,
				 errno == EACCES ? "read it as the user who recorded it"
						 : "name a file that 'tracectl record' made");
	/* Before the size is taken, since the capture may end in between. */
	source->is_live = is_locked(fd);
	size = read_fully(fd, &preamble, sizeof(preamble));
	if (size < 0)
		return error_set(error, size,
				 "cannot read %s: %m; name a file that 'tracectl record' made",
				 path);
	r = check_preamble(path, &preamble, size, error);
	if (r < 0)
		return r;
	if (!S_ISREG(status.st_mode)) {
		r = spool(fd, &preamble, size);
		if (r < 0)
			return error_set(
				error, r,
				"cannot keep a copy of %s: %m; set TMPDIR to a folder with room",
				path);
		close(fd);
		fd = r;
	}
	source->size = size == sizeof(preamble) ? MAX(lseek(fd, 0, SEEK_END), size) : size;
	source->file_id = preamble.file_id;
	source->version = preamble.version;
	source->copy = NULL;
	source->fd = take_fd(&fd);
	return 0;
}

void trace_source_load(struct trace_source *source)
{
	if (source->size > LOADED_SIZE_MAX)
		return;
	source->copy = xmalloc(source->size);
	if (pread_all(source->fd, source->copy, source->size, 0) != (ssize_t)source->size)
		trace_source_unload(source);
}

void trace_source_unload(struct trace_source *source)
{
	free(TAKE(source->copy));
}

/* The bytes must lie within the source's size. */
static ssize_t read_source(const struct trace_source *source, void *out, size_t size,
			   uint64_t offset)
{
	if (!source->copy)
		return pread_all(source->fd, out, size, offset);
	memcpy(out, source->copy + offset, size);
	return size;
}

void damage_add(struct damage *damage, const struct damage *more)
{
	if (more->places && (!damage->places || more->first_offset < damage->first_offset))
		damage->first_offset = more->first_offset;
	damage->places += more->places;
	damage->bytes += more->bytes;
	damage->oversized += more->oversized;
}

static void note_damage(struct damage *damage, uint64_t offset, uint64_t size)
{
	damage_add(damage, &(struct damage){ .places = 1, .bytes = size, .first_offset = offset });
}

void scanner_init(struct scanner *scanner, const struct trace_source *source)
{
	*scanner = (struct scanner){
		.source = source,
		.next_offset = MIN(sizeof(struct trace_preamble), source->size),
	};
}

void scanner_release(struct scanner *scanner)
{
	vec_free(&scanner->stored);
	vec_free(&scanner->inflated);
	libdeflate_free_decompressor(TAKE(scanner->inflater));
}

/* A chunk that comes twice, or too late, would be read with the wrong definitions. */
static bool accept_head(struct scanner *scanner, const void *bytes)
{
	memcpy(&scanner->head, bytes, sizeof(scanner->head));
	return chunk_head_is_valid(&scanner->head, scanner->source->file_id) &&
	       scanner->head.sequence >= scanner->next_sequence;
}

/* The offset of the first sound head from `offset` on, or the file's size. Skips bad sectors. */
static uint64_t find_head(struct scanner *scanner, uint64_t offset)
{
	const struct trace_source *source = scanner->source;
	const size_t head_size = sizeof(struct chunk_head);
	size_t size = head_size; /* it is nearly always right here */
	uint8_t window[WINDOW_SIZE];

	for (; offset + head_size <= source->size;
	     offset += size - head_size + 1, size = WINDOW_SIZE) {
		ssize_t n = read_source(source, window, MIN(size, source->size - offset), offset);
		const uint8_t *at = window, *end = window + MAX(n, 0);

		while ((at = memmem(at, end - at, CHUNK_MARKER, CHUNK_MARKER_SIZE)) &&
		       (size_t)(end - at) >= head_size) {
			if (accept_head(scanner, at))
				return offset + (at - window);
			at++;
		}
	}
	return source->size;
}

bool scanner_next(struct scanner *scanner)
{
	uint64_t size = scanner->source->size, from = scanner->next_offset;
	uint64_t found = find_head(scanner, from);
	const struct chunk_head *head = &scanner->head;

	scanner->next_offset = size;
	if (found == size) {
		/* Less than a head is a torn end, not damage. */
		if (size - from >= sizeof(*head))
			note_damage(&scanner->gaps, from, size - from);
		return false;
	}
	if (found != from || head->sequence != scanner->next_sequence)
		note_damage(&scanner->gaps, from, found - from);
	if (head->stored_size > size - found - sizeof(*head))
		return false;
	scanner->head_offset = found;
	scanner->next_offset = found + sizeof(*head) + head->stored_size;
	scanner->next_sequence = head->sequence + 1;
	return true;
}

void scanner_reject(struct scanner *scanner)
{
	note_damage(&scanner->bad_bodies, scanner->head_offset,
		    scanner->next_offset - scanner->head_offset);
}

static bool inflate_body(struct scanner *scanner)
{
	const struct chunk_head *head = &scanner->head;
	size_t size = head->inflated_size;

	if (head->stored_size > CHUNK_BODY_MAX || size > CHUNK_BODY_MAX) {
		scanner->bad_bodies.oversized++;
		return false;
	}
	if (size > (uint64_t)head->stored_size * DEFLATE_RATIO_MAX)
		return false;
	vec_reserve(&scanner->stored, head->stored_size);
	vec_reserve(&scanner->inflated, size);
	if (!scanner->inflater)
		scanner->inflater = xchecked(libdeflate_alloc_decompressor());
	return read_source(scanner->source, scanner->stored.items, head->stored_size,
			   scanner->head_offset + sizeof(*head)) == (ssize_t)head->stored_size &&
	       chunk_body_is_valid(head, scanner->stored.items) &&
	       libdeflate_zlib_decompress(scanner->inflater, scanner->stored.items,
					  head->stored_size, scanner->inflated.items, size,
					  NULL) == LIBDEFLATE_SUCCESS;
}

bool scanner_body(struct scanner *scanner, struct record_cursor *body)
{
	if (!inflate_body(scanner)) {
		scanner_reject(scanner);
		return false;
	}
	*body = (struct record_cursor){
		.at = scanner->inflated.items,
		.end = scanner->inflated.items + scanner->head.inflated_size,
	};
	return true;
}
