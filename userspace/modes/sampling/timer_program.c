#include "modes/sampling/timer_program.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "pipeline/kernel_types.h"

#include "sampling.skel.h"

#include <fcntl.h>

DEFINE_CLEANUP(struct sampling_bpf *, sampling_bpf__destroy)

/* Only the descriptors are kept: libbpf's copies of the code and its types are most of a MB. */
int timer_program_load(const struct core_object *core, struct timer_program **out,
		       struct error *error)
{
	CLEANUP(sampling_bpf__destroyp)
	struct sampling_bpf *skeleton = sampling_bpf__open_opts(kernel_types_options());
	AUTO_CLOSE int fd = -1;
	int phases_fd, r;

	if (!skeleton)
		return error_set(error, errno, "cannot open the sampling program: %m");
	r = core_object_share(core, skeleton->obj, "the sampling program", error);
	if (r < 0)
		return r;
	fd = fcntl(bpf_program__fd(skeleton->progs.tracectl_sample), F_DUPFD_CLOEXEC, 0);
	phases_fd =
		fd < 0 ? fd : fcntl(bpf_map__fd(skeleton->maps.timer_phases), F_DUPFD_CLOEXEC, 0);
	if (phases_fd < 0)
		return error_set(error, errno,
				 "cannot keep the sampling program: %m; check `ulimit -n`");
	*out = xmemdup(&(struct timer_program){ take_fd(&fd), phases_fd }, sizeof(**out));
	return 0;
}

void timer_program_free(struct timer_program *program)
{
	if (!program)
		return;
	close(program->fd);
	close(program->phases_fd);
	free(program);
}
