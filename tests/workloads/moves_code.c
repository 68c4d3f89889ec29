/*
 * Puts a copy of a page of its code in that page's place, as programs do to get huge pages. Then
 * it waits for the test, and calls the function that is there.
 */
#include "calls.h"

#include <sys/mman.h>

#define PAGE 4096

int moved(void);
__asm__(".pushsection .text\n"
	".balign 4096\n"
	".type moved, @function\n"
	"moved: mov $7, %eax; ret\n"
	".size moved, . - moved\n"
	".balign 4096\n"
	".popsection");

int main(void)
{
	static char copy[PAGE];
	void *page = (void *)moved;

	memcpy(copy, page, PAGE);
	if (mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) != page)
		return 1;
	memcpy(page, copy, PAGE);
	if (mprotect(page, PAGE, PROT_READ | PROT_EXEC) < 0)
		return 1;
	await_test("moved");
	return moved() != 7;
}
