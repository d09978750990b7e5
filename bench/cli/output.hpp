// Results on a terminal, and in files.
#pragma once

#include <filesystem>
#include <string>

#include "report/tables.hpp"

namespace bench {

// The first column is aligned left and the rest right.
void print_table(const Table& table);

void print_tables(const Comparison& comparison, bool with_decisions);
void print_comparison(const Comparison& comparison, bool with_decisions);
void print_legend();

// How the first policy fared against the two simple ones, in words.
void print_verdict(const Results& results);

// Throws std::runtime_error unless write_file() could write there, and changes nothing.
void check_writable(const std::filesystem::path& file);
void write_file(const std::filesystem::path& file, const std::string& text);

}  // namespace bench
