#include "probes/probe_cost.h"

#include "arch/abi.h"
#include "base/clock.h"

#include <fcntl.h>
#include <link.h>
#include <math.h>

#define BATCHES 7
#define BATCH_CALLS 32
#define IDLE_PROBES 64 /* so many that the cost of their set is small beside theirs */
#define QUOTE(text) #text
#define QUOTE_VALUE(macro) QUOTE(macro)

const struct probe_costs probe_costs_of_slow_machine = {
	.emulated = 1000, .stepped = 12000, .returned = 1000, .placed = 10000
};

void cost_emulated(void), cost_stepped(void), cost_returned(void), cost_idle(void),
	cost_idle_end(void);
__asm__(".pushsection .text\n"
	"cost_emulated: " ARCH_EMULATED_FUNCTION "cost_returned: " ARCH_EMULATED_FUNCTION
	"cost_stepped: " ARCH_STEPPED_FUNCTION
	"cost_idle: .rept " QUOTE_VALUE(IDLE_PROBES) "\n" ARCH_EMULATED_FUNCTION ".endr\n"
						     "cost_idle_end: .popsection");

/* The first object is the program. Turns *data from an address into an offset in its file. */
static int to_file_offset(struct dl_phdr_info *program, size_t size UNUSED, void *data)
{
	uint64_t *place = data, address = *place - program->dlpi_addr;

	for (size_t i = 0; i < program->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &program->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			*place = address - segment->p_vaddr + segment->p_offset;
	}
	return 1;
}

static struct probe probe_on(void (*function)(void))
{
	struct probe probe = { .offset = (uintptr_t)function, .cookie = 1 };

	dl_iterate_phdr(to_file_offset, &probe.offset);
	return probe;
}

/* Of the fastest batch: the others were disturbed. */
static double time_calls(void (*volatile function)(void))
{
	double best = INFINITY;

	for (int batch = 0; batch < BATCHES; batch++) {
		uint64_t start = clock_now();

		for (int i = 0; i < BATCH_CALLS; i++)
			function();
		best = fmin(best, (double)(clock_now() - start) / BATCH_CALLS);
	}
	return best;
}

int probe_costs_measure(struct prober *prober, const char *program, bool return_probes,
			struct probe_costs *costs, struct error *error)
{
	struct probe probes[3 + IDLE_PROBES] = { probe_on(cost_returned), probe_on(cost_emulated),
						 probe_on(cost_stepped) };
	AUTO_CLOSE int self = open("/proc/self/exe", O_PATH | O_CLOEXEC);
	struct probe_request request = { .program = program,
					 .pid = getpid(),
					 .file_fd = self,
					 .path = program_invocation_short_name,
					 .probes = probes,
					 .count = ARRAY_SIZE(probes) };
	struct probe_set *entries, *returns = NULL;
	uint64_t start_ns;
	int result;

	if (self < 0)
		return error_set(error, errno, "cannot open /proc/self/exe: %m");
	for (size_t i = 0; i < IDLE_PROBES; i++) {
		probes[3 + i] = probe_on(cost_idle);
		probes[3 + i].offset +=
			i * ((uintptr_t)cost_idle_end - (uintptr_t)cost_idle) / IDLE_PROBES;
	}
	start_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	result = probe_set_attach(prober, &request, &entries, error);
	if (result < 0)
		return result;
	costs->placed =
		(double)(clock_read(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (double)request.count;
	request.at_return = true;
	request.count = 1;
	if (return_probes)
		result = probe_set_attach(prober, &request, &returns, error);
	if (result == 0) {
		costs->emulated = time_calls(cost_emulated);
		costs->stepped = time_calls(cost_stepped);
		costs->returned =
			returns ? fmax(0, time_calls(cost_returned) - costs->emulated) : 0;
	}
	if (returns)
		probe_set_close(returns);
	probe_set_close(entries);
	return result;
}
