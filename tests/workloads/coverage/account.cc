#include "account.h"

int Account::fee() const
{
	return 1;
}

int Savings::fee() const
{
	return larger(2L, 3L);
}

void Account::withdraw(int amount)
{
	if (amount > balance)
		throw Overdrawn{ amount };
	balance -= amount + fee();
}
