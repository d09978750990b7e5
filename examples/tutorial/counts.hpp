#pragma once

#include <array>
#include <hearth/hearth.hpp>
#include <map>
#include <string>

class Counts {
 public:
  long add(const std::string& word) {
    Shard& shard = shards_[std::hash<std::string>{}(word) % shards_.size()];
    return shard.home.visit([&] {
      const std::lock_guard lock{shard.mutex};
      return ++shard.counts[word];
    });
  }

 private:
  struct Shard {
    hearth::Home home;
    hearth::Mutex mutex;
    std::map<std::string, long> counts;
  };

  std::array<Shard, 16> shards_;
};
