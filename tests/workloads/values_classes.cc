/* The parameters of C++, with values that tests/e2e/test_values.py knows. */
#include "calls.h"

#include <string>
#include <string_view>

static volatile long sink;

namespace shop
{

enum class State : unsigned char {
	Open = 1,
	Closed = 200
};

struct Tagged {
	long tag = 7;
};

struct Named {
	virtual ~Named() = default;
	std::string name = "a name that is too long to be kept in place";
};

struct Order : Tagged, Named {
	static int count;
	State state = State::Closed;

	TRACED bool add(const std::string &item, int &amount, std::string_view note,
			std::string copy)
	{
		sink = tag + item.size() + amount + note.size() + *note.data() + copy.size();
		return true;
	}
};

} // namespace shop

int main()
{
	shop::Order order;
	std::string note = "fragile, and heavy";
	int amount = -3;

	return !order.add("tea", amount, std::string_view(note).substr(0, 7), "a copy");
}
