// An inverted index, in segments that each hold some of the documents, and ranking by BM25.
#pragma once

#include <cstdint>
#include <hearth/home.hpp>
#include <span>
#include <vector>

#include "thrift/corpus.hpp"

namespace search {

struct Match {
  std::uint32_t document;
  std::int32_t score;  // in thousandths
};

// Keeps the best `count`, in order. Of equals, the earlier document is the better.
void keep_best(std::vector<Match>& matches, std::size_t count);

// Any thread may search it.
class Segment {
 public:
  // Each list has the documents with one term, counted from `first`, and what the term scores.
  Segment(std::uint32_t first, std::uint32_t documents,
          const std::vector<std::vector<Match>>& lists);

  // The best `count` that have any of the terms. With no terms, all are as good.
  [[nodiscard]] std::vector<Match> search(std::span<const Term> terms, std::size_t count) const;

  hearth::Home home;

 private:
  std::uint32_t first_;
  std::uint32_t documents_;
  std::vector<std::size_t> starts_;  // of each term's postings, of an unknown one's, and their end
  std::vector<Match> postings_;
};

// Scores are of the whole corpus, so the number of segments changes no answer.
std::vector<Segment> build_index(const Corpus& corpus, std::size_t segments);

}  // namespace search
