/// @file
/// libcurl transfers that suspend only their fiber. Link libcurl.
#pragma once

#include <curl/curl.h>

#include <chrono>
#include <hearth/adapters/detail/sigpipe_guard.hpp>
#include <hearth/blocking.hpp>
#include <hearth/deadline.hpp>
#include <hearth/detail/lasting.hpp>
#include <hearth/readiness.hpp>
#include <hearth/result.hpp>
#include <memory>
#include <new>
#include <string>
#include <vector>

namespace hearth {

namespace detail {

class CurlCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "hearth.curl"; }

  [[nodiscard]] std::string message(int value) const override {
    return curl_easy_strerror(static_cast<CURLcode>(value));
  }
};

}  // namespace detail

/// The category of libcurl's errors. A value is a `CURLcode`.
inline const std::error_category& curl_category() noexcept {
  return detail::lasting<detail::CurlCategory>();
}

/// Runs transfers one at a time, and keeps their connections open for the next. Call
/// `curl_global_init` at start-up. A peer that has gone gives an error, never SIGPIPE, and the
/// process's handling of that signal stays as it is.
///
///     hearth::CurlSession session;
///     hearth::Result<void> done = session.perform(easy);
class CurlSession {
 public:
  CurlSession() {
    if (!multi_) throw std::bad_alloc{};
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, &on_socket);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
  }
  CurlSession(const CurlSession&) = delete;
  CurlSession& operator=(const CurlSession&) = delete;
  ~CurlSession() = default;

  /// Takes the place of `curl_easy_perform`, and sets `CURLOPT_NOSIGNAL`. A deadline or a
  /// cancellation abandons the transfer, though not before a name lookup under way has ended. The
  /// handle's callbacks must not wait, since libcurl and its TLS library keep state in their
  /// thread.
  Result<void> perform(CURL* easy) {
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    if (quietly(curl_multi_add_handle, multi_.get(), easy) != CURLM_OK) {
      return std::errc::invalid_argument;
    }
    const auto remove = [this](CURL* added) {
      quietly(curl_multi_remove_handle, multi_.get(), added);
    };
    std::unique_ptr<CURL, decltype(remove)> membership{easy, remove};
    for (;;) {
      if (const Result<void> stepped = step(); !stepped) {
        // libcurl joins its resolver's thread here. With no thread to be had, the return does it.
        detail::run_clean_up([&] { membership.reset(); });
        return stepped;
      }
      int left = 0;
      if (const CURLMsg* end = curl_multi_info_read(multi_.get(), &left)) {
        if (end->data.result == CURLE_OK) return {};
        return std::error_code{end->data.result, curl_category()};
      }
    }
  }

 private:
  // For each call that may use or close a connection. CURLOPT_NOSIGNAL stops libcurl from ignoring
  // SIGPIPE, and older ones let their TLS library write without MSG_NOSIGNAL.
  template <class Call, class... Arguments>
  static CURLMcode quietly(Call call, Arguments... arguments) {
    const detail::SigpipeGuard guard;
    return call(arguments...);
  }

  static void clean_up(CURLM* multi) { quietly(curl_multi_cleanup, multi); }

  CURLMcode act_on(curl_socket_t socket) {
    int running = 0;
    return quietly(curl_multi_socket_action, multi_.get(), socket, 0, &running);
  }

  static int on_socket(CURL* /*easy*/, curl_socket_t socket, int what, void* self,
                       void* /*attached*/) noexcept try {
    std::vector<pollfd>& sockets = static_cast<CurlSession*>(self)->sockets_;
    std::erase_if(sockets, [socket](const pollfd& entry) { return entry.fd == socket; });
    if (what == CURL_POLL_REMOVE) return 0;
    const int events =
        ((what & CURL_POLL_IN) != 0 ? POLLIN : 0) | ((what & CURL_POLL_OUT) != 0 ? POLLOUT : 0);
    sockets.push_back({socket, static_cast<short>(events), 0});
    return 0;
  } catch (const std::bad_alloc&) {
    return -1;
  }

  // Waits for a socket or for libcurl's own timer, and lets libcurl act.
  Result<void> step() {
    long timeout_ms = -1;
    curl_multi_timeout(multi_.get(), &timeout_ms);
    using Milliseconds = std::chrono::milliseconds;
    std::vector<pollfd> polled = sockets_;
    const Result<std::size_t> ready =
        poll_for(polled, timeout_ms < 0 ? Milliseconds::max() : Milliseconds{timeout_ms});
    if (!ready) return ready.error();
    CURLMcode outcome = *ready == 0 ? act_on(CURL_SOCKET_TIMEOUT) : CURLM_OK;
    for (const pollfd& entry : polled) {
      if (entry.revents == 0 || outcome != CURLM_OK) continue;
      outcome = act_on(entry.fd);
    }
    return outcome == CURLM_OK ? Result<void>{} : std::errc::io_error;
  }

  std::vector<pollfd> sockets_;
  std::unique_ptr<CURLM, decltype(&clean_up)> multi_{curl_multi_init(), clean_up};
};

}  // namespace hearth
