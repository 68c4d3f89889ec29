#include "stacks/kernel_names.h"

#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>

bool kernel_symbol_parse(char *text, struct kernel_symbol *symbol)
{
	char *plus = strchr(text, '+'), *module;

	if (!plus)
		return false;
	*plus = '\0';
	module = strchr(plus + 1, '[');
	if (module)
		module[strcspn(module, "]")] = '\0';
	*symbol = (struct kernel_symbol){ .name = text,
					  .module = module ? module + 1 : NULL,
					  .within = strtoull(plus + 1, NULL, 16) };
	return true;
}

bool kernel_names_find(const struct kernel_names *names, uint64_t address,
		       struct kernel_symbol *symbol)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));

	return bpf_prog_test_run_opts(names->program, &run) == 0 && (int)run.retval > 0 &&
	       kernel_symbol_parse(names->text, symbol);
}
