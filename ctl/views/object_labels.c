#include "ctl/views/object_labels.h"

#include "base/alloc.h"
#include "base/text.h"

static uint64_t count_up(struct idmap *counts, uint32_t name)
{
	idmap_add(counts, name, 1);
	return idmap_get(counts, name);
}

void object_labels_add(struct object_labels *labels, const char *path, const char *build_id)
{
	const uint32_t key[] = { intern_string(&labels->names, path),
				 intern_string(&labels->names, build_id) };
	uint32_t known = intern_count(&labels->builds);

	if (intern_add(&labels->builds, key, sizeof(key)) <= known)
		return;
	count_up(&labels->by_path, key[0]);
	if (count_up(&labels->by_base, intern_string(&labels->names, path_base(path))) > 1)
		labels->has_namesakes = true;
}

void object_labels_clear(struct object_labels *labels)
{
	intern_clear(&labels->builds);
	intern_clear(&labels->names);
	idmap_clear(&labels->by_base);
	idmap_clear(&labels->by_path);
}

char *object_label(struct object_labels *labels, const char *path, const char *build_id)
{
	uint64_t of_path = idmap_get(&labels->by_path, intern_string(&labels->names, path));
	uint64_t of_base =
		idmap_get(&labels->by_base, intern_string(&labels->names, path_base(path)));
	const char *name = of_base > of_path ? path : path_base(path);

	return of_path > 1 ? xasprintf("%s (build %.12s)", name, *build_id ? build_id : "none")
			   : xstrdup(name);
}
