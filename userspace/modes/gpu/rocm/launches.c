#include "modes/gpu/rocm/launches.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "modes/gpu/rocm/completions.h"
#include "modes/gpu/rocm/kernel_names.h"

#define HURRY_NS (15 * NS_PER_MS)
#define RECENT_PACKETS 16384 /* of a queue, among which one is not written twice */
#define MAX_QUEUES 256	     /* of a process; past that, they are forgotten */

struct recent_packet {
	uint32_t lap : 31; /* counting from 1 */
	uint32_t is_own : 1;
};

struct launcher {
	struct process *process;
	struct kernel_names names;
	struct completions completions;
	struct idmap queues;		       /* to their recent packets */
	VEC(struct rocm_packet_event) covered; /* which await their thread's stack */
};

static void forget_queues(struct launcher *launcher)
{
	idmap_foreach(entry, &launcher->queues)
		free(entry->pointer);
	idmap_clear(&launcher->queues);
}

static void launcher_free(struct launcher *launcher)
{
	kernel_names_clear(&launcher->names);
	completions_clear(&launcher->completions);
	forget_queues(launcher);
	vec_free(&launcher->covered);
	process_unref(launcher->process);
	free(launcher);
}

void launches_unwatch(struct launches *launches, pid_t pid, uint64_t time_ns)
{
	idmap_foreach(entry, &launches->processes) {
		struct launcher *launcher = entry->pointer;

		if ((!pid || launcher->process->pid == pid) && !launcher->completions.unwatched_ns)
			launcher->completions.unwatched_ns = time_ns;
	}
}

static struct launcher *find_launcher(struct launches *launches, const struct event_header *event,
				      uint64_t instance)
{
	struct launcher *launcher = idmap_get_pointer(&launches->processes, instance);
	struct process *process;

	if (launcher)
		return launcher;
	process = pipeline_process(launches->reader.host->pipeline, event->tid, event->time_ns);
	if (!process)
		return NULL;
	launcher = xcalloc(1, sizeof(*launcher));
	launcher->process = process_ref(process);
	launcher->names = (struct kernel_names){ .reader = &launches->reader, .process = process };
	launcher->completions = (struct completions){ .reader = &launches->reader,
						      .process = process,
						      .kfd = launches->kfd,
						      .instance = instance };
	idmap_set_pointer(&launches->processes, instance, launcher);
	return launcher;
}

static struct recent_packet *recent_slot(struct launcher *launcher, struct rocm_place place)
{
	struct recent_packet *recent = idmap_get_pointer(&launcher->queues, place.queue);

	if (!recent) {
		if (launcher->queues.count >= MAX_QUEUES)
			forget_queues(launcher);
		recent = xcalloc(RECENT_PACKETS, sizeof(*recent));
		idmap_set_pointer(&launcher->queues, place.queue, recent);
	}
	return &recent[place.index % RECENT_PACKETS];
}

static void write_dispatch(struct launcher *launcher, const struct rocm_packet_event *packet,
			   uint32_t stack)
{
	const struct mode_host *host = launcher->names.reader->host;
	struct recent_packet *seen = recent_slot(launcher, packet->place);
	struct recent_packet now = { packet->place.index / RECENT_PACKETS + 1,
				     !(packet->flags & ROCM_COVERED) };
	bool again = seen->lap == now.lap;

	if (again && (seen->is_own || !now.is_own))
		return;
	*seen = now;
	trace_write(
		host->writer,
		&(struct trace_event){
			.kind = TRACE_GPU_DISPATCH,
			.time_ns = packet->header.time_ns,
			.thread = pipeline_thread(host->pipeline, packet->header.tid,
						  packet->header.time_ns),
			.gpu_dispatch = { kernel_names_function(&launcher->names, packet), stack,
					  packet->place.queue, packet->place.index, packet->grid[0],
					  packet->grid[1], packet->grid[2], packet->workgroup[0],
					  packet->workgroup[1], packet->workgroup[2],
					  (packet->flags & ROCM_ORDERED ? TRACE_GPU_ORDERED : 0) |
						  (again ? TRACE_GPU_AGAIN : 0) } },
		TRACE_QUEUED);
}

/* Those of thread `tid`, or with 0 those from before `until_ns`, whose stack was lost. */
static void write_covered(struct launcher *launcher, uint32_t tid, uint32_t stack,
			  uint64_t until_ns)
{
	struct trace_writer *writer = launcher->names.reader->host->writer;
	size_t kept = 0;

	vec_foreach(packet, &launcher->covered) {
		if (packet->header.tid == tid || packet->header.time_ns < until_ns)
			write_dispatch(
				launcher, packet,
				stack ?: trace_define_stack(writer, NULL, 0, TRACE_PARTIAL_BUSY));
		else
			launcher->covered.items[kept++] = *packet;
	}
	launcher->covered.count = kept;
}

