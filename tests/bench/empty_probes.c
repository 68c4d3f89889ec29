/*
 * The floor for a timed call: an entry probe and a return probe whose BPF program does nothing.
 * With "entry", only the first. They stay until standard input ends.
 */
#include "bpf/abi/events_calls.h"
#include "probes/prober.h"

#include "calls.skel.h"

#include <fcntl.h>

static int attach(struct calls_bpf *bpf, struct probe_request *request, bool entry_only,
		  struct error *error)
{
	struct probe_set *entries, *returns = NULL;
	struct bpf_program *program;
	struct prober *prober;
	int r = prober_new(bpf->obj, &prober, error);

	if (r < 0)
		return r;
	bpf_object__for_each_program(program, bpf->obj)
		if (!strstr(bpf_program__name(program), request->program))
			bpf_program__set_autoload(program, false);
	if (calls_bpf__load(bpf) < 0)
		return error_set(error, errno, "cannot load the BPF program: %m");
	r = probe_set_attach(prober, request, &entries, error);
	if (r < 0)
		return r;
	request->at_return = true;
	r = entry_only ? 0 : probe_set_attach(prober, request, &returns, error);
	if (r == 0) {
		puts("attached");
		fflush(stdout);
		while (getchar() != EOF)
			;
		probe_set_close(returns);
	}
	probe_set_close(entries);
	prober_free(prober);
	return r;
}

int main(int argc, char **argv)
{
	struct probe probe = { .cookie = 1 };
	struct probe_request request = { .program = "calls_empty", .probes = &probe, .count = 1 };
	struct error error = { "cannot open the BPF program" };
	struct calls_bpf *bpf;
	int r;

	if (argc != 4 && argc != 5) {
		fprintf(stderr, "usage: %s PID FILE OFFSET [entry]\n", argv[0]);
		return 2;
	}
	request.pid = atoi(argv[1]);
	request.path = argv[2];
	request.file_fd = open(argv[2], O_PATH | O_CLOEXEC);
	probe.offset = strtoull(argv[3], NULL, 0);
	bpf = calls_bpf__open();
	r = bpf ? attach(bpf, &request, argc == 5, &error) : -1;
	if (r < 0)
		fprintf(stderr, "%s\n", error.text);
	calls_bpf__destroy(bpf);
	return r < 0;
}
