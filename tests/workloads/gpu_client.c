/*
 * Drives /dev/fakegpu. Each argument, or with none each line of input, is one step:
 *
 *	draw|copy|foreign MICROSECONDS [AFTER [AFTER]]	a job; 0 microseconds: until "release"
 *	fence						a fence that no job signals
 *	signal N, wait N				N and AFTER count our jobs and fences from 1
 *	release RING, flush RING
 *	move BYTES FROM TO
 *	interrupt CLIENT SOURCE DATA DATA
 *	sleep MILLISECONDS
 *
 * It prints its pid first, and "ok" after each line of input.
 */
#include "fakegpu.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MAX_HANDLES 4096
#define FRAME __attribute__((noinline))

static int device;
static unsigned int handles[MAX_HANDLES], handle_count = 1;

static inline __attribute__((always_inline)) int request(unsigned long command, long argument)
{
	int result = ioctl(device, command, argument);

	if (result < 0)
		err(1, "request %#lx", command);
	return result;
}

static unsigned int handle(unsigned long number)
{
	if (number >= handle_count)
		errx(2, "there is no job or fence %lu", number);
	return handles[number];
}

static inline __attribute__((always_inline)) void submit(int ring, const unsigned long *n)
{
	struct fakegpu_job job = { ring, n[0], { handle(n[1]), handle(n[2]) } };

	handles[handle_count++] = request(FAKEGPU_SUBMIT, (long)&job);
}

FRAME void draw_frame(const unsigned long *n)
{
	submit(FAKEGPU_GFX, n);
}

FRAME void upload_texture(const unsigned long *n)
{
	submit(FAKEGPU_SDMA, n);
}

FRAME void wait_for_gpu(const unsigned long *n)
{
	request(FAKEGPU_WAIT, handle(n[0]));
}

FRAME void step(char *line)
{
	const char *verb = strsep(&line, " \n");
	unsigned long n[4] = { 0 };

	for (int i = 0; line && i < 4; i++)
		n[i] = strtoul(line, &line, 0);
	if (handle_count == MAX_HANDLES)
		errx(2, "too many jobs");

	if (!strcmp(verb, "draw"))
		draw_frame(n);
	else if (!strcmp(verb, "copy"))
		upload_texture(n);
	else if (!strcmp(verb, "foreign"))
		submit(FAKEGPU_FOREIGN, n);
	else if (!strcmp(verb, "fence"))
		handles[handle_count++] = request(FAKEGPU_NEW_FENCE, 0);
	else if (!strcmp(verb, "signal"))
		request(FAKEGPU_SIGNAL, handle(n[0]));
	else if (!strcmp(verb, "wait"))
		wait_for_gpu(n);
	else if (!strcmp(verb, "release"))
		request(FAKEGPU_RELEASE, n[0]);
	else if (!strcmp(verb, "flush"))
		request(FAKEGPU_FLUSH, n[0]);
	else if (!strcmp(verb, "move"))
		request(FAKEGPU_MOVE, (long)&(struct fakegpu_move){ n[0], n[1], n[2] });
	else if (!strcmp(verb, "interrupt"))
		request(FAKEGPU_INTERRUPT,
			(long)&(struct fakegpu_interrupt){
				n[0], n[1], FAKEGPU_PASID_BASE + getpid(), { n[2], n[3] } });
	else if (!strcmp(verb, "sleep"))
		usleep(n[0] * 1000);
	else
		errx(2, "unknown step '%s'", verb);
}

int main(int argc, char **argv)
{
	char line[128];

	device = open("/dev/fakegpu", O_RDWR);
	if (device < 0)
		err(1, "/dev/fakegpu");
	setlinebuf(stdout);
	printf("%d\n", getpid());
	for (int i = 1; i < argc; i++)
		step(argv[i]);
	while (argc == 1 && fgets(line, sizeof(line), stdin)) {
		step(line);
		puts("ok");
	}
	return 0;
}
