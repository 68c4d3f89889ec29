/*
 * Uses a queue of the real HSA runtime by hand. Its kernels are in no code object.
 *
 *	batch	five dispatches and a barrier, under one ring of the doorbell
 *	plain	one dispatch with a signal, on a queue that makes no stamps
 *	layout	three rings of a doorbell whose queue is laid out in another way
 *	vram	three dispatches in a ring that the host cannot read
 *	COUNT	so many dispatches, each with a signal, and all under one ring of the doorbell
 */
#include <err.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KERNEL_OBJECT 0x1000

static hsa_status_t keep_last(hsa_agent_t agent, void *last)
{
	*(hsa_agent_t *)last = agent;
	return HSA_STATUS_SUCCESS;
}

static uint64_t write_packet(hsa_queue_t *queue, int type, uint32_t grid, hsa_signal_t signal)
{
	uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
	hsa_kernel_dispatch_packet_t *packet =
		(hsa_kernel_dispatch_packet_t *)queue->base_address + index;

	if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH)
		*packet = (hsa_kernel_dispatch_packet_t){ .header = HSA_PACKET_TYPE_INVALID,
							  .workgroup_size_x = 1,
							  .workgroup_size_y = 1,
							  .workgroup_size_z = 1,
							  .grid_size_x = grid,
							  .kernel_object = KERNEL_OBJECT };
	packet->completion_signal = signal;
	__atomic_store_n(&packet->header, type | 1 << HSA_PACKET_HEADER_BARRIER, __ATOMIC_RELEASE);
	return index;
}

__attribute__((noinline)) void launch(hsa_queue_t *queue, const char *how)
{
	amd_queue_t *inside = (amd_queue_t *)queue;
	hsa_signal_t done, none = { 0 };

	hsa_signal_create(1, 0, NULL, &done);
	if (!strcmp(how, "batch")) {
		for (int i = 1; i <= 5; i++)
			write_packet(queue, HSA_PACKET_TYPE_KERNEL_DISPATCH, i, none);
		hsa_signal_store_relaxed(queue->doorbell_signal,
					 write_packet(queue, HSA_PACKET_TYPE_BARRIER_AND, 0, done));
	} else if (atoi(how)) {
		for (int i = atoi(how); i; i--) {
			hsa_signal_t own;

			if (hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &own))
				errx(1, "cannot make a signal");
			write_packet(queue, HSA_PACKET_TYPE_KERNEL_DISPATCH, 1, own);
		}
		hsa_signal_store_relaxed(queue->doorbell_signal,
					 write_packet(queue, HSA_PACKET_TYPE_BARRIER_AND, 0, done));
	} else if (!strcmp(how, "plain")) {
		hsa_signal_store_screlease(
			queue->doorbell_signal,
			write_packet(queue, HSA_PACKET_TYPE_KERNEL_DISPATCH, 1, done));
	} else {
		if (!strcmp(how, "layout"))
			inside->read_dispatch_id_field_base_byte_offset += 8;
		else
			queue->base_address = (void *)KERNEL_OBJECT;
		for (int i = 0; i < 3; i++)
			hsa_signal_store_screlease(queue->doorbell_signal, i);
		return;
	}
	hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
				  HSA_WAIT_STATE_BLOCKED);
}

int main(int argc, char **argv)
{
	hsa_queue_t *queue;
	hsa_agent_t gpu;

	if (argc != 2 || hsa_init() || hsa_iterate_agents(keep_last, &gpu) ||
	    hsa_queue_create(gpu, atoi(argv[1]) ? 65536 : 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL,
			     UINT32_MAX, UINT32_MAX, &queue))
		errx(1, "cannot make a queue");
	hsa_amd_profiling_set_profiler_enabled(queue, strcmp(argv[1], "plain") != 0);
	launch(queue, argv[1]);
	/* Until the test has seen what it wants. */
	return read(0, argv, 1) < 0;
}
