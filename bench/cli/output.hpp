// Results on a terminal, and in files.
#pragma once

#include <cstdio>
#include <filesystem>
#include <string>

#include "report/text.hpp"

namespace bench {

// The first column is aligned left and the rest right.
void print_table(const Table& table);

// Broken into lines, of which the first begins with `lead` and the rest are indented as far.
void print_paragraph(std::string_view lead, const std::string& text, std::FILE* to = stdout);

void print_heading(const Comparison& comparison);
void print_tables(const Comparison& comparison, bool with_decisions);

// Its tables, and the verdict on each rival.
void print_comparison(const Comparison& comparison, bool with_decisions);
void print_warnings(const Comparison& comparison, std::FILE* to);

// What the tables mean and, after several comparisons, how they went.
void print_conclusion(const Results& results);

// Throws std::runtime_error unless write_file() could write there, and changes nothing.
void check_writable(const std::filesystem::path& file);
void write_file(const std::filesystem::path& file, const std::string& text);

}  // namespace bench
