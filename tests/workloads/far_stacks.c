/*
 * far_stacks SHAPE: stacks that are hard to follow, or to ship. Each shape ends in a tour of
 * functions that lie so far apart that the kernel needs new rules for every one.
 *
 *   huge      under a frame of a megabyte
 *   buried    the same, under 100 KiB of other frames and on a stack of its own; before
 *             the tour it runs warm_up() until its input ends
 *   threaded  once its input ends: huge, in a thread that has 40 KiB of variables of its own
 *   visiting  once its input ends: on the first stack, but called from another
 *   complex   under CFI that only a full interpreter can follow
 */
#include "burn.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define FUNCTION(name, body)                                                          \
	__asm__(".text; .type " #name ", @function\n" #name ": .cfi_startproc\n" body \
		"ret; .cfi_endproc; .size " #name ", . - " #name)

typedef void callback(void);

static char other_stack[2 << 20] __attribute__((aligned(16)));

/* It keeps its old rsp in r13, so that the CFA is there. */
void on_stack(callback *function, char *top);
FUNCTION(on_stack, "push %r13; .cfi_adjust_cfa_offset 8; .cfi_offset %r13, -16\n"
		   "mov %rsp, %r13; .cfi_def_cfa_register %r13\n"
		   "mov %rsi, %rsp; call *%rdi\n"
		   "mov %r13, %rsp; .cfi_def_cfa_register %rsp\n"
		   "pop %r13; .cfi_adjust_cfa_offset -8; .cfi_restore %r13\n");

/* It saves r13 where no compiler does, and overwrites it. */
void hides_r13(callback *function);
FUNCTION(hides_r13, "sub $200, %rsp; .cfi_adjust_cfa_offset 200\n"
		    "mov %r13, (%rsp); .cfi_offset %r13, -208\n"
		    "xor %r13d, %r13d; call *%rdi\n"
		    "mov (%rsp), %r13; .cfi_restore %r13\n"
		    "add $200, %rsp; .cfi_adjust_cfa_offset -200\n");

/* Its CFA is rsp + abs(-96 / 3) % 17 + 1, with its operands put in order by rot and swap. */
void computes_cfa(callback *function);
FUNCTION(computes_cfa, "push %rax\n"
		       ".cfi_escape 0x0f, 13, 0x77, 1, 0x09, 0xa0, 0x33, 0x41, 0x17, 0x1b, 0x19, "
		       "0x16, 0x1d, 0x22, 0x96\n"
		       "call *%rdi\n"
		       "pop %rax; .cfi_def_cfa %rsp, 8\n");

#define STOP(name)                                                      \
	KEPT __attribute__((aligned(128 << 10))) static void name(void) \
	{                                                               \
		FOR_CPU_MS(30)                                          \
		spin(100);                                              \
	}
STOP(stop_1)
STOP(stop_2)
STOP(stop_3)
STOP(stop_4)
STOP(stop_5)
STOP(stop_6)
STOP(stop_7)
STOP(stop_8)

KEPT static void tour(void)
{
	static callback *const stops[] = { stop_1, stop_2, stop_3, stop_4,
					   stop_5, stop_6, stop_7, stop_8 };

	for (size_t i = 0; i < sizeof(stops) / sizeof(*stops); i++)
		stops[i]();
}

KEPT static void warm_up(void)
{
	while (poll(&(struct pollfd){ .events = POLLIN }, 1, 0) == 0)
		spin(1000000);
}

#define WITH_FRAME(name, size, body)                          \
	KEPT static void name(void)                           \
	{                                                     \
		char frame[size];                             \
		__asm__ volatile("" ::"r"(frame) : "memory"); \
		body;                                         \
		NO_TAIL_CALL();                               \
	}
WITH_FRAME(huge, 1 << 20, tour())
WITH_FRAME(huge_elsewhere, 1 << 20, (warm_up(), tour()))
WITH_FRAME(buried, 100 << 10, on_stack(huge_elsewhere, other_stack + sizeof(other_stack)))
WITH_FRAME(inner, 16, hides_r13(tour))
WITH_FRAME(complex, 16, on_stack(inner, (char *)(((size_t)frame - 4096) & -16UL)))

static __thread volatile char locals[40 << 10];
static char *first_stack;

KEPT static void *threaded(void *unused)
{
	locals[0] = 1;
	huge();
	NO_TAIL_CALL();
	return unused;
}

WITH_FRAME(goes_back, 16, on_stack(tour, first_stack))
WITH_FRAME(visitor, 16, goes_back())
WITH_FRAME(visiting, 16,
	   (first_stack = (char *)(((size_t)frame - 4096) & -16UL),
	    on_stack(visitor, other_stack + sizeof(other_stack))))

static void await_cue(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 2)
		return 2;
	if (strcmp(argv[1], "huge") == 0) {
		huge();
	} else if (strcmp(argv[1], "buried") == 0) {
		buried();
	} else if (strcmp(argv[1], "threaded") == 0) {
		await_cue();
		pthread_create(&thread, NULL, threaded, NULL);
		pthread_join(thread, NULL);
	} else if (strcmp(argv[1], "visiting") == 0) {
		await_cue();
		visiting();
	} else {
		computes_cfa(complex);
	}
	puts("done");
	return 0;
}
