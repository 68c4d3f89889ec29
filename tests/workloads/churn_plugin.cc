/* For churn.c: an exception passes through a function of the program's, which may be traced. */

extern "C" void churn_relay(void (*callback)(unsigned long), unsigned long value);

static void throw_triple(unsigned long value)
{
	throw 3 * value;
}

extern "C" unsigned long plugin_triple(unsigned long value)
{
	try {
		churn_relay(throw_triple, value);
	} catch (unsigned long triple) {
		return triple;
	}
	return 0;
}
