/* The interface of libroctx64, which Debian 12 does not package. */
static __thread int level;
static _Atomic unsigned long next_id = 1;
static const char *volatile last_message;
static volatile unsigned long last_id;

void roctxMarkA(const char *message)
{
	last_message = message;
}

int roctxRangePushA(const char *message)
{
	last_message = message;
	return level++;
}

int roctxRangePop(void)
{
	return level ? --level : -1;
}

unsigned long roctxRangeStartA(const char *message)
{
	last_message = message;
	return next_id++;
}

void roctxRangeStop(unsigned long id)
{
	last_id = id;
}
