#include "base/alloc.h"
#include "base/cleanup.h"
#include "modes/calls/value_plan.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

/* The input is an --arg, which is then planned for a system call, and a --span. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	CLEANUP(plan_findings_clear) struct plan_findings findings = { 0 };
	CLEANUP(spellings_clear) struct spellings name = { .symbol = "syscall:renameat" };
	struct capture_options options = { 0 };
	struct value_option value;
	struct span_option span;
	struct value_plan *plan;
	struct error error;

	if (span_option_parse(text, &span, &error) == 0)
		options.spans = (__typeof__(options.spans)){ &span, 1, 1 };
	if (value_option_parse(text, &value, &error) == 0)
		options.values = (__typeof__(options.values)){ &value, 1, 1 };
	plan = value_plan_make(&options,
			       &(struct plan_subject){ .kind = TRACED_SYSTEM_CALL, .name = &name },
			       &findings);
	assert(plan && plan->kernel.size <= CALL_CELLS_SIZE);
	value_plan_free(plan);
	value_option_clear(&value);
	span_option_clear(&span);
	return 0;
}
