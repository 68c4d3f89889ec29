// Allocates through each form of operator new, and through the standard containers.
#include <map>
#include <memory>
#include <new>
#include <string>
#include <vector>

#define KEEP extern "C" __attribute__((noinline))

struct alignas(128) Wide {
	char bytes[256];
};

static void *volatile sink;

KEEP void objects()
{
	for (int i = 0; i < 30; i++) {
		auto *number = new long(i);

		sink = number;
		if (i % 3)
			delete number;
	}
}

KEEP void arrays()
{
	char *text = new char[300];

	sink = text;
	delete[] text;
	sink = new (std::nothrow) int[100];
}

KEEP void wide()
{
	Wide *first = new Wide;

	sink = first;
	delete first;
	sink = new Wide;
}

KEEP void containers()
{
	auto *names = new std::map<int, std::string>;
	std::vector<int> numbers;

	for (int i = 0; i < 100; i++) {
		(*names)[i] = std::string(40 + i, 'x');
		numbers.push_back(i);
	}
	sink = names;
}

int main()
{
	objects();
	arrays();
	wide();
	containers();
	return 0;
}
