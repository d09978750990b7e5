// The typed part of a fiber: its callable and its result, stored in the fiber's own block.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <new>
#include <optional>
#include <type_traits>
#include <utility>

namespace hearth::detail {

struct Fiber;

template <class F>
concept Spawnable = std::constructible_from<std::decay_t<F>, F> && std::invocable<std::decay_t<F>>;

template <class F>
using ResultOf = std::remove_cv_t<std::invoke_result_t<std::decay_t<F>>>;

class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  virtual void run() = 0;

  // Destroys the callable, so that what it captured is released when the fiber ends.
  virtual void drop_callable() noexcept = 0;
};

template <class T>
class JobReturning : public Job {
 public:
  // `As` is T, or the Result of a plain value. Either way the value is moved only once.
  template <class As>
  As take() {
    if constexpr (std::is_reference_v<T>) {
      return static_cast<T>(result_->get());  // NOLINT(bugprone-unchecked-optional-access)
    } else if constexpr (std::is_same_v<As, T>) {
      return std::move(*result_);  // NOLINT(bugprone-unchecked-optional-access)
    } else {
      return As{std::in_place, std::move(*result_)};  // NOLINT(bugprone-unchecked-optional-access)
    }
  }

 protected:
  template <class F>
  void call(F&& callable) {
    if constexpr (std::is_reference_v<T>) {
      T result = std::invoke(std::forward<F>(callable));
      result_.emplace(result);
    } else {
      result_.emplace(std::invoke(std::forward<F>(callable)));
    }
  }

 private:
  using Stored = std::conditional_t<std::is_reference_v<T>,
                                    std::reference_wrapper<std::remove_reference_t<T>>, T>;
  std::optional<Stored> result_;
};

template <>
class JobReturning<void> : public Job {
 public:
  template <class As>
  void take() noexcept {}

 protected:
  template <class F>
  void call(F&& callable) {
    static_cast<void>(std::invoke(std::forward<F>(callable)));
  }
};

template <class T, class F>
class JobFor final : public JobReturning<T> {
 public:
  template <class G>
  JobFor(std::in_place_t /*tag*/, G&& callable)
      : callable_{std::in_place, std::forward<G>(callable)} {}

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a job runs once, before the drop
  void run() override { this->call(std::move(*callable_)); }
  void drop_callable() noexcept override { callable_.reset(); }

  // The scheduler's number for this type of job, from its first spawn.
  // NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables)
  static constinit inline std::atomic<std::uint8_t> kind{0};

 private:
  std::optional<F> callable_;
};

// How to build a job in memory that the runtime provides.
struct JobRecipe {
  std::size_t size;
  std::size_t alignment;
  Job* (*build)(void* memory, void* source);
  void* source;
  std::atomic<std::uint8_t>* kind;
};

// A callable on its way into a job. It is forwarded only when the job is built.
template <class T, class F>
class JobSource {
 public:
  explicit JobSource(F&& callable) noexcept : callable_{std::forward<F>(callable)} {}

  JobRecipe recipe() noexcept {
    return {sizeof(Built), alignof(Built), &build, this, &Built::kind};
  }

 private:
  using Built = JobFor<T, std::decay_t<F>>;

  static Job* build(void* memory, void* source) {
    F&& callable = std::forward<F>(static_cast<JobSource*>(source)->callable_);
    return ::new (memory) Built{std::in_place, std::forward<F>(callable)};
  }

  F&& callable_;
};

}  // namespace hearth::detail
