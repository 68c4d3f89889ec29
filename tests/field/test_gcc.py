"""GCC's C++ compiler, with tens of thousands of functions to probe, against its untraced self."""
import shutil
from typing import Any

from field.sandbox import Sandbox
from field.tracing import choose, record_command
from harness.paths import tool

OUTER_FUNCTIONS = ["toplev::main(int, char**)", "c_parse_file()",
                   "symbol_table::finalize_compilation_unit()"]
SHORT_SOURCE = """
template <class T> T sum(const T *values, int count)
{
    T total = 0;
    while (count--)
        total += *values++;
    return total;
}

int sum_of_ints(const int *values, int count) { return sum(values, count); }
int twice(int value) { return 2 * value; }
"""
LONG_SOURCE = """
#include <algorithm>
#include <map>
#include <sstream>
#include <vector>

std::string most_common(std::istream &input)
{
    std::map<std::string, int> counts;
    for (std::string word; input >> word;)
        counts[word]++;
    std::vector<std::pair<int, std::string>> ranked;
    for (auto &[word, count] : counts)
        ranked.emplace_back(-count, word);
    std::stable_sort(ranked.begin(), ranked.end());
    std::ostringstream output;
    for (auto &[count, word] : ranked)
        output << word << ' ' << -count << std::endl;
    return output.str();
}
"""


def compile_alone_and_traced(sandbox: Sandbox, source: str,
                             *options: str) -> tuple[str, dict[str, Any]]:
    """Returns the assembly, which must be the same both times, and the report's rows."""
    (sandbox.folder / "source.cc").write_text(source)
    sandbox.run(tool("g++"), "-O2", "-E", "source.cc", "-o", "source.ii")
    # Whoever else compiles on this machine would pay for probes on the installed file.
    compiler = shutil.copy(sandbox.run(tool("g++"), "-print-prog-name=cc1plus").strip(),
                           sandbox.folder)
    command = [compiler, "-quiet", "-fpreprocessed", "-O2", "source.ii", "-o", "-"]
    alone = sandbox.run(*command)
    trace, traced = record_command(sandbox, [*choose("*"), *options], *command)

    rows = trace.functions()
    print(f"gcc: {len(alone)} bytes of assembly; traced: {len(rows)} functions, "
          f"{sum(row['calls'] for row in rows.values())} calls")
    assert traced == alone
    assert [rows[name]["calls"] for name in OUTER_FUNCTIONS] == [1] * len(OUTER_FUNCTIONS)
    return alone, rows


def test_the_output_is_identical_within_the_default_budget(sandbox: Sandbox) -> None:
    assembly, rows = compile_alone_and_traced(sandbox, LONG_SOURCE)
    assert "most_common" in assembly
    assert len(rows) > 20


def test_the_output_is_identical_with_a_probe_on_every_function(sandbox: Sandbox) -> None:
    assembly, rows = compile_alone_and_traced(sandbox, SHORT_SOURCE, "--max-overhead", "off",
                                              "--threshold", "1ms")
    assert rows["cgraph_node::expand()"]["calls"] == assembly.count("@function") == 2
    assert len(rows) > 2000
