#include "probes/uprobe_multi.h"

#include "base/alloc.h"
#include "base/procfs.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>

#define LINK_AT_RETURN 1

/* The member of union bpf_attr for BPF_LINK_CREATE. */
struct link_request {
	uint32_t program_fd, target_fd, attach_type, flags;
	uint64_t path, offsets, counter_offsets, cookies;
	uint32_t count, probe_flags, pid, reserved;
};

static int link_create(const struct link_request *request)
{
	int fd = syscall(SYS_bpf, BPF_LINK_CREATE, request, sizeof(*request));

	return fd < 0 ? -errno : fd;
}

static int load_empty_program(int attach_type)
{
	const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = attach_type);

	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", code, ARRAY_SIZE(code), &options);
}

bool uprobe_multi_works(int attach_type)
{
	AUTO_CLOSE int program = load_empty_program(attach_type);
	uint64_t offset = 0;
	struct link_request request = {
		.program_fd = program,
		.attach_type = attach_type,
		.path = (uintptr_t) "/",
		.offsets = (uintptr_t)&offset,
		.count = 1,
	};

	/* A kernel that knows the link gets as far as seeing that "/" is no regular file. */
	if (program < 0 || link_create(&request) != -EBADF)
		return false;
	/* The filter once matched a single thread. The same fix made a negative pid invalid. */
	request.pid = -1;
	return link_create(&request) == -EINVAL;
}

int uprobe_multi_attach(int program_fd, const struct probe_request *request)
{
	AUTO_FREE uint64_t *offsets = xcalloc(request->count, sizeof(*offsets));
	AUTO_FREE uint64_t *cookies = xcalloc(request->count, sizeof(*cookies));
	AUTO_FREE uint64_t *semaphores = xcalloc(request->count, sizeof(*semaphores));
	struct proc_path path = proc_fd_link(request->file_fd);

	for (size_t i = 0; i < request->count; i++) {
		offsets[i] = request->probes[i].offset;
		cookies[i] = request->probes[i].cookie;
		semaphores[i] = request->probes[i].semaphore;
	}
	return link_create(&(struct link_request){
		.program_fd = program_fd,
		.attach_type = request->session ? ATTACH_UPROBE_SESSION : ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path.text,
		.offsets = (uintptr_t)offsets,
		.counter_offsets = (uintptr_t)semaphores,
		.cookies = (uintptr_t)cookies,
		.count = request->count,
		.probe_flags = request->at_return ? LINK_AT_RETURN : 0,
		.pid = request->pid,
	});
}
