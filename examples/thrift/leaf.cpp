// One shard of the search, as a Thrift service.
#include <chrono>
#include <hearth/hearth.hpp>

#include "thrift/leaf_handler.hpp"
#include "thrift/serve.hpp"

namespace {

// For trying the aggregator's deadline and its hedged requests.
class SlowLeaf : public search::LeafHandler {
 public:
  SlowLeaf(const search::LeafSettings& settings, std::chrono::milliseconds delay)
      : LeafHandler{settings}, delay_{delay} {}

  void lookup(std::vector<search::Hit>& hits, const std::string& term) override {
    if (delay_.count() != 0) hearth::this_fiber::sleep_for(delay_).value();
    LeafHandler::lookup(hits, term);
  }

 private:
  std::chrono::milliseconds delay_;
};

}  // namespace

int main(int argc, char** argv) try {
  search::Settings settings{9091};
  search::LeafSettings leaf;
  std::chrono::milliseconds delay{0};
  example::CommandLine flags{
      "Serves search.thrift's Leaf, in the binary protocol. A request may have up to 1 MiB."};
  settings.add_flags(flags);
  leaf.add_flags(flags);
  flags.add("delay-ms", "how long to sleep before each answer", delay);
  if (!flags.parse(argc, argv)) return 0;

  const auto handler = std::make_shared<SlowLeaf>(leaf, delay);
  search::serve(settings, std::make_shared<search::LeafProcessor>(handler));
  return 0;
} catch (const std::exception& error) {
  return example::complain("thrift_leaf", error);
}
