/* Compiled twice into one program: aliases, a cold part, odd sizes, and two statics of one name. */
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

int other_half(int number);

static volatile int sink;

static APART void twin(void)
{
	sink++;
}

#ifdef OTHER_HALF
int other_half(int number)
{
	twin();
	twin();
	return number;
}
#else
int original(int number);
void sizeless(void);
void undecodable(void);

static APART __attribute__((cold)) void complain(int number)
{
	printf("odd: %d\n", number);
}

APART int original(int number)
{
	if (number == 3) {
		complain(number);
		complain(sink);
		return -1;
	}
	twin();
	return sink;
}

int alias(int number) __attribute__((alias("original")));

__asm__(".text\n"
	".type sizeless, @function\n"
	"sizeless: ret\n"
	".type undecodable, @function\n"
	"undecodable: ret\n"
	".byte 0x06\n"
	".size undecodable, 2\n");

int main(void)
{
	for (int i = 0; i < 5; i++)
		sink += i % 2 ? original(i) : alias(i);
	sizeless();
	undecodable();
	return other_half(0);
}
#endif
