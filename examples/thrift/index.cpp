#include "thrift/index.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace search {
namespace {

// Calls `use` with each different term of the document, and how often it occurs.
template <class Use>
void count_terms(Document terms, Use use) {
  std::ranges::sort(terms);
  for (auto run = terms.begin(); run != terms.end();) {
    const auto end = std::upper_bound(run, terms.end(), *run);
    use(*run, static_cast<double>(end - run));
    run = end;
  }
}

class Bm25 {
 public:
  explicit Bm25(const Corpus& corpus) : rarity_(corpus.vocabulary.size()) {
    const auto documents = static_cast<double>(corpus.documents.size());
    for (const Document& document : corpus.documents) {
      mean_length_ += static_cast<double>(document.size()) / documents;
      count_terms(document, [&](Term term, double /*times*/) { ++rarity_[term]; });
    }
    for (double& having : rarity_) having = std::log((documents + 1) / (having + 0.5));
  }

  [[nodiscard]] std::int32_t score(Term term, double times, const Document& document) const {
    constexpr double k1 = 1.2;
    constexpr double b = 0.75;
    const double length = 1 - b + (b * static_cast<double>(document.size()) / mean_length_);
    return static_cast<std::int32_t>(
        std::ceil(1000 * rarity_[term] * times * (k1 + 1) / (times + (k1 * length))));
  }

 private:
  std::vector<double> rarity_;
  double mean_length_ = 0;
};

}  // namespace

void keep_best(std::vector<Match>& matches, std::size_t count) {
  std::ranges::sort(matches, {},
                    [](Match match) { return std::pair{-match.score, match.document}; });
  matches.resize(std::min(count, matches.size()));
}

Segment::Segment(std::uint32_t first, std::uint32_t documents,
                 const std::vector<std::vector<Match>>& lists)
    : first_{first}, documents_{documents} {
  for (const std::vector<Match>& list : lists) {
    starts_.push_back(postings_.size());
    postings_.insert(postings_.end(), list.begin(), list.end());
  }
  starts_.insert(starts_.end(), 2, postings_.size());
}

std::vector<Match> Segment::search(std::span<const Term> terms, std::size_t count) const {
  std::vector<std::int32_t> scores(documents_);
  for (const Term term : terms) {
    for (const Match posting :
         std::span{postings_}.subspan(starts_[term], starts_[term + 1] - starts_[term])) {
      scores[posting.document] += posting.score;
    }
  }
  std::vector<Match> best;
  best.reserve(2 * count);
  std::int32_t to_beat = terms.empty() ? -1 : 0;
  for (std::uint32_t document = 0; document < documents_; ++document) {
    if (scores[document] <= to_beat) continue;
    best.push_back({first_ + document, scores[document]});
    if (best.size() < 2 * count) continue;
    keep_best(best, count);
    to_beat = best.back().score;
  }
  keep_best(best, count);
  return best;
}

std::vector<Segment> build_index(const Corpus& corpus, std::size_t segments) {
  const Bm25 bm25{corpus};
  const auto start_of = [&](std::size_t segment) {
    return static_cast<std::uint32_t>(corpus.documents.size() * segment / segments);
  };
  std::vector<Segment> index;
  for (std::size_t segment = 0; segment < segments; ++segment) {
    const std::uint32_t first = start_of(segment);
    const std::uint32_t count = start_of(segment + 1) - first;
    std::vector<std::vector<Match>> lists(corpus.vocabulary.size());
    for (std::uint32_t number = 0; number < count; ++number) {
      const Document& document = corpus.documents[first + number];
      count_terms(document, [&](Term term, double times) {
        lists[term].push_back({number, bm25.score(term, times, document)});
      });
    }
    index.emplace_back(first, count, lists);
  }
  return index;
}

}  // namespace search
