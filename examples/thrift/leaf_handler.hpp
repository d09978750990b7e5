// A leaf's handler. On a plain thread a visit is a plain call, so the benchmarks run the same code
// under TThreadedServer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "Leaf.h"
#include "common/command_line.hpp"
#include "thrift/index.hpp"

namespace search {

struct LeafSettings {
  void add_flags(example::CommandLine& flags) {
    flags.add("shard", "which shard this is a replica of", shard, 0, 1'000'000);
    flags.add("corpus", "UTF-8 text with a document on each line; repeat it for more files",
              corpus);
    flags.add("documents", "how many to make up, if there is no --corpus", documents, 1, 1'000'000);
    flags.add("segments", "how many parts the index has", segments, 1, 1024);
    flags.add("hits", "the most that an answer has", hits, 1, 1000);
  }

  std::size_t shard = 0;
  std::vector<std::string> corpus;
  std::size_t documents = 1000;
  std::size_t segments = std::max(1U, std::thread::hardware_concurrency());
  std::size_t hits = 3;
};

class LeafHandler : public LeafIf {
 public:
  explicit LeafHandler(LeafSettings settings) : settings_{std::move(settings)} {
    Corpus corpus;
    for (const std::string& file : settings_.corpus) corpus.read(file);
    if (settings_.corpus.empty()) corpus = Corpus::generate(settings_.documents, settings_.shard);
    segments_ = build_index(corpus, settings_.segments);
    vocabulary_ = std::move(corpus.vocabulary);
  }

  void lookup(std::vector<Hit>& hits, const std::string& term) override {
    const std::vector<Term> terms = vocabulary_.parse(term);
    std::vector<Match> best;
    for (const Segment& segment : segments_) {
      const std::vector<Match> found =
          segment.home.visit([&] { return segment.search(terms, settings_.hits); });
      best.insert(best.end(), found.begin(), found.end());
    }
    keep_best(best, settings_.hits);
    for (const Match match : best) {
      Hit& hit = hits.emplace_back();
      hit.document = static_cast<std::int64_t>((settings_.shard << 32U) + match.document);
      hit.score = match.score;
    }
  }

 private:
  LeafSettings settings_;
  Vocabulary vocabulary_;
  std::vector<Segment> segments_;
};

}  // namespace search
