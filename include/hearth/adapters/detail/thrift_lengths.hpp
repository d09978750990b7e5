// Thrift's protocols allocate a string or a list as soon as they have read its length, and have no
// limit on that by default. A request of a few bytes could then claim gigabytes.
#pragma once

#include <thrift/protocol/TBinaryProtocol.h>
#include <thrift/protocol/TCompactProtocol.h>
#include <thrift/transport/TBufferTransports.h>

#include <algorithm>
#include <cstdint>
#include <limits>

namespace hearth::detail {

// Reaches the limits that a protocol keeps for derived classes. There is never an object of it.
template <class Protocol>
struct ThriftLengths : Protocol {
  static void limit(apache::thrift::protocol::TProtocol& any, std::int32_t most) {
    auto* protocol = dynamic_cast<Protocol*>(&any);
    if (protocol == nullptr) return;
    for (const auto member : {&ThriftLengths::string_limit_, &ThriftLengths::container_limit_}) {
      std::int32_t& present = protocol->*member;
      if (present <= 0 || present > most) present = most;
    }
  }
};

template <class... Transports>
void limit_thrift_lengths_over(apache::thrift::protocol::TProtocol& protocol, std::int32_t most) {
  namespace kinds = apache::thrift::protocol;
  (ThriftLengths<kinds::TBinaryProtocolT<Transports>>::limit(protocol, most), ...);
  (ThriftLengths<kinds::TCompactProtocolT<Transports>>::limit(protocol, most), ...);
}

// Every element takes at least a byte, so no message within `max_message` passes these limits.
inline void limit_thrift_lengths(apache::thrift::protocol::TProtocol& protocol,
                                 std::uint32_t max_message) {
  namespace layers = apache::thrift::transport;
  const auto most = static_cast<std::int32_t>(
      std::clamp<std::uint32_t>(max_message, 1, std::numeric_limits<std::int32_t>::max()));
  limit_thrift_lengths_over<layers::TTransport, layers::TBufferBase, layers::TFramedTransport,
                            layers::TBufferedTransport>(protocol, most);
}

}  // namespace hearth::detail
