/* Takes a compiler seconds, spread over thousands of its functions. */
#include <regex>

bool is_word(const std::string &text)
{
	return std::regex_match(text, std::regex("[a-z]+(-[a-z]+)*"));
}
