#include "modes/calls/value_roots.h"

#include "arch/abi.h"
#include "base/text.h"

#include <fnmatch.h>

static int find_in_usdt(const struct usdt_site *site, const struct expression *expression,
			struct value_recipe *out, struct error *error)
{
	size_t count = site->arguments.count, number = expression_argument(expression);

	if (!count)
		return error_set(error, ENOENT, "it has no arguments");
	if (number >= count)
		return error_set(error, ENOENT, "it has no '%s', only arg0%s%.0zu",
				 expression->root, count > 1 ? " to arg" : "", count - 1);
	out->path = site->arguments.items[number].path;
	out->format = site->arguments.items[number].format;
	return 0;
}

/* By the calling convention, as if all arguments were integers or pointers. */
static int find_in_function(const struct function_sites *sites, const struct expression *expression,
			    struct value_recipe *out, struct error *error)
{
	static const uint8_t c[] = { ARCH_C_ARGUMENTS }, go[] = { ARCH_GO_ARGUMENTS };
	int number = expression_argument(expression);

	if (number < 0)
		return error_set(
			error, ENOENT,
			"there is no DWARF for it, and so no '%s'; use arg0, arg1 and so on, "
			"or install its debug file",
			expression->root);
	if (sites->flags & FUNCTION_GO && (size_t)number >= ARRAY_SIZE(go))
		return error_set(error, ENOENT, "without DWARF it has only arg0 to arg%zu",
				 ARRAY_SIZE(go) - 1);
	if (sites->flags & FUNCTION_GO)
		out->path = path_from(go[number], 0);
	else if ((size_t)number < ARRAY_SIZE(c))
		out->path = path_from(c[number], 0);
	else
		out->path =
			path_load(path_from(UNWIND_REG_SP, ARCH_ENTRY_FRAME),
				  (number - ARRAY_SIZE(c)) * sizeof(uint64_t), sizeof(uint64_t));
	return 0;
}

static int find_untyped(const struct plan_subject *subject, const struct expression *expression,
			struct value_recipe *out, struct error *error)
{
	unsigned int number = expression_argument(expression);

	if (subject->usdt)
		return find_in_usdt(subject->usdt, expression, out, error);
	if (expression_is_of_result(expression))
		out->path = path_from(VALUE_RESULT, 0);
	else if (subject->sites)
		return find_in_function(subject->sites, expression, out, error);
	else if (number < CALL_ARGUMENTS)
		out->path = path_from(number, 0);
	else
		return error_set(error, ENOENT, "it has no '%s', only arg0 to arg%d and result",
				 expression->root, CALL_ARGUMENTS - 1);
	return 0;
}

int value_root_evaluate(const struct plan_subject *subject, const struct expression *expression,
			enum value_use use, struct value_recipe *out, struct error *error)
{
	struct signature *signature = subject->signature;

	if (signature && !(signature->is_variadic &&
			   expression_argument(expression) >= (int)signature->parameters.count))
		return signature_evaluate(signature, expression, use, out, error);
	return find_untyped(subject, expression, out, error)
		       ?: recipe_follow_untyped(out, expression->steps.items,
						expression->steps.count, error);
}

unsigned int system_call_paths(const char *name)
{
	static const struct {
		const char *names;
		unsigned int paths;
	} calls[] = {
		{ "@(open|creat|?(old)?(l)stat?(64)|access|execve|truncate?(64)|chdir|chroot|mkdir|"
		  "rmdir|unlink|readlink|chmod|?(l)chown?(32)|utime?(s)|mknod|statfs?(64)|uselib|"
		  "acct|"
		  "umount?(2)|swapon|swapoff|?(l)@(set|get|list|remove)xattr)",
		  1 << 0 },
		{ "@(openat?(2)|newfstatat|fstatat64|statx|faccessat?(2)|execveat|mkdirat|mknodat|"
		  "unlinkat|readlinkat|fchmodat?(2)|fchownat|futimesat|utimensat?(_time64)|"
		  "name_to_handle_at|inotify_add_watch|open_tree?(_attr)|fspick|mount_setattr|"
		  "@(set|get|list|remove)xattrat|file_[gs]etattr)",
		  1 << 1 },
		{ "@(rename|link|symlink|pivot_root|mount)", 1 << 0 | 1 << 1 },
		{ "symlinkat", 1 << 0 | 1 << 2 },
		{ "@(renameat?(2)|linkat|move_mount)", 1 << 1 | 1 << 3 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (fnmatch(calls[i].names, name, FNM_EXTMATCH) == 0)
			return calls[i].paths;
	return 0;
}
