/* Loads and unloads libm for ever. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	puts("ready");
	fflush(stdout);
	for (;;) {
		void *library = dlopen("libm.so.6", RTLD_NOW);

		if (!library)
			return 1;
		usleep(200);
		dlclose(library);
		usleep(2000);
	}
}
