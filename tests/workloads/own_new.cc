/* Replaces the operator new that libstdc++'s operator new[] reaches by a tail call. */
#include <cstdlib>
#include <unistd.h>

void *operator new(size_t size)
{
	return malloc(size);
}

int main()
{
	for (volatile int i = 0; i < 6; i = i + 1) {
		char *volatile block = new char[8];

		free(block);
		usleep(1000);
	}
}
