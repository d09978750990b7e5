#include "thrift/corpus.hpp"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <random>
#include <stdexcept>
#include <system_error>

namespace search {
namespace {

template <class Use>
void for_each_word(std::string_view text, Use use) {
  const auto is_in_word = [](unsigned char c) { return c >= 0x80 || std::isalnum(c) != 0; };
  for (const auto* at = text.begin();
       (at = std::find_if(at, text.end(), is_in_word)) != text.end();) {
    std::string word{at, std::find_if_not(at, text.end(), is_in_word)};
    at += word.size();
    for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    use(std::move(word));
  }
}

Term zipf(std::uint64_t random, Term terms) {
  const double unit = std::ldexp(static_cast<double>(random >> 11U), -53);
  return std::min(static_cast<Term>(std::pow(terms + 1.0, unit)), terms) - 1;
}

}  // namespace

Document Vocabulary::learn(std::string_view text) {
  Document terms;
  for_each_word(text, [&](std::string word) {
    terms.push_back(known_.try_emplace(std::move(word), size()).first->second);
  });
  return terms;
}

std::vector<Term> Vocabulary::parse(std::string_view query) const {
  std::vector<Term> terms;
  for_each_word(query, [&](const std::string& word) {
    if (terms.size() == longest_query) throw std::length_error{"a query may have up to 64 words"};
    if (made_up_ != 0) {
      terms.push_back(zipf(std::hash<std::string>{}(word), made_up_));
    } else {
      const auto found = known_.find(word);
      terms.push_back(found != known_.end() ? found->second : size());
    }
  });
  return terms;
}

Corpus Corpus::read(const std::filesystem::path& file) {
  Corpus corpus;
  std::ifstream in{file};
  for (std::string line; std::getline(in, line);) {
    corpus.documents.push_back(corpus.vocabulary.learn(line));
  }
  if (!in.eof())
    throw std::system_error{errno, std::generic_category(), "cannot read " + file.string()};
  return corpus;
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
