#include "common/data.hpp"

#include "common/shape.hpp"

namespace bench {

std::string DataUse::suffix() const {
  std::string text;
  if (keys != Keys::uniform) text.append(1, ' ').append(key_names[static_cast<unsigned>(keys)]);
  return only_reads ? text + " read" : text;
}

DataPlan DataWorkload::plan(const Shape& shape) const {
  const DataUse use = request == DataPlan::Request::per_request ? DataUse{} : shape.parameters.use;
  return {request, shape.state, shape.parameters.think.value_or(shape.run), use};
}

ShardPicker::ShardPicker(Keys keys, unsigned shards) {
  for (double sum = 0; bounds_.size() < shards; bounds_.push_back(sum)) {
    if (keys == Keys::zipf) {
      sum += 1.0 / static_cast<double>(bounds_.size() + 1);
    } else {
      sum += keys == Keys::hot && bounds_.empty() ? 4.0 * (shards - 1) : 1;
    }
  }
}

}  // namespace bench
