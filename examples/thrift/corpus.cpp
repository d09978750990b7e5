#include "thrift/corpus.hpp"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <locale>
#include <random>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace search {
namespace {

std::wstring decode(std::string_view text) try {
  namespace conv = boost::locale::conv;
  return conv::utf_to_utf<wchar_t>(text.data(), text.data() + text.size(), conv::stop);
} catch (const std::runtime_error&) {
  throw std::invalid_argument{"the text is not UTF-8"};
}

template <class Use>
void for_each_word(std::string_view text, Use use) {
  static const std::locale unicode{"C.UTF-8"};
  static const auto& letters = std::use_facet<std::ctype<wchar_t>>(unicode);
  std::wstring wide = decode(text);
  const wchar_t* end = letters.tolower(wide.data(), wide.data() + wide.size());
  for (const wchar_t* at = wide.data();
       (at = letters.scan_is(std::ctype_base::alnum, at, end)) != end;) {
    const wchar_t* first = std::exchange(at, letters.scan_not(std::ctype_base::alnum, at, end));
    use(std::wstring{first, at});
  }
}

Term zipf(std::uint64_t random, Term terms) {
  const double unit = std::ldexp(static_cast<double>(random >> 11U), -53);
  return std::min(static_cast<Term>(std::pow(terms + 1.0, unit)), terms) - 1;
}

}  // namespace

Document Vocabulary::learn(std::string_view text) {
  Document terms;
  for_each_word(text, [&](std::wstring word) {
    terms.push_back(known_.try_emplace(std::move(word), size()).first->second);
  });
  return terms;
}

std::vector<Term> Vocabulary::parse(std::string_view query) const {
  std::vector<Term> terms;
  for_each_word(query, [&](const std::wstring& word) {
    if (terms.size() == longest_query) throw std::length_error{"a query may have up to 64 words"};
    if (made_up_ != 0) {
      terms.push_back(zipf(std::hash<std::wstring>{}(word), made_up_));
    } else {
      const auto found = known_.find(word);
      terms.push_back(found != known_.end() ? found->second : size());
    }
  });
  if (terms.empty() && !query.empty()) terms.push_back(size());
  return terms;
}

void Corpus::read(const std::string& file) {
  std::ifstream in{file};
  std::size_t number = 1;
  try {
    for (std::string line; std::getline(in, line); ++number)
      documents.push_back(vocabulary.learn(line));
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument{file + ", line " + std::to_string(number) + ": " + error.what()};
  }
  if (!in.eof())
    throw std::system_error{errno, std::generic_category(), "cannot read \"" + file + '"'};
  if (number == 1) throw std::invalid_argument{file + " is empty"};
}

Corpus Corpus::generate(std::size_t documents, std::uint64_t seed) {
  constexpr std::size_t shortest = 50;
  constexpr std::size_t spread = 100;
  const auto terms =
      static_cast<Term>(16 * std::sqrt(static_cast<double>(documents)));  // Heaps' law
  Corpus corpus{Vocabulary{terms}, std::vector<Document>(documents)};
  std::mt19937_64 random{seed};
  for (Document& document : corpus.documents) {
    document.resize(shortest + (random() % spread));
    for (Term& term : document) term = zipf(random(), terms);
  }
  return corpus;
}

}  // namespace search
