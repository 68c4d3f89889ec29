#include "pipeline/kernel_types.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/procfs.h"
#include "pipeline/kernel_support.h"

#include <bpf/btf.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static const char *const sorted_names[] = {
#include "bpf_type_names.h"
};

static struct bpf_object_open_opts options = { .sz = sizeof(options) };

struct reduction {
	const struct btf *whole;
	struct btf *reduced;
	uint32_t *new_ids; /* by the id in the whole; 0 if it is not copied */
	bool failed;
};

/* Copies a type and what it contains. Relocations follow no pointer, so all point to void. */
static uint32_t copy_type(struct reduction *reduction, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(reduction->whole, id);
	struct btf *reduced = reduction->reduced;
	uint32_t inner;
	int added;

	if (!id || reduction->new_ids[id])
		return reduction->new_ids[id];
	added = btf__add_type(reduced, reduction->whole, type);
	if (added < 0) {
		reduction->failed = true;
		return 0;
	}
	reduction->new_ids[id] = added;
	/* Each type that is added may move the others. */
#define COPY ((struct btf_type *)btf__type_by_id(reduced, added))
	if (btf_is_composite(type)) {
		for (int i = 0; i < btf_vlen(type); i++) {
			inner = copy_type(reduction, btf_members(type)[i].type);
			btf_members(COPY)[i].type = inner;
		}
	} else if (btf_is_array(type)) {
		inner = copy_type(reduction, btf_array(type)->type);
		btf_array(COPY)->type = inner;
		inner = copy_type(reduction, btf_array(type)->index_type);
		btf_array(COPY)->index_type = inner;
	} else if (btf_is_typedef(type) || btf_is_mod(type) || btf_is_ptr(type)) {
		inner = btf_is_ptr(type) ? 0 : copy_type(reduction, type->type);
		COPY->type = inner;
	}
#undef COPY
	return added;
}

static int compare_names(const void *name, const void *entry)
{
	return strcmp(name, *(const char *const *)entry);
}

static bool is_wanted(const struct btf *whole, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(whole, id);

	return (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type)) &&
	       bsearch(btf__name_by_offset(whole, type->name_off), sorted_names,
		       ARRAY_SIZE(sorted_names), sizeof(*sorted_names), compare_names);
}

static bool write_reduced(int fd, const struct btf *whole, struct btf *reduced)
{
	AUTO_FREE uint32_t *new_ids = xcalloc(btf__type_cnt(whole), sizeof(*new_ids));
	struct reduction reduction = { whole, reduced, new_ids, false };
	const void *bytes;
	uint32_t size;

	for (uint32_t id = 1; id < btf__type_cnt(whole); id++)
		if (is_wanted(whole, id))
			copy_type(&reduction, id);
	bytes = reduction.failed ? NULL : btf__raw_data(reduced, &size);
	return bytes && write_all(fd, bytes, size) == 0;
}

static void reduce(void)
{
	static struct proc_path path;
	AUTO_CLOSE int fd = memfd_create("kernel-types", MFD_CLOEXEC);
	struct btf *whole, *reduced;

	kernel_support_set_logging();
	whole = btf__load_vmlinux_btf();
	reduced = btf__new_empty();
	if (whole && reduced && write_reduced(fd, whole, reduced)) {
		path = proc_fd_link(take_fd(&fd));
		options.btf_custom_path = path.text;
	}
	btf__free(reduced);
	btf__free(whole);
}

const struct bpf_object_open_opts *kernel_types_options(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, reduce);
	return &options;
}
