/// @file
/// libcurl transfers that suspend only their fiber. Link libcurl.
#pragma once

#include <curl/curl.h>
#include <sys/stat.h>

#include <chrono>
#include <hearth/blocking.hpp>
#include <hearth/deadline.hpp>
#include <hearth/detail/lasting.hpp>
#include <hearth/detail/sigpipe_guard.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/readiness.hpp>
#include <hearth/result.hpp>
#include <memory>
#include <new>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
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
/// The session blocks SIGPIPE on its thread during each call of libcurl, callbacks included, and
/// discards the signal. `curl_share_cleanup` closes a share handle's connections without that
/// protection.
///
///     hearth::CurlSession session;
///     hearth::Result<void> done = session.perform(easy);
class CurlSession {
 public:
  CurlSession() = default;
  CurlSession(const CurlSession&) = delete;
  CurlSession& operator=(const CurlSession&) = delete;
  ~CurlSession() = default;

  /// Takes the place of `curl_easy_perform`, and sets `CURLOPT_NOSIGNAL`. A deadline or a
  /// cancellation abandons the transfer, though not before a name lookup under way has ended. The
  /// handle's callbacks must not wait, since libcurl and its TLS library keep state in their
  /// thread.
  ///
  /// A connection made with `CURLOPT_CONNECT_ONLY` stays open until its handle is performed again
  /// or cleaned up, or the session ends. Until then the handle belongs to this session.
  Result<void> perform(CURL* easy) {
    std::erase_if(kept_, [easy](const Kept& kept) { return kept.easy == easy; });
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
      if (running_ != 0) continue;
      if (const curl_socket_t socket = connect_only_socket(easy); socket != CURL_SOCKET_BAD) {
        keep(easy, socket);
        std::ignore = membership.release();
        return {};
      }
      int left = 0;
      if (const CURLMsg* end = curl_multi_info_read(multi_.get(), &left)) {
        if (end->data.result == CURLE_OK) return {};
        return std::error_code{end->data.result, curl_category()};
      }
    }
  }

 private:
  // A handle's unread message shows that it is still there, since curl_easy_cleanup withdraws it.
  // Left in, the handle would leak its connection.
  struct CleanUp {
    void operator()(CURLM* multi) const {
      int left = 0;
      if (const CURLMsg* end = curl_multi_info_read(multi, &left)) {
        quietly(curl_multi_remove_handle, multi, end->easy_handle);
      }
      quietly(curl_multi_cleanup, multi);
    }
  };
  using Multi = std::unique_ptr<CURLM, CleanUp>;

  // A connect-only handle loses its connection when it leaves its multi handle. So it keeps that
  // one to itself, where no other transfer reads its message or closes the connection as idle.
  struct Kept {
    const CURL* easy;  // may have been cleaned up
    curl_socket_t socket;
    ino_t identity;  // of the socket, whose number may be used again
    Multi multi;
  };

  // For each call that may use or close a connection. CURLOPT_NOSIGNAL stops libcurl from ignoring
  // SIGPIPE, and older ones let their TLS library write without MSG_NOSIGNAL.
  template <class Call, class... Arguments>
  static std::invoke_result_t<Call, Arguments...> quietly(Call call, Arguments... arguments) {
    const detail::SigpipeGuard guard;
    return call(arguments...);
  }

  Multi make_multi() {
    Multi multi{curl_multi_init()};
    if (!multi) throw std::bad_alloc{};
    curl_multi_setopt(multi.get(), CURLMOPT_SOCKETFUNCTION, &on_socket);
    curl_multi_setopt(multi.get(), CURLMOPT_SOCKETDATA, this);
    return multi;
  }

  // An option cannot be read back, but only a connect-only handle may send. Asking any other leaves
  // a complaint in its error buffer, so a transfer that has plainly had its answer is not asked.
  static curl_socket_t connect_only_socket(CURL* easy) {
    constexpr long first_final_status = 200;
    curl_socket_t socket = CURL_SOCKET_BAD;
    curl_off_t downloaded = 0;
    long http_version = 0;
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_SIZE_DOWNLOAD_T, &downloaded);
    curl_easy_getinfo(easy, CURLINFO_HTTP_VERSION, &http_version);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    if (downloaded > 0 || (http_version != 0 && status >= first_final_status)) return socket;
    curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &socket);
    std::size_t sent = 0;
    const bool may_send = socket != CURL_SOCKET_BAD && quietly(curl_easy_send, easy, "", 0U,
                                                               &sent) != CURLE_UNSUPPORTED_PROTOCOL;
    return may_send ? socket : CURL_SOCKET_BAD;
  }

  static ino_t identity_of(curl_socket_t socket) noexcept {
    struct stat status{};
    return ::fstat(socket, &status) == 0 ? status.st_ino : 0;
  }

  void keep(CURL* easy, curl_socket_t socket) {
    std::erase_if(kept_, [](const Kept& old) { return identity_of(old.socket) != old.identity; });
    Multi& own = kept_.emplace_back(Kept{easy, socket, identity_of(socket), make_multi()}).multi;
    own.swap(multi_);
    curl_multi_setopt(own.get(), CURLMOPT_SOCKETFUNCTION, curl_socket_callback{});
    sockets_.clear();
    // The program's own calls on the handle have no guard, so libcurl must see to SIGPIPE.
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 0L);
  }

  CURLMcode act_on(curl_socket_t socket) {
    return quietly(curl_multi_socket_action, multi_.get(), socket, 0, &running_);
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

  // For a socket or for libcurl's own timer, which cuts nothing short.
  Result<std::size_t> wait(std::vector<pollfd>& polled) {
    long timeout_ms = -1;
    curl_multi_timeout(multi_.get(), &timeout_ms);
    using Milliseconds = std::chrono::milliseconds;
    const detail::RoutineTimeouts routine;
    return poll_for(polled, timeout_ms < 0 ? Milliseconds::max() : Milliseconds{timeout_ms});
  }

  // Waits, and lets libcurl act.
  Result<void> step() {
    std::vector<pollfd> polled = sockets_;
    const Result<std::size_t> ready = wait(polled);
    if (!ready) return ready.error();
    CURLMcode outcome = *ready == 0 ? act_on(CURL_SOCKET_TIMEOUT) : CURLM_OK;
    for (const pollfd& entry : polled) {
      if (entry.revents == 0 || outcome != CURLM_OK) continue;
      outcome = act_on(entry.fd);
    }
    return outcome == CURLM_OK ? Result<void>{} : std::errc::io_error;
  }

  std::vector<pollfd> sockets_;
  int running_ = 0;  // libcurl's count of transfers
  Multi multi_ = make_multi();
  std::vector<Kept> kept_;
};

}  // namespace hearth
