// The bytes between OpenSSL and the network. OpenSSL's own memory BIO would do, but it keeps the
// largest buffer that it has ever needed. This holds no memory once its bytes have been taken.
#pragma once

#include <openssl/bio.h>
#include <openssl/ssl3.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <span>
#include <utility>
#include <vector>

namespace hearth::detail {

class TlsPipe {
 public:
  using Block = std::unique_ptr<std::byte[]>;  // NOLINT(*-avoid-c-arrays): it needs no zeroing

  TlsPipe() = default;
  TlsPipe(const TlsPipe&) = delete;
  TlsPipe& operator=(const TlsPipe&) = delete;
  ~TlsPipe() = default;

  // OpenSSL's end, which must not outlive this object.
  [[nodiscard]] BIO* make_bio() {
    BIO* bio = BIO_new(method());
    if (bio == nullptr) throw std::bad_alloc{};
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    return bio;
  }

  // How much to read from the network, once OpenSSL has run out. An idle connection waits between
  // records, and holds that buffer for as long as it waits.
  [[nodiscard]] std::size_t room_wanted() const noexcept {
    constexpr std::size_t between_records = 4096 + 512;
    constexpr std::size_t within_a_record = SSL3_RT_MAX_PLAIN_LENGTH + 512;
    return lacks_body_ ? within_a_record : between_records;
  }

  // Once OpenSSL has run out.
  void give_input(Block block, std::size_t size) noexcept {
    input_ = std::move(block);
    unread_ = {input_.get(), size};
  }

  [[nodiscard]] bool has_input() const noexcept { return !unread_.empty(); }
  [[nodiscard]] bool has_output() const noexcept { return !output_.empty(); }
  [[nodiscard]] std::vector<std::byte> take_output() noexcept { return std::exchange(output_, {}); }

 private:
  static const BIO_METHOD* method() {
    static const BIO_METHOD* const shared = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "hearth");
      if (made == nullptr) throw std::bad_alloc{};
      BIO_meth_set_read(made, &read);
      BIO_meth_set_write(made, &write);
      BIO_meth_set_ctrl(made, [](BIO* /*bio*/, int request, long /*number*/, void* /*pointer*/) {
        return request == BIO_CTRL_FLUSH ? 1L : 0L;
      });
      return made;
    }();
    return shared;
  }

  static int read(BIO* bio, char* into, int size) noexcept {
    TlsPipe& self = *static_cast<TlsPipe*>(BIO_get_data(bio));
    BIO_clear_retry_flags(bio);
    if (self.unread_.empty()) {
      self.lacks_body_ = size > SSL3_RT_HEADER_LENGTH;
      BIO_set_retry_read(bio);
      return -1;
    }
    const std::size_t count = std::min(self.unread_.size(), static_cast<std::size_t>(size));
    std::memcpy(into, self.unread_.data(), count);
    self.unread_ = self.unread_.subspan(count);
    if (self.unread_.empty()) self.input_.reset();
    return static_cast<int>(count);
  }

  static int write(BIO* bio, const char* from, int size) noexcept try {
    std::vector<std::byte>& output = static_cast<TlsPipe*>(BIO_get_data(bio))->output_;
    const auto bytes = std::as_bytes(std::span{from, static_cast<std::size_t>(size)});
    BIO_clear_retry_flags(bio);
    output.insert(output.end(), bytes.data(), bytes.data() + bytes.size());
    return size;
  } catch (const std::bad_alloc&) {
    return -1;
  }

  Block input_;
  std::span<const std::byte> unread_;  // within `input_`
  bool lacks_body_ = false;
  std::vector<std::byte> output_;
};

}  // namespace hearth::detail
