// The transports that Thrift stacks on a socket, such as the framed, buffered and header ones.
//
// Each has limits of its own, and its own count of a message's bytes, and inherits neither from the
// one below. Nothing here may name THeaderTransport, which is in a library that many do not link;
// it is a kind of TFramedTransport.
#pragma once

#include <thrift/TConfiguration.h>
#include <thrift/transport/TBufferTransports.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

namespace hearth::detail {

class ThriftLayers {
 public:
  using Transport = apache::thrift::transport::TTransport;

  // Whether a limit that is not Thrift's default, and so was chosen, may be raised.
  enum class Chosen : bool { stays, goes };

  // Adds `top` and what can be seen under it. They must outlive this object.
  void add(Transport& top) {
    for (Transport* layer = &top;
         layer != nullptr && std::ranges::count(layers_, layer, &Layer::transport) == 0;) {
      auto* framed = dynamic_cast<Framed*>(layer);
      auto* buffered = dynamic_cast<apache::thrift::transport::TBufferedTransport*>(layer);
      layers_.push_back({layer, framed});
      layer = framed != nullptr ? framed->getUnderlyingTransport().get() : nullptr;
      if (buffered != nullptr) layer = buffered->getUnderlyingTransport().get();
    }
  }

  void set_limits(std::size_t frame, std::size_t message, Chosen chosen) {
    const auto pick = [chosen](std::int64_t present, int standard, std::size_t wanted) {
      const auto limit = static_cast<int>(
          std::min<std::size_t>(wanted, std::numeric_limits<int>::max()));  // Thrift's are signed
      if (present == standard || chosen == Chosen::goes) return limit;
      return static_cast<int>(std::min<std::int64_t>(present, limit));
    };
    for (const Layer& layer : layers_) {
      // A copy, since a factory may give the same one to every connection.
      const auto own = std::make_shared<Configuration>(*layer.transport->getConfiguration());
      own->setMaxMessageSize(
          pick(own->getMaxMessageSize(), Configuration::DEFAULT_MAX_MESSAGE_SIZE, message));
      own->setMaxFrameSize(pick(layer.framed != nullptr
                                    ? std::int64_t{layer.framed->getMaxFrameSize()}
                                    : own->getMaxFrameSize(),
                                Configuration::DEFAULT_MAX_FRAME_SIZE, frame));
      layer.transport->setConfiguration(own);
      if (layer.framed != nullptr) {
        layer.framed->setMaxFrameSize(static_cast<std::uint32_t>(own->getMaxFrameSize()));
      }
      Inside::restart_count(*layer.transport);
    }
  }

  // Between messages. Thrift restarts the count only in flush(), which on the header transport also
  // sends an empty frame, and it keeps the largest buffers that it has needed.
  void refresh() {
    for (const Layer& layer : layers_) {
      Inside::restart_count(*layer.transport);
      if (layer.framed != nullptr) Inside::shrink(*layer.framed);
    }
  }

 private:
  using Configuration = apache::thrift::TConfiguration;
  using Framed = apache::thrift::transport::TFramedTransport;

  struct Layer {
    Transport* transport;
    Framed* framed;  // the same object, or null
  };

  // Reaches the members that Thrift keeps for derived classes. There is never an object of it.
  struct Inside : Framed {
    static void restart_count(Transport& layer) { (layer.*&Inside::resetConsumedMessageSize)(-1); }

    static void shrink(Framed& layer) {
      constexpr std::uint32_t most_kept = std::uint32_t{256} << 10U;
      constexpr std::uint32_t small = DEFAULT_BUFFER_SIZE;
      if (layer.*&Inside::rBufSize_ > most_kept &&
          layer.*&Inside::rBase_ == layer.*&Inside::rBound_) {
        (layer.*&Inside::rBuf_).reset();
        layer.*& Inside::rBufSize_ = 0;
        (layer.*&Inside::setReadBuffer)(nullptr, 0);
      }
      auto& buffer = layer.*&Inside::wBuf_;
      const std::ptrdiff_t used =
          layer.*&Inside::wBase_ - buffer.get();  // a frame's length, at least
      if (layer.*&Inside::wBufSize_ > most_kept && used <= std::ptrdiff_t{small}) {
        auto* fresh = new std::uint8_t[small];
        std::copy_n(buffer.get(), used, fresh);
        buffer.reset(fresh);
        layer.*& Inside::wBufSize_ = small;
        (layer.*&Inside::setWriteBuffer)(fresh, small);
        layer.*& Inside::wBase_ += used;
      }
    }
  };

  std::vector<Layer> layers_;
};

}  // namespace hearth::detail
