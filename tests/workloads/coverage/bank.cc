/* With account.cc, a program for comparing with gcov: templates, virtual calls and exceptions. */
#include "account.h"

#include <cstdio>

int main()
{
	Account account;

	try {
		account.withdraw(larger(10, 20));
		account.withdraw(500);
		std::puts("not reached");
	} catch (const Overdrawn &overdrawn) {
		std::printf("refused %d\n", overdrawn.amount);
	} catch (int code) {
		std::printf("code %d\n", code);
	}
	std::printf("%d\n", account.balance);
	return 0;
}
