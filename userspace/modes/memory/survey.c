#include "modes/memory/survey.h"

#include "base/alloc.h"
#include "base/text.h"
#include "modes/memory/allocators.h"
#include "modes/memory/go_heap.h"

void survey_foresee(struct mapped_file *file)
{
	void *part;

	if (!file || mapped_file_is_vdso(file))
		return;
	mapped_file_try_part(file, &allocator_part, &part);
	mapped_file_try_part(file, &go_program_part, &part);
}

static bool look_for_allocators(struct account *account)
{
	const struct address_space *space = account->space;
	bool is_complete = true;

	for (size_t i = 0; i < space->count; i++) {
		struct mapped_file *file = space->mappings[i].file;
		const struct allocator_facts *facts;
		AUTO_FREE char *reason = NULL;
		const char *name;
		void *part;
		int result;

		if (!file || mapped_file_is_vdso(file))
			continue;
		name = path_base(mapped_file_path(file));
		result = mapped_file_try_part(file, &allocator_part, &part);
		facts = part;
		if (result == -EINPROGRESS)
			is_complete = false;
		else if (!facts && file == space->executable)
			reason = xasprintf("%s is no 64-bit program that can be read", name);
		else if (facts && facts->allocator == ALLOCATOR_UNKNOWN)
			reason = xasprintf(
				"the allocator in %s is none of glibc's, musl's, jemalloc "
				"and tcmalloc",
				name);
		else if (facts && !facts->allocator && facts->is_static &&
			 file == space->executable)
			reason = xasprintf("%s is static, and no symbol tells where its allocator "
					   "is; keep its symbols",
					   name);
		if (reason)
			account_lacks_heap(account, reason);
	}
	return is_complete;
}

bool survey_program(struct account *account, bool has_probes, bool was_running)
{
	struct mapped_file *executable = account->space->executable;
	void *program = NULL;

	if (!executable)
		return true;
	if (mapped_file_try_part(executable, &go_program_part, &program) == -EINPROGRESS)
		return false;
	if (program && !((const struct go_program *)program)->rate)
		account_lacks_heap(account, "its version of Go is not known; keep its symbols");
	if (program && !account->no_heap)
		go_heap_start(account, program, was_running);
	return program || !has_probes || look_for_allocators(account);
}
