#pragma once

struct Overdrawn {
	int amount;
};

class Account
{
      public:
	virtual int fee() const;
	void withdraw(int amount);
	int balance = 100;
};

class Savings : public Account
{
      public:
	int fee() const override;
};

template <typename T> T larger(T a, T b)
{
	if (a > b)
		return a;
	return b;
}
