#include "modes/calls/rocm/label.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdarg.h>

void label_add(struct preset_call *call, const char *format, ...)
{
	size_t length = strlen(call->label);
	va_list arguments;

	if (length && length + 2 < sizeof(call->label))
		length = stpcpy(call->label + length, ", ") - call->label;
	va_start(arguments, format);
	vsnprintf(call->label + length, sizeof(call->label) - length, format, arguments);
	va_end(arguments);
	call->event->call.label = call->label;
}

void label_add_size(struct preset_call *call, const struct size_rule *rules)
{
	const struct trace_numbers *args = &call->event->call.args;
	const struct size_rule *rule = rules;
	uint64_t size;

	while (rule->pattern && fnmatch(rule->pattern, call->symbol, FNM_EXTMATCH) != 0)
		rule++;
	if (!rule->pattern || MAX(rule->first, rule->second) > args->count)
		return;
	if (!__builtin_mul_overflow(args->items[rule->first - 1], rule->unit, &size) &&
	    !__builtin_mul_overflow(size, rule->second ? args->items[rule->second - 1] : 1, &size))
		label_add(call, "%" PRIu64 " bytes", size);
}

void label_add_status(struct preset_call *call, const struct status_name *names)
{
	uint32_t code = call->event->call.result;

	if (!(call->event->call.flags & TRACE_CALL_HAS_RESULT) || !code)
		return;
	while (names->name && names->code != code)
		names++;
	if (names->name)
		label_add(call, "%s", names->name);
	else
		label_add(call, "error %u", code);
}

bool name_matches_any(const char *name, const char *const *patterns)
{
	while (*patterns && fnmatch(*patterns, name, 0) != 0)
		patterns++;
	return *patterns;
}
