#include "base/alloc.h"
#include "base/cleanup.h"
#include "binary/symbols/demangle.h"
#include "tests/fuzz/fuzz.h"

/* libiberty is not instrumented, so this looks for the symbols that hang or crash it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *symbol = xstrndup((const char *)data, size);

	free(demangle(symbol));
	return 0;
}
