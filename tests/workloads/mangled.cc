// Spends a tenth of a second in a member of a template.
#include <ctime>

namespace shapes
{
template <typename T> struct Grid {
	volatile T cell;

	__attribute__((noipa)) void fill(int rounds, const char *)
	{
		while (rounds--)
			cell = cell + 1;
	}
};
} // namespace shapes

int main()
{
	shapes::Grid<long> grid{};

	while (clock() < CLOCKS_PER_SEC / 10)
		grid.fill(100000, "");
}
