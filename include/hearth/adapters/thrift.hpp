/// @file
/// Apache Thrift's server, with a fiber for each connection. Link Thrift 0.14 or later.
#pragma once

#include <thrift/TApplicationException.h>
#include <thrift/protocol/TProtocolDecorator.h>
#include <thrift/server/TServer.h>
#include <thrift/transport/TBufferTransports.h>

#include <chrono>
#include <cstdint>
#include <hearth/adapters/detail/thrift_layers.hpp>
#include <hearth/adapters/detail/thrift_lengths.hpp>
#include <hearth/adapters/thrift_transport.hpp>
#include <hearth/admission.hpp>
#include <hearth/deadline.hpp>
#include <hearth/runtime.hpp>
#include <hearth/server.hpp>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

namespace hearth {

/// Limits for a ThriftServer. A connection that passes one is closed.
struct ThriftServerOptions {
  /// The limit on connections, the grace period, and where a connection's exception goes.
  ServerOptions server{};

  /// The most bytes in a request, up to 2 GiB. It takes the place of Thrift's default limits on a
  /// frame and a message, and is the binary and compact protocols' limit on the length of a string
  /// or a list. A lower limit that a factory sets still holds. Thrift allocates a list as soon as
  /// it has read the length, so where elements are large, give the protocol's factory a lower one.
  /// Every other protocol, such as the header or the JSON protocol, gets no limit on lengths, and
  /// believes any.
  ///
  /// The header transport's frames cannot exceed 1 GiB. After a request the server frees frame
  /// buffers above 256 KiB, except the header transport's buffer for compression.
  std::uint32_t max_message = std::uint32_t{16} << 20U;

  /// How long a connection may go without a request.
  std::chrono::nanoseconds idle_time = std::chrono::minutes{5};

  /// From a request's first byte to its reply's last. It is the handler's Deadline too.
  std::chrono::nanoseconds request_time = std::chrono::minutes{1};

  /// An Admission to share with other services, which must outlive serve(). By default the server
  /// has one of its own, named "thrift".
  Admission* admission = nullptr;

  /// Whether the Admission is asked about each request, which it judges by `request_time`. A
  /// refused call's handler does not run. Its client gets a `TApplicationException` whose message
  /// is `thrift_overloaded`, and may go on using the connection. A call that is sent as
  /// `T_ONEWAY`, or is in `one_way_methods`, always runs, since its client could not be told.
  bool refuse_when_overloaded = true;

  /// The names of the one-way methods, as "Service:method" if they are multiplexed. Some clients,
  /// such as Thrift's for Go, send those as `T_CALL`. Unless the method is named here, such a
  /// client takes its refusal for the reply to the next call.
  std::set<std::string> one_way_methods{};
};

/// The message of a refusal. See ThriftServerOptions::refuse_when_overloaded.
inline constexpr std::string_view thrift_overloaded = "the server is overloaded; try again later";

/// Takes the place of `TThreadedServer`. Generated code and handlers stay as they are. The
/// transport that event handlers and processor factories get is a ThriftTransport, so a `TSocket`.
///
///     hearth::ThriftServer server{runtime, processor, std::move(listener),
///                                 std::make_shared<TFramedTransportFactory>(),
///                                 std::make_shared<TBinaryProtocolFactory>()};
///     server.serve();
class ThriftServer : public apache::thrift::server::TServer {
 public:
  /// `processor` is a `TProcessor` or a `TProcessorFactory`, and `listener` a TcpListener or a
  /// UnixListener. The runtime must outlive serve(). Throws `std::invalid_argument` for a bad
  /// option.
  template <class Processor>
  ThriftServer(Runtime& runtime, const std::shared_ptr<Processor>& processor,
               std::variant<TcpListener, UnixListener> listener,
               const std::shared_ptr<apache::thrift::transport::TTransportFactory>& transports,
               const std::shared_ptr<apache::thrift::protocol::TProtocolFactory>& protocols,
               ThriftServerOptions options = {})
      : TServer{processor, nullptr, transports, protocols},
        runtime_{runtime},
        listener_{std::move(listener)},
        options_{std::move(options)},
        server_{options_.server} {
    detail::check_not_negative("ThriftServerOptions::idle_time", options_.idle_time);
    detail::check_not_negative("ThriftServerOptions::request_time", options_.request_time);
    if (options_.refuse_when_overloaded && options_.admission == nullptr) {
      options_.admission = &own_admission_.emplace(AdmissionOptions{.name = "thrift"});
    }
  }

  /// Serves until stop(), from a plain thread or a fiber. Throws `std::system_error` if the
  /// listener fails.
  void serve() override {
    if (eventHandler_) eventHandler_->preServe();
    runtime_.run([this] { std::visit([this](auto& from) { accept(from).value(); }, listener_); });
  }

  /// Closes idle connections at once, and gives requests under way the grace period. It may be
  /// called from any thread.
  void stop() override { server_.shutdown(); }

 private:
  friend class ThriftTlsServer;
  using Protocol = std::shared_ptr<apache::thrift::protocol::TProtocol>;

  // What the event handler keeps for a connection.
  struct Context {
    Context(apache::thrift::server::TServerEventHandler* events, const Protocol& in,
            const Protocol& out)
        : handler{events},
          input{in},
          output{out},
          value{events != nullptr ? events->createContext(in, out) : nullptr} {}
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context() {
      if (handler != nullptr) handler->deleteContext(value, input, output);
    }

