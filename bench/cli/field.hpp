// A place in a JSON document, through which one description of a file both writes and reads it. A
// file may have been edited or cut short, so reading checks each value, and complains with its
// path.
#pragma once

#include <fmt/format.h>

#include <stdexcept>

#include "cli/result_files.hpp"

namespace bench {

class Field {
 public:
  Field(Json& json, bool reads, std::string path = {})
      : is_read{reads}, json_{json}, path_{std::move(path)} {}

  // Whether a member that may be left out is in the file, or else `is_set` and so to be written.
  [[nodiscard]] bool has(std::string_view name, bool is_set = true) const {
    require(json_.is_object(), "an object");
    return is_read ? json_.contains(name) : is_set;
  }

  // It lasts until another member is added to this one.
  Field operator[](std::string_view name) const {
    const std::string path = fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", name);
    if (!has(name)) throw std::runtime_error{path + " is missing"};
    return {json_[std::string{name}], is_read, path};
  }

  // Each of these writes its argument here, or reads it from here.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void bind(Number& value, double most = sizeof(Number) < 8 ? UINT32_MAX : largest) const {
    exchange(value, json_.is_number() && json_ >= 0 && json_ <= most,
             fmt::format("a number from 0 to {}", most));
  }

  void bind(bool& value) const { exchange(value, json_.is_boolean(), "true or false"); }
  void bind(std::string& value) const { exchange(value, json_.is_string(), "text"); }

  void bind(Duration& value, double most = largest) const {
    Duration::rep count = value.count();
    bind(count, most);
    value = Duration{count};
  }

  void bind(std::map<std::string, std::string>& texts) const {
    require(json_.is_object(), "an object");
    for (const auto& item : json_.items()) texts[item.key()];
    for (auto& [key, text] : texts) (*this)[key].bind(text);
  }

  void member(std::string_view name, auto& value) const { (*this)[name].bind(value); }

  // These three members are left out if they are empty.
  template <class T>
  void member(std::string_view name, std::optional<T>& value) const {
    if (has(name, value.has_value())) member(name, value ? *value : value.emplace());
  }

  void sparse(std::string_view name, auto& value) const {
    if (has(name, !value.empty())) member(name, value);
  }

  void list(std::string_view name, auto& items, auto describe_item) const {
    if (!has(name, !items.empty())) return;
    const Field all = (*this)[name];
    all.require(all.json_.is_array(), "a list");
    if (is_read) items.resize(all.json_.size());
    for (std::size_t i = 0; i < items.size(); ++i)
      describe_item(Field{all.json_[i], is_read, fmt::format("{}[{}]", all.path_, i)}, items[i]);
  }

  // Members that follow from the others, and so are only written.
  void derive(const Json& members) const {
    if (!is_read) json_.update(members);
  }

  // Of what is being read.
  void require(bool holds, const std::string& kind) const {
    if (is_read && !holds)
      throw std::runtime_error{(path_.empty() ? "the document" : path_) + " is not " + kind};
  }

  const bool is_read;

 private:
  static constexpr double largest = 1e18;

  template <class T>
  void exchange(T& value, bool is_valid, const std::string& kind) const {
    require(is_valid, kind);
    if (is_read) {
      value = json_.get<T>();
    } else {
      json_ = value;
    }
  }

  Json& json_;
  std::string path_;
};

}  // namespace bench
