#include "probes/prober.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/vec.h"
#include "probes/async_detach.h"
#include "probes/attach_thread.h"
#include "probes/uprobe_multi.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

/* Far longer than any program runs, even on a busy machine. */
#define GRACE_PATIENCE_NS (500 * NS_PER_MS)
/* A set is split around each probe that the kernel refuses, up to this many pieces. */
#define MAX_PIECES 256
#define KERNEL_ENOTSUPP 524

struct probe_set {
	struct prober *prober;
	VEC(struct piece) pieces;
};

struct prober {
	struct bpf_object *object;
	bool has_multi, has_sessions;

	pthread_mutex_t lock;
	struct tracefs *tracefs; /* opened at the first need */
	struct async_detach *detach;
};

static bool multi_is_wanted(void)
{
	const char *way = getenv("TRACECTL_ATTACH");

	return !way || !streq(way, "tracefs");
}

int prober_check_host(struct prober_support *support, struct error *error)
{
	CLEANUP(tracefs_freep) struct tracefs *tracefs = NULL;

	support->multi = multi_is_wanted() && uprobe_multi_works(ATTACH_UPROBE_MULTI);
	support->sessions = support->multi && uprobe_multi_works(ATTACH_UPROBE_SESSION);
	return support->multi ? 0 : tracefs_open(&tracefs, error);
}

static void prepare_programs(const struct prober *prober)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, prober->object) {
		const char *name = bpf_program__name(program);

		if (bpf_program__type(program) != BPF_PROG_TYPE_KPROBE)
			continue;
		if (text_ends_with(name, "_multi")) {
			bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
			bpf_program__set_autoload(program, prober->has_multi);
		} else if (text_ends_with(name, "_session")) {
			bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_SESSION);
			bpf_program__set_autoload(program, prober->has_sessions);
		}
	}
}

int prober_new(struct bpf_object *object, struct prober **out, struct error *error)
{
	struct prober_support support;
	struct prober *prober;
	int result = prober_check_host(&support, error);

	if (result < 0)
		return result;
	prober = xcalloc(1, sizeof(*prober));
	*prober = (struct prober){ .object = object,
				   .has_multi = support.multi,
				   .has_sessions = support.sessions,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .detach = async_detach_new() };
	prepare_programs(prober);
	*out = prober;
	return 0;
}

bool prober_has_links(const struct prober *prober)
{
	return prober->has_multi;
}

bool prober_has_sessions(const struct prober *prober)
{
	return prober->has_sessions;
}

void prober_free(struct prober *prober)
{
	if (!prober)
		return;
	async_detach_free(prober->detach);
	tracefs_free(prober->tracefs);
	free(prober);
}

static int program_fd(const struct prober *prober, const char *name, const char *suffix)
{
	AUTO_FREE char *full = xasprintf("%s_%s", name, suffix);
	const struct bpf_program *program = bpf_object__find_program_by_name(prober->object, full);

	return program ? bpf_program__fd(program) : -ENOENT;
}

/* `tid` is 0 for a link, and -1 for an event of all processes. */
static int attach_piece(struct probe_set *set, const struct probe_request *request, pid_t tid)
{
	struct prober *prober = set->prober;
	struct piece piece = { .link_fd = -1 };
	int result;

	if (tid)
		result = uprobe_event_attach(
			prober->tracefs, program_fd(prober, request->program, "event"),
			bpf_object__find_map_fd_by_name(prober->object, "probe_cookies"), request,
			tid, &piece.event);
	else
		result = piece.link_fd =
			uprobe_multi_attach(program_fd(prober, request->program,
						       request->session ? "session" : "multi"),
					    request);
	if (result < 0)
		return result;
	vec_push(&set->pieces, piece);
	return 0;
}

/* One instruction that the kernel dislikes fails them all, and it does not say which. */
static int attach_around_refusals(struct probe_set *set, const struct probe_request *request,
				  pid_t tid)
{
	struct probe_request half = *request;
	int result = attach_piece(set, request, tid);

	if ((result != -KERNEL_ENOTSUPP && result != -EOPNOTSUPP && result != -ENOEXEC) ||
	    !request->refused || set->pieces.count >= MAX_PIECES)
		return result;
	if (request->count == 1) {
		request->refused(request->context, request->probes);
		return 0;
	}
	half.count = request->count / 2;
	result = attach_around_refusals(set, &half, tid);
	half.probes += half.count;
	half.count = request->count - half.count;
	return result ?: attach_around_refusals(set, &half, tid);
}

static int need_tracefs(struct prober *prober, struct error *error)
{
	LOCK_SCOPE(&prober->lock);

	return prober->tracefs ? 0 : tracefs_open(&prober->tracefs, error);
}

static int explain(int result, const struct probe_request *request, struct error *error)
{
	const char *remedy = "";

	if (result == -KERNEL_ENOTSUPP)
		result = -EOPNOTSUPP;
	if (result == -EMFILE)
		remedy = "; raise the limit with ulimit -n, or trace fewer processes";
	else if (result == -EPERM || result == -EACCES)
		remedy = "; run as root";
	else if (result == -E2BIG)
		remedy = "; choose fewer functions";
	else if (result == -EIO)
		remedy = "; its file system does not support uprobes";
	if (!request->pid)
		return error_set(error, result, "cannot probe %s: %m%s", request->path, remedy);
	return error_set(error, result, "cannot probe %s in pid %d: %m%s", request->path,
			 request->pid, remedy);
}

int probe_set_attach(struct prober *prober, const struct probe_request *request,
		     struct probe_set **out, struct error *error)
{
	pid_t tid = request->pid ? attach_thread_of(request->pid) : -1;
	/* A link can only be tied to the first thread. */
	bool by_link = prober->has_multi && (!request->pid || tid == request->pid);
	struct probe_set *set;
	int result;

	if (!tid)
		return explain(-ESRCH, request, error);
	if (request->session && !by_link)
		return explain(-EOPNOTSUPP, request, error);
	result = by_link ? 0 : need_tracefs(prober, error);
	if (result < 0)
		return result;
	set = xcalloc(1, sizeof(*set));
	set->prober = prober;
	result = attach_around_refusals(set, request, by_link ? 0 : tid);
	if (result < 0) {
		probe_set_close(set);
		return explain(result, request, error);
	}
	*out = set;
	return 0;
}

void probe_set_close(struct probe_set *set)
{
	if (!set)
		return;
	vec_foreach(piece, &set->pieces)
		async_detach_add(set->prober->detach, *piece);
	vec_free(&set->pieces);
	free(set);
}

uint64_t prober_stranger_hits(const struct prober *prober)
{
	uint64_t hits = 0;

	bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(prober->object, "stranger_hits"),
			    &(uint32_t){ 0 }, &hits);
	return hits;
}

bool prober_is_backed_up(struct prober *prober)
{
	return async_detach_backed_up(prober->detach);
}

void prober_wait(struct prober *prober)
{
	async_detach_wait(prober->detach, GRACE_PATIENCE_NS);
}

void prober_wait_removed(struct prober *prober)
{
	async_detach_wait(prober->detach, 0);
}
