// The documents that a leaf searches, as numbered terms.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace search {

using Term = std::uint32_t;
using Document = std::vector<Term>;

// Text is UTF-8, or else std::invalid_argument is thrown. A word is a run of letters and digits, in
// any case.
class Vocabulary {
 public:
  static constexpr std::size_t longest_query = 64;  // in words

  Vocabulary() = default;

  // Of a made-up corpus, in which every word stands for some term, as often as documents use that.
  explicit Vocabulary(Term made_up) : made_up_{made_up} {}

  [[nodiscard]] Term size() const { return made_up_ + static_cast<Term>(known_.size()); }

  Document learn(std::string_view text);

  // Unknown words become size(), as does text with none. Throws std::length_error past
  // `longest_query`.
  [[nodiscard]] std::vector<Term> parse(std::string_view query) const;

 private:
  Term made_up_ = 0;
  std::unordered_map<std::wstring, Term> known_;
};

struct Corpus {
  // Adds each line as a document. Throws if the file is unreadable, empty or not text.
  void read(const std::string& file);

  // Terms follow Zipf's law, as words do.
  static Corpus generate(std::size_t documents, std::uint64_t seed);

  Vocabulary vocabulary;
  std::vector<Document> documents;
};

}  // namespace search
