// The connection under a ThriftTransport. Only thrift_tls.hpp names the kind that needs OpenSSL.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <hearth/address.hpp>
#include <hearth/result.hpp>
#include <hearth/tcp.hpp>
#include <hearth/unix.hpp>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace hearth::detail {

// The calls are Stream's.
class ThriftLink {
 public:
  ThriftLink() = default;
  ThriftLink(const ThriftLink&) = delete;
  ThriftLink& operator=(const ThriftLink&) = delete;
  virtual ~ThriftLink() = default;

  virtual Result<std::size_t> read(std::span<std::byte> buffer) = 0;
  virtual Result<std::size_t> write(std::span<const std::byte> data) = 0;
  virtual Result<void> write_all(std::span<const std::byte> data) = 0;
  virtual void close() = 0;
  virtual void close_gracefully() = 0;
  [[nodiscard]] virtual int descriptor() const noexcept = 0;

  // Whether it holds input that the socket no longer shows.
  [[nodiscard]] virtual bool has_buffered_input() const { return false; }

  Address peer;      // over TCP
  std::string path;  // over a Unix socket, and never empty then
};

class PlainThriftLink final : public ThriftLink {
 public:
  explicit PlainThriftLink(TcpStream stream) {
    peer = stream.peer_address();
    stream_ = std::move(static_cast<Stream&>(stream));
  }

  // As in Thrift's own sockets, both ends go by the listener's path.
  explicit PlainThriftLink(UnixStream stream) : stream_{std::move(static_cast<Stream&>(stream))} {
    path = path_by(::getpeername);
    if (path.empty()) path = path_by(::getsockname);
    if (path.empty()) path = "(unnamed)";
  }

  Result<std::size_t> read(std::span<std::byte> buffer) override { return stream_.read(buffer); }
  Result<std::size_t> write(std::span<const std::byte> data) override {
    return stream_.write(data);
  }
  Result<void> write_all(std::span<const std::byte> data) override {
    return stream_.write_all(data);
  }
  void close() override { stream_.close(); }
  void close_gracefully() override { stream_.close_gracefully(); }
  [[nodiscard]] int descriptor() const noexcept override { return stream_.native_handle(); }

 private:
  std::string path_by(int (*ask)(int, sockaddr*, socklen_t*)) const {
    constexpr socklen_t start = offsetof(sockaddr_un, sun_path);
    sockaddr_un name{};
    socklen_t size = sizeof name;
    if (ask(descriptor(), reinterpret_cast<sockaddr*>(&name), &size) != 0 || size <= start) {
      return {};
    }
    const std::string text{name.sun_path, std::min<socklen_t>(size, sizeof name) - start};
    return text.front() == '\0' ? '@' + text.substr(1) : text.substr(0, text.find('\0'));
  }

  Stream stream_;
};

template <class Link, class Connection>
Result<std::unique_ptr<ThriftLink>> link_over(Result<Connection> connection) {
  if (!connection) return connection.error();
  return std::make_unique<Link>(std::move(*connection));
}

}  // namespace hearth::detail