static void decode_packet(struct launcher *launcher, const struct rocm_packet_event *packet,
			  size_t size)
{
	struct pipeline *pipeline = launcher->names.reader->host->pipeline;
	uint32_t stack =
		size > sizeof(*packet) ? pipeline_stack(pipeline, &packet->header, size) : 0;

	if (packet->signal)
		completions_await(&launcher->completions, packet);
	if (packet->flags & ROCM_COVERED) {
		if (packet->flags & ROCM_DISPATCH)
			vec_push(&launcher->covered, *packet);
		return;
	}
	write_covered(launcher, packet->header.tid, stack, 0);
	if (packet->flags & ROCM_DISPATCH)
		write_dispatch(launcher, packet, stack);
}

static void warn_of_trouble(const struct mode_host *host, const struct rocm_trouble_event *event)
{
	const struct process *process =
		pipeline_process(host->pipeline, event->header.tid, event->header.time_ns);

	notify(host->notifier, "GPU launches of process %d are counted as lost: %s",
	       process ? process->pid : 0,
	       event->trouble & ROCM_UNKNOWN_LAYOUT
		       ? "its HSA runtime has queues of an unknown layout; trace its calls with "
			 "--function @hip"
		       : "a queue's ring cannot be read; if it is in VRAM, unset "
			 "HSA_ALLOCATE_QUEUE_DEV_MEM");
}

void launches_decode(struct launches *launches, const struct event_header *event, size_t size)
{
	const struct rocm_packet_event *packet = (const void *)event;
	const struct rocm_kernel_event *kernel = (const void *)event;
	const struct rocm_stamps_event *stamps = (const void *)event;
	struct launcher *launcher;

	if (event->kind == ROCM_EVENT_PACKET && size >= sizeof(*packet)) {
		launcher = find_launcher(launches, event, packet->instance);
		if (launcher)
			decode_packet(launcher, packet, size);
		else
			trace_write(launches->reader.host->writer,
				    &(struct trace_event){ .kind = TRACE_LOST,
							   .time_ns = event->time_ns,
							   .lost = { MODE_GPU, 1 } },
				    TRACE_QUEUED);
	} else if (event->kind == ROCM_EVENT_KERNEL && size >= sizeof(*kernel)) {
		launcher = find_launcher(launches, event, kernel->instance);
		if (launcher)
			kernel_names_add(&launcher->names, kernel);
	} else if (event->kind == ROCM_EVENT_STAMPS && size >= sizeof(*stamps)) {
		launcher = idmap_get_pointer(&launches->processes, stamps->instance);
		if (launcher)
			completions_stamp(&launcher->completions, stamps);
	} else if (event->kind == ROCM_EVENT_TROUBLE && size >= sizeof(struct rocm_trouble_event)) {
		warn_of_trouble(launches->reader.host, (const void *)event);
	}
}

static void start_reading(struct launches *launches, uint64_t covered_until_ns)
{
	bool awaits_stamps = false;

	idmap_foreach(entry, &launches->processes) {
		struct launcher *launcher = entry->pointer;

		write_covered(launcher, 0, 0, covered_until_ns);
		kernel_names_look_up(&launcher->names, launches->processes_table);
		completions_poll(&launcher->completions, launches->signals_table);
		awaits_stamps |= launcher->completions.awaited.count > 0;
	}
	launches->awaits_stamps = awaits_stamps;
}

static void forget_the_gone(struct launches *launches)
{
	const struct pipeline *pipeline = launches->reader.host->pipeline;
	AUTO_VEC VEC(uint64_t) instances = { 0 };

	idmap_foreach(entry, &launches->processes) {
		const struct launcher *launcher = entry->pointer;

		if (!pipeline_remembers(pipeline, launcher->process->serial) &&
		    !launcher->names.unfinished && !launcher->completions.is_polling)
			vec_push(&instances, entry->key);
	}
	vec_foreach(instance, &instances) {
		launcher_free(idmap_get_pointer(&launches->processes, *instance));
		idmap_remove(&launches->processes, *instance);
	}
}

void launches_tick(struct launches *launches, uint64_t decoded_ns)
{
	reader_finish(&launches->reader, decoded_ns);
	forget_the_gone(launches);
	start_reading(launches, decoded_ns - MIN(decoded_ns, NS_PER_SEC));
}

void launches_hurry(struct launches *launches, uint64_t decoded_ns)
{
	uint64_t deadline_ns = clock_now() + HURRY_NS;

	reader_hurry(&launches->reader, decoded_ns, deadline_ns);
	start_reading(launches, 0);
	reader_hurry(&launches->reader, decoded_ns, deadline_ns);
}

void launches_settle(struct launches *launches)
{
	reader_settle(&launches->reader);
	start_reading(launches, UINT64_MAX);
	reader_settle(&launches->reader);
}

void launches_clear(struct launches *launches)
{
	reader_clear(&launches->reader);
	idmap_foreach(entry, &launches->processes)
		launcher_free(entry->pointer);
	idmap_clear(&launches->processes);
}
