// One read from a stream socket, with the kernel's word on whether it left anything behind.
//
// The size of a read proves nothing: a short one may have stopped at urgent data, and a full one
// may have taken the last byte. With TCP_INQ set, a control message says how many bytes remain.
#pragma once

#include <linux/tls.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <span>

namespace hearth::detail {

class Reception {
 public:
  // Other sockets get no room for control messages, by which a Unix peer could pass descriptors.
  Reception(std::span<std::byte> buffer, bool is_tcp) noexcept
      : part_{buffer.data(), buffer.size()} {
    message_.msg_iov = &part_;
    message_.msg_iovlen = 1;
    if (!is_tcp) return;
    message_.msg_control = control_.data();
    message_.msg_controllen = control_.size();
  }
  Reception(const Reception&) = delete;
  Reception& operator=(const Reception&) = delete;
  ~Reception() = default;

  [[nodiscard]] msghdr* message() noexcept { return &message_; }

  [[nodiscard]] bool left_nothing() const noexcept {
    int left = -1;
    return find(IPPROTO_TCP, TCP_CM_INQ, left) && left == 0;
  }

  // Given room to say so, kernel TLS hands over alerts and the like as if they were data.
  [[nodiscard]] bool took_other_than_data() const noexcept {
    constexpr unsigned char application_data = 23;
    unsigned char record = 0;
    return find(SOL_TLS, TLS_GET_RECORD_TYPE, record) && record != application_data;
  }

 private:
  template <class T>
  bool find(int level, int type, T& value) const noexcept {
    cmsghdr header{};
    std::memcpy(&header, control_.data(), sizeof header);
    std::memcpy(&value, &control_[CMSG_LEN(0)], sizeof value);
    return header.cmsg_level == level && header.cmsg_type == type;
  }

  iovec part_;
  msghdr message_{};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control_{};
};

}  // namespace hearth::detail
