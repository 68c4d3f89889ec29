#include "pipeline/kernel_support.h"

#include "base/cleanup.h"
#include "base/io.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define BTF_PATH "/sys/kernel/btf/vmlinux"

static bool has_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2];

	return syscall(SYS_capget, &header, sets) == 0 &&
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

int kernel_check_privileges(struct error *error)
{
	AUTO_CLOSE int map = -1;

	if (!has_capability(CAP_SYS_ADMIN) &&
	    !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return error_set(error, EPERM,
				 "tracing needs privileges that we lack; run as root, or use "
				 "`tracectl start` with the daemon");
	map = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, getpagesize(), NULL);
	if (map == -EPERM || map == -ENOSYS)
		return error_set(
			error, map,
			"BPF is refused here (%m), as it is in most containers; run as root on "
			"the host");
	return 0;
}

int kernel_check_btf(struct error *error)
{
	struct stat status;

	if (stat(BTF_PATH, &status) == 0 && status.st_size > 0)
		return 0;
	return error_set(error, ENOTSUP,
			 "the kernel has no BTF (" BTF_PATH " is missing); boot one built with "
			 "CONFIG_DEBUG_INFO_BTF=y");
}

int kernel_check_lockdown(struct error *error)
{
	AUTO_FREE char *modes = NULL;

	if (read_file_at(AT_FDCWD, "/sys/kernel/security/lockdown", 4096, &modes, NULL) < 0 ||
	    !strstr(modes, "[confidentiality]"))
		return 0;
	return error_set(
		error, EPERM,
		"the kernel's lockdown is at \"confidentiality\", which forbids tracing; boot "
		"with lockdown=integrity");
}

int kernel_support_explain(int code, const char *what, struct error *error)
{
	int r = kernel_check_privileges(error) ?: kernel_check_btf(error) ?: kernel_check_lockdown(error);

	if (r < 0)
		return r;
	if (abs(code) == EMFILE || abs(code) == ENOMEM)
		return error_set(error, code,
				 "cannot load %s: %m; raise the limit, or stop a capture", what);
	return error_set(
		error, code,
		"the kernel refused %s: %m; Linux 6.1 or later is needed, and TRACECTL_DEBUG=1 "
		"shows its reasons",
		what);
}

static void set_logging(void)
{
	if (!getenv("TRACECTL_DEBUG"))
		libbpf_set_print(NULL);
}

void kernel_support_set_logging(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, set_logging);
}
