#include "daemon/push/spool.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/units.h"
#include "base/vec.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#define SPOOL_FOLDER "spool"
#define PARTIAL_NAME "partial"

/* A file takes whole blocks of the disk, which also bounds their number. */
#define DISK_BLOCK 4096

/* Far above what we write, for a file that something else has changed. */
#define FILE_SIZE_MAX (64 << 20)

struct spool_entry {
	uint64_t number, size;
};

struct spool {
	pthread_mutex_t lock;
	int dir;
	uint64_t size_limit, size;
	VEC(struct spool_entry) entries; /* oldest first */
	uint64_t next_number;
	uint64_t dropped;

	/* The first entries are being sent. One that has had to make room may still arrive. */
	size_t lent, lent_and_gone;
};

struct entry_name {
	char text[32];
};

static struct entry_name entry_name(uint64_t number)
{
	struct entry_name name;

	snprintf(name.text, sizeof(name.text), "%016" PRIx64 ".push", number);
	return name;
}

static void append_entry(struct spool *spool, uint64_t number, uint64_t size)
{
	vec_push(&spool->entries, { number, roundup(size, DISK_BLOCK) });
	spool->size += roundup(size, DISK_BLOCK);
	spool->next_number = MAX(spool->next_number, number + 1);
}

static void remove_oldest(struct spool *spool)
{
	unlinkat(spool->dir, entry_name(spool->entries.items[0].number).text, 0);
	spool->size -= spool->entries.items[0].size;
	vec_drop_first(&spool->entries, 1);
}

static void make_room(struct spool *spool, uint64_t size)
{
	while (spool->entries.count && spool->size + size > spool->size_limit) {
		if (spool->lent) {
			spool->lent--;
			spool->lent_and_gone++;
		} else {
			spool->dropped++;
		}
		remove_oldest(spool);
	}
}

static int compare_entries(const void *a, const void *b)
{
	const struct spool_entry *first = a, *second = b;

	return COMPARE(first->number, second->number);
}

static int load_entries(struct spool *spool, int state_dir)
{
	CLEANUP(closedirp) DIR *folder = NULL;
	const struct dirent *entry;
	AUTO_CLOSE int listing = -1;

	if (mkdirat(state_dir, SPOOL_FOLDER, 0700) < 0 && errno != EEXIST)
		return negative_errno(errno);
	spool->dir =
		openat(state_dir, SPOOL_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (spool->dir < 0 || (listing = fcntl(spool->dir, F_DUPFD_CLOEXEC, 0)) < 0 ||
	    !(folder = fdopendir(listing)))
		return negative_errno(errno);
	take_fd(&listing);
	while ((entry = readdir(folder))) {
		uint64_t number = strtoull(entry->d_name, NULL, 16);
		struct stat status;

		if (number && streq(entry->d_name, entry_name(number).text) &&
		    fstatat(spool->dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status.st_mode))
			append_entry(spool, number, status.st_size);
	}
	vec_sort(&spool->entries, compare_entries);
	return 0;
}

int spool_open(int state_dir, uint64_t size_limit, struct spool **out, struct error *error)
{
	struct spool *spool = xmalloc(sizeof(*spool));
	int r;

	*spool = (struct spool){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.dir = -1,
		.size_limit = size_limit,
		.next_number = 1,
	};
	r = load_entries(spool, state_dir);
	if (r < 0) {
		spool_free(spool);
		return error_set(error, r,
				 "cannot open the folder " SPOOL_FOLDER
				 " in the state folder: %m; let the daemon write there");
	}
	unlinkat(spool->dir, PARTIAL_NAME, 0);
	make_room(spool, 0);
	*out = spool;
	return 0;
}

void spool_free(struct spool *spool)
{
	if (!spool)
		return;
	closep(&spool->dir);
	vec_free(&spool->entries);
	pthread_mutex_destroy(&spool->lock);
	free(spool);
}

/* Without the lock, which the daemon's loop takes for the figures. Only one thread adds. */
static int write_partial(const struct spool *spool, const char *head, const void *body, size_t size)
{
	AUTO_CLOSE int fd = openat(spool->dir, PARTIAL_NAME,
				   O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0 || dprintf(fd, "%s\n", head) < 0)
		return negative_errno(errno);
	return write_all(fd, body, size);
}

static int commit_partial(struct spool *spool, uint64_t size)
{
	LOCK_SCOPE(&spool->lock);

	if (renameat(spool->dir, PARTIAL_NAME, spool->dir, entry_name(spool->next_number).text) < 0)
		return negative_errno(errno);
	make_room(spool, size);
	append_entry(spool, spool->next_number, size);
	return 0;
}

int spool_add(struct spool *spool, const char *head, const void *body, size_t body_size,
	      struct error *error)
{
	uint64_t size = roundup(strlen(head) + 1 + body_size, DISK_BLOCK);
	int r;

	if (size > spool->size_limit)
		return error_set(error, EFBIG,
				 "a profile of %s does not fit the spool; raise spool-size",
				 size_text(size).text);
	r = write_partial(spool, head, body, body_size) ?: commit_partial(spool, size);
	if (r == 0)
		return 0;
	unlinkat(spool->dir, PARTIAL_NAME, 0);
	return error_set(error, r, "cannot write to the spool: %m; make room in the state folder");
}

/* 0 if all are lent. */
static uint64_t lend_next(struct spool *spool)
{
	LOCK_SCOPE(&spool->lock);

	return spool->lent < spool->entries.count ? spool->entries.items[spool->lent++].number : 0;
}

int spool_borrow(struct spool *spool, struct spool_file *file)
{
	uint64_t number = lend_next(spool);
	AUTO_FREE char *data = NULL;
	char *line_end;
	size_t size;
	int r;

	if (!number)
		return 0;
	r = read_file_at(spool->dir, entry_name(number).text, FILE_SIZE_MAX, &data, &size);
	if (r < 0)
		return r == -ENOMEM || r == -EMFILE || r == -ENFILE ? r : -EBADMSG;
	line_end = strchr(data, '\n');
	if (!line_end)
		return -EBADMSG;
	*line_end = '\0';
	file->body = line_end + 1;
	file->body_size = data + size - file->body;
	file->head = TAKE(data);
	return 1;
}

void spool_return(struct spool *spool, size_t done)
{
	LOCK_SCOPE(&spool->lock);

	for (size_t i = spool->lent_and_gone; i < done; i++)
		remove_oldest(spool);
	spool->dropped += spool->lent_and_gone - MIN(done, spool->lent_and_gone);
	spool->lent = spool->lent_and_gone = 0;
}

void spool_postpone(struct spool *spool)
{
	LOCK_SCOPE(&spool->lock);

	if (spool->entries.count) {
		vec_push(&spool->entries, spool->entries.items[0]);
		vec_drop_first(&spool->entries, 1);
	}
}

uint64_t spool_measure(struct spool *spool, uint64_t *count, uint64_t *bytes)
{
	LOCK_SCOPE(&spool->lock);

	*count = spool->entries.count;
	*bytes = spool->size;
	return spool->dropped;
}
