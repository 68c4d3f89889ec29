/*
 * Loads a library of ROCm late and calls it at once, printing each result: rocm_user WHICH LIBRARY
 */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct dim3 {
	unsigned int x, y, z;
};

static void *library;
static volatile int launched;

/* What compilers make of `__global__ void saxpy(int)`: a host stub, and a handle for it. */
void stub(int n) __asm__("_Z20__device_stub__saxpyi");

void stub(int n)
{
	launched = n;
}

void (*const handle)(int) __asm__("_Z5saxpyi") = stub;

static void *find(const char *name)
{
	void *function = dlsym(library, name);

	if (!function)
		errx(1, "%s", dlerror());
	return function;
}

#define CALL(name, ...) printf("%s %d\n", name, ((int (*)())find(name))(__VA_ARGS__))

static void use_hip(void)
{
	struct dim3 one = { 1, 1, 1 };
	char from[64] = "", to[64];
	void *memory;

	CALL("hipMalloc", &memory, 1048576L);
	CALL("hipMemcpy", to, from, 48L, 0);
	CALL("hipMemsetD32", to, 0, 5L);
	CALL("hipMemcpy2D", to, 8L, from, 8L, 7L, 3L, 0);
	CALL("hipLaunchKernel", &handle, one, one, NULL, 0L, NULL);
	CALL("hipLaunchKernel", stub, one, one, NULL, 0L, NULL);
	CALL("hipLaunchKernel", (char *)&handle + 1, one, one, NULL, 0L, NULL);
}

static void use_hsa(void)
{
	void *memory;

	CALL("hsa_init");
	CALL("hsa_memory_allocate", 0L, 4096L, &memory);
	CALL("hsa_iterate_agents", NULL, NULL);
}

static void use_roctx(void)
{
	long (*start)(const char *) = find("roctxRangeStartA");
	long upload, prefetch;

	CALL("roctxRangePop");
	CALL("roctxRangePushA", "epoch");
	upload = start("upload");
	for (int i = 0; i < 3; i++) {
		CALL("roctxRangePushA", "step");
		usleep(5000);
		CALL("roctxRangePop");
	}
	prefetch = start("prefetch");
	((void (*)(long))find("roctxRangeStop"))(upload);
	((void (*)(const char *))find("roctxMarkA"))("checkpoint");
	CALL("roctxRangePop");
	((void (*)(long))find("roctxRangeStop"))(prefetch);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	library = dlopen(argv[2], RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());
	if (!strcmp(argv[1], "hip"))
		use_hip();
	else if (!strcmp(argv[1], "hsa"))
		use_hsa();
	else
		use_roctx();
	return 0;
}
