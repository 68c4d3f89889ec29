#include "runtimes/unwalked.h"

#include "base/text.h"

#include <fnmatch.h>

static const struct {
	const char *files, *language, *remedy;
} known[] = {
	{ "libcoreclr.so", ".NET", "start it with DOTNET_PerfMapEnabled=1, unless you have" },
	{ "beam.smp", "Erlang and Elixir", "start it with +JPperf true, unless you have" },
	{ "?(lib)mono?(-)sgen*", "Mono", "start it with --jitmap, unless you have" },
	{ "?(lib)luajit?([-.]*)", "LuaJIT",
	  "a build with -DLUAJIT_USE_PERFTOOLS names its compiled traces" },
	{ "?(lib)lua5.*", "Lua", "use a profiler of Lua's own for those" },
	{ "?(lib)perl?([5.]*)", "Perl", "use a profiler of Perl's own, such as Devel::NYTProf" },
};

void unwalked_runtime_tell(const char *path, const struct notifier *notifier)
{
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (fnmatch(known[i].files, path_base(path), FNM_EXTMATCH) == 0)
			notify(notifier, "the stacks of %s do not name its %s functions; %s", path,
			       known[i].language, known[i].remedy);
}
