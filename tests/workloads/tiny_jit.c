/*
 * tiny_jit [MODE]: compiles and runs three functions in turn, naming each in /tmp/perf-PID.map.
 * They keep a frame pointer and call back into C, which does not. The third takes the first one's
 * place.
 *
 *   foreign   gives the map to another user
 *   stale     dates it a day back
 *   fifo      puts a FIFO there instead
 *   memfd     keeps the code in a file, as .NET does
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096

typedef void compiled(void (*callback)(void));

/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
static const unsigned char body[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
static volatile unsigned long sink;

static void work(void)
{
	for (int i = 0; i < 100000; i++)
		sink++;
}

/* Each has a caller of its own, by which a test knows which name is right. */
#define RUNNER(name)                                                           \
	__attribute__((noinline, used)) static void name(char *code)           \
	{                                                                      \
		for (long end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) \
			((compiled *)code)(work);                              \
	}
RUNNER(run_first)
RUNNER(run_second)
RUNNER(run_third)

static char *compile(char *code, const char *name, const char *mode)
{
	char path[64];
	int map;

	memcpy(code, body, sizeof(body));
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	if (strcmp(mode, "fifo") == 0) {
		mkfifo(path, 0600);
		return code;
	}
	map = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
	if (strcmp(mode, "foreign") == 0 && fchown(map, 12345, 12345) < 0)
		_exit(1);
	dprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof(body), name);
	if (strcmp(mode, "stale") == 0)
		futimens(map, (struct timespec[]){ { 0, UTIME_OMIT }, { time(NULL) - 86400, 0 } });
	close(map);
	return code;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	int file = strcmp(mode, "memfd") == 0 ? memfd_create("code", 0) : -1;
	char *code;

	if (file >= 0 && ftruncate(file, PAGE) < 0)
		return 1;
	code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
		    file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
	run_first(compile(code + 64, "first", mode));
	run_second(compile(code + 128, "second <one>", mode));
	/*
	 * The map has no times, so the first one's samples must be through before it is replaced.
	 */
	puts("ready");
	fflush(stdout);
	if (getchar() != EOF)
		run_third(compile(code + 64, "third", mode));
	return 0;
}
