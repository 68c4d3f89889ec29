/* Preloaded, makes the tracepoints in $HIDDEN_TRACEPOINTS seem absent from the kernel. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

int bpf_raw_tracepoint_open(const char *name, int program)
{
	int (*real)(const char *, int) = dlsym(RTLD_NEXT, "bpf_raw_tracepoint_open");
	const char *hidden = getenv("HIDDEN_TRACEPOINTS");

	for (size_t length; name && hidden && *hidden; hidden += length + !!hidden[length]) {
		length = strcspn(hidden, ",");
		if (strlen(name) == length && !strncmp(name, hidden, length)) {
			errno = ENOENT;
			return -ENOENT;
		}
	}
	return real(name, program);
}
