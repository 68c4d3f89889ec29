/* Exercises libstdc++, and has it throw through its own frames. */
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>

int main()
{
	std::map<std::string, double> values;

	for (int i = 0; i < 4; i++) {
		std::stringstream text;
		std::string word;
		double value = 0;

		text.exceptions(std::ios::failbit);
		text << "a-rather-long-key-number-" << i << ' ' << std::setprecision(3) << i / 7.0;
		try {
			text >> word >> value;
			values[word] = value;
			if (i % 2)
				text >> value;
			std::cout << word.substr(100);
		} catch (const std::out_of_range &) {
			std::cout << "out of range\n";
		} catch (const std::exception &failure) {
			std::cout << failure.what() << '\n';
		}
	}
	for (const auto &entry : values)
		std::cout << entry.first << '=' << entry.second << std::endl;
}
