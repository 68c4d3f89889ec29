/* run_file PATH OFFSET: maps a file, whatever it holds, and calls the function at that offset. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

int main(int argc, char **argv)
{
	size_t offset = argc == 3 ? strtoul(argv[2], NULL, 0) : 0;
	char *code = mmap(NULL, offset + 1, PROT_READ | PROT_EXEC, MAP_PRIVATE,
			  open(argv[1], O_RDONLY), 0);

	if (code == MAP_FAILED)
		return 1;
	while (clock() < CLOCKS_PER_SEC / 10)
		((void (*)(void))(code + offset))();
	return 0;
}