    apache::thrift::server::TServerEventHandler* handler;
    Protocol input;
    Protocol output;
    void* value;
  };

  // A call whose heading has been read to learn its type. It gives a processor that heading again.
  struct OpenedCall : apache::thrift::protocol::TProtocolDecorator {
    using Type = apache::thrift::protocol::TMessageType;

    explicit OpenedCall(const Protocol& input) : TProtocolDecorator{input} {
      input->readMessageBegin(name, type, number);
    }

    std::uint32_t readMessageBegin_virt(std::string& its_name, Type& its_type,
                                        std::int32_t& its_number) override {
      its_name = name;
      its_type = type;
      its_number = number;
      return 0;
    }

    std::string name;
    Type type = apache::thrift::protocol::T_CALL;
    std::int32_t number = 0;
  };

  Result<void> accept(TcpListener& listener) {
    return server_.serve(listener, [this](TcpStream stream) { handle_tcp(std::move(stream)); });
  }

  Result<void> accept(UnixListener& listener) {
    return server_.serve(listener, [this](UnixStream stream) {
      handle(std::make_shared<ThriftUnixTransport>(std::move(stream)));
    });
  }

  virtual void handle_tcp(TcpStream stream) {
    handle(std::make_shared<ThriftTransport>(std::move(stream)));
  }

  void handle(const std::shared_ptr<ThriftTransport>& socket) {
    using Failure = apache::thrift::transport::TTransportException;
    socket->is_servers_ = true;
    try {
      converse(socket);
    } catch (const Failure& failure) {
      // As in Thrift's own servers, a client that leaves or stalls is nothing to report.
      const Failure::TTransportExceptionType type = failure.getType();
      if (type == Failure::CORRUPTED_DATA || type == Failure::UNKNOWN) throw;
      // Thrift gives its own limit the type of a client that has left.
      if (std::string_view{failure.what()} == "MaxMessageSize reached") {
        throw Failure{Failure::CORRUPTED_DATA, socket->getOrigin() + ": " + failure.what()};
      }
    }
    socket->close_gracefully();
  }

  void converse(const std::shared_ptr<ThriftTransport>& socket) {
    const auto in = inputTransportFactory_->getTransport(socket);
    const auto out = outputTransportFactory_->getTransport(socket);
    // With no output factory, as for the header protocol, one object serves both directions.
    const Protocol input = outputProtocolFactory_ ? inputProtocolFactory_->getProtocol(in)
                                                  : inputProtocolFactory_->getProtocol(in, out);
    const Protocol output =
        outputProtocolFactory_ ? outputProtocolFactory_->getProtocol(out) : input;
    // A protocol may add a transport of its own, as the header protocol does.
    detail::ThriftLayers layers;
    layers.add(*input->getTransport());
    layers.add(*in);
    layers.set_limits(options_.max_message, read_limit(), detail::ThriftLayers::Chosen::stays);
    layers.add(*output->getTransport());
    layers.add(*out);
    detail::limit_thrift_lengths(*input, options_.max_message);
    const auto processor = getProcessor(input, output, socket);
    const Context context{eventHandler_.get(), input, output};

    while (next_request_comes(*in, *socket) && answer(*processor, context, socket))
      layers.refresh();
  }

  // Every request passes here, once its first bytes have come. False ends the connection.
  bool answer(apache::thrift::TProcessor& processor, const Context& context,
              const std::shared_ptr<ThriftTransport>& socket) const {
    const Deadline limit{options_.request_time};
    std::optional<Result<Admission::Ticket>> ticket;
    Protocol input = context.input;
    if (options_.refuse_when_overloaded && !ticket.emplace(options_.admission->enter())) {
      const auto call = std::make_shared<OpenedCall>(input);
      if (call->type != apache::thrift::protocol::T_ONEWAY &&
          !options_.one_way_methods.contains(call->name)) {
        refuse(*call, *context.output);
        return true;
      }
      input = call;
    }
    if (context.handler != nullptr) context.handler->processContext(context.value, socket);
    return processor.process(std::move(input), context.output, context.value);
  }

  static void refuse(OpenedCall& call, Protocol::element_type& output) {
    namespace protocol = apache::thrift::protocol;
    using Refusal = apache::thrift::TApplicationException;
    call.skip(protocol::T_STRUCT);
    call.readMessageEnd();
    call.getTransport()->readEnd();
    output.writeMessageBegin(call.name, protocol::T_EXCEPTION, call.number);
    Refusal{Refusal::INTERNAL_ERROR, std::string{thrift_overloaded}}.write(&output);
    output.writeMessageEnd();
    output.getTransport()->writeEnd();
    output.getTransport()->flush();
  }

  // The transport above may read past the end of a request.
  [[nodiscard]] std::size_t read_limit() const noexcept {
    return std::size_t{options_.max_message} + ThriftTransport::read_ahead;
  }

  bool next_request_comes(apache::thrift::transport::TTransport& in, ThriftTransport& socket) {
    socket.bytes_left_ = read_limit();
    return while_idle([&] { return Result<bool>{in.peek()}; }).value_or(false);
  }

  template <class Wait>
  std::invoke_result_t<Wait> while_idle(Wait wait) {
    const Deadline limit{options_.idle_time};
    return server_.while_idle(std::move(wait));
  }

  Runtime& runtime_;
  std::variant<TcpListener, UnixListener> listener_;
  ThriftServerOptions options_;
  std::optional<Admission> own_admission_;
  Server server_;
};

}  // namespace hearth
