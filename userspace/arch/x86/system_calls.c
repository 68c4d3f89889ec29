#include "arch/system_calls.h"

#include "base/macros.h"

#define URETPROBE 335
#define UPROBE 336

static const char *const native[] = {
#include <system_calls_64.h>
};

static const char *const compat[] = {
#include <system_calls_32.h>
};

const char *system_call_name(bool is_compat, unsigned int number)
{
	if (is_compat)
		return number < ARRAY_SIZE(compat) ? compat[number] : NULL;
	return number < ARRAY_SIZE(native) ? native[number] : NULL;
}

bool system_call_is_of_probes(bool is_compat, unsigned int number)
{
	return !is_compat && (number == URETPROBE || number == UPROBE);
}
