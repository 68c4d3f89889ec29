#include "analysis/memory/owner.h"

#include "base/text.h"

enum role {
	ROLE_UNKNOWN,
	ROLE_OWNER,
	ROLE_TOUCHES, /* it touches pages for its caller, as memset does */
	ROLE_WRAPS,   /* it only passes an allocation on */
	ROLE_ENTRY,   /* all that it calls is the allocator's too */
};

static const char *const entries[] = {
	"malloc",
	"calloc",
	"realloc",
	"reallocarray",
	"free",
	"cfree",
	"memalign",
	"aligned_alloc",
	"posix_memalign",
	"valloc",
	"pvalloc",
	"__libc_*alloc*",
	"__GI___libc_*alloc*",
	"__libc_memalign",
	"__libc_free",
	"__GI___libc_free",
	"__posix_memalign",
	"[mrx]allocx",
	"je_*alloc*",
	"_rjem_*",
	"tc_*alloc*",
	"tc_new*",
	"operator new*",
	"operator delete*",
	"runtime.mallocgc*",
	NULL,
};

static const char *const wrappers[] = {
	/* C++ */
	"*__new_allocator<*>::allocate*",
	"__gnu_cxx::new_allocator<*>::allocate*",
	"std::*allocator<*>::allocate*",
	"std::*allocator_traits<*>::allocate*",
	"allocate",
	"*__libcpp_allocate*",
	"*__libcpp_operator_new*",
	/* Rust */
	"*__rust_alloc*",
	"*__rust_realloc*",
	"*__rdl_*alloc*",
	"*__rg_*alloc*",
	"alloc::alloc::*",
	"<alloc::alloc::Global*",
	"alloc::raw_vec::*",
	"<alloc::raw_vec::*",
	"std::sys::*alloc*",
	"<std::alloc::System*",
	/* The runtimes */
	"runtime.newobject",
	"runtime.newarray",
	"runtime.makeslice*",
	"runtime.growslice",
	"runtime.makemap*",
	"runtime.mapassign*",
	"runtime.hashGrow",
	"runtime.makeBucketArray",
	"runtime.makechan",
	"runtime.convT*",
	"runtime.raw*",
	"runtime.concat*",
	"runtime.slicebyte*",
	"runtime.stringtoslice*",
	"internal/runtime/maps.*",
	"PyMem_*alloc",
	"_PyMem_*alloc",
	"PyObject_*alloc",
	"_PyObject_*alloc",
	"pymalloc_*",
	"ruby_x*alloc*",
	"ruby_sized_x*alloc*",
	"objspace_x*alloc*",
	"os::malloc*",
	"Perl_safesys*alloc",
	/* The usual ones of C programs */
	"xmalloc",
	"xcalloc",
	"xrealloc",
	"g_malloc*",
	"g_realloc*",
	"sqlite3Malloc",
	"sqlite3_malloc*",
	"zmalloc",
	"zcalloc",
	"zrealloc",
	NULL,
};

static const char *const touchers[] = {
	"mem[sc][ep][ty]", "memmove", "mempcpy", "__mem*", "runtime.mem[cm][lo][rv]*", NULL,
};

/* In a stripped copy, their inner functions have no names. */
static const char *const touching_files[] = {
	"libc.so*", "libc-*.so", "ld-musl-*", "libjemalloc*", "libtcmalloc*", NULL,
};

static enum role role_of(struct owners *owners, uint32_t node)
{
	const struct profile *profile = owners->profile;
	uint32_t symbol = profile_node(profile, node)->symbol;
	const char *name = profile->symbols.items[symbol].name;
	const struct trace_object *object = profile_object(profile, symbol);

	vec_extend(&owners->roles, (size_t)symbol + 1);
	if (!owners->roles.items[symbol])
		owners->roles.items[symbol] =
			object->kind != TRACE_OBJECT_FILE  ? ROLE_OWNER
			: text_matches_any(entries, name)  ? ROLE_ENTRY
			: text_matches_any(wrappers, name) ? ROLE_WRAPS
			: text_matches_any(touchers, name) ||
					text_matches_any(touching_files, path_base(object->path))
				? ROLE_TOUCHES
				: ROLE_OWNER;
	return owners->roles.items[symbol];
}

static uint32_t caller_of(const struct owners *owners, uint32_t node)
{
	return profile_node(owners->profile, node)->parent;
}

uint32_t owner_node(struct owners *owners, const struct usage_site *site)
{
	uint32_t innermost = profile_stack(owners->profile, site->last.stack), node = innermost;
	enum role least = usage_is_heap(site) ? ROLE_WRAPS : ROLE_TOUCHES;

	for (uint32_t each = innermost; !usage_is_heap(site) && each;
	     each = caller_of(owners, each))
		if (role_of(owners, each) == ROLE_ENTRY)
			node = each;
	while (node && role_of(owners, node) >= least)
		node = caller_of(owners, node);
	/* A stack that has nothing else, or only a label, stays as it is. */
	return owners->profile->symbols.items[profile_node(owners->profile, node)->symbol].function
		       ? node
		       : innermost;
}

void owners_clear(struct owners *owners)
{
	vec_free(&owners->roles);
}
