/* A GPU's code object, and the URI of one, are a target's to forge. */
#include "base/cleanup.h"
#include "base/io.h"
#include "modes/gpu/rocm/code_object.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("code", MFD_CLOEXEC);
	AUTO_FREE char *text = strndup((const char *)data, size);
	struct code_object_uri uri;

	if (code_object_parse_uri(text, &uri))
		free(uri.path);
	if (write_all(fd, data, size) < 0)
		return 0;
	for (int is_loaded = 0; is_loaded <= 1; is_loaded++) {
		CLEANUP(code_object_clear)
		struct code_object object = { .fd = fd, .size = size, .is_loaded = is_loaded };

		code_object_read(&object);
		idmap_foreach(entry, &object.names) {
			AUTO_FREE char *name = code_object_kernel(&object, entry->key);

			assert(!name || (*name && strlen(name) < CODE_OBJECT_MAX_NAME));
		}
	}
	return 0;
}
