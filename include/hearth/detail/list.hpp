// An intrusive list. Public headers embed it, so it cannot be Boost's.
#pragma once

namespace hearth::detail {

template <class T>
struct ListLink {
  T* previous = nullptr;
  T* next = nullptr;
};

// `Links::of(node)` names the link to use, so a node can be in several lists and incomplete here.
template <class T, class Links>
class List {
 public:
  [[nodiscard]] bool empty() const noexcept { return front_ == nullptr; }
  [[nodiscard]] T* front() const noexcept { return front_; }
  [[nodiscard]] T* back() const noexcept { return back_; }
  [[nodiscard]] static T* after(T& node) noexcept { return Links::of(node).next; }

  // For a node that is in this list or in none.
  [[nodiscard]] bool contains(T& node) const noexcept {
    return front_ == &node || Links::of(node).previous != nullptr;
  }

  void push_back(T& node) noexcept {
    Links::of(node) = {back_, nullptr};
    (back_ != nullptr ? Links::of(*back_).next : front_) = &node;
    back_ = &node;
  }

  void push_front(T& node) noexcept {
    Links::of(node) = {nullptr, front_};
    (front_ != nullptr ? Links::of(*front_).previous : back_) = &node;
    front_ = &node;
  }

  void remove(T& node) noexcept {
    const ListLink<T> link = Links::of(node);
    (link.previous != nullptr ? Links::of(*link.previous).next : front_) = link.next;
    (link.next != nullptr ? Links::of(*link.next).previous : back_) = link.previous;
    Links::of(node) = {};
  }

 private:
  T* front_ = nullptr;
  T* back_ = nullptr;
};

// For nodes that are only ever in one list, through a member named `link`.
struct OwnLink {
  template <class T>
  static ListLink<T>& of(T& node) noexcept {
    return node.link;
  }
};

}  // namespace hearth::detail
