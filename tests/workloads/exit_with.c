/* Ends with the status that it was compiled with. */
#ifndef STATUS
#define STATUS 0
#endif

int main(void)
{
	return STATUS;
}
