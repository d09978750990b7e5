// ThriftServer and ThriftTransport, under each of Thrift's layers.
#include <gmock/gmock.h>
#include <thrift/protocol/TBinaryProtocol.h>
#include <thrift/protocol/TCompactProtocol.h>
#include <thrift/transport/TSocket.h>

#include <hearth/adapters/thrift.hpp>

#include "support/footprint.hpp"
#include "support/live.hpp"
#include "support/sockets.hpp"
#include "support/thrift_echo.hpp"

// The header transport names this cast in a function that no test calls. Declaring it keeps it from
// being instantiated, which recent versions of clang refuse to do with Boost 1.74.
template <>
std::uint16_t apache::thrift::transport::safe_numeric_cast<std::uint16_t, std::size_t>(std::size_t);

#include <thrift/protocol/THeaderProtocol.h>

namespace hearth::test {
namespace {

struct EchoProcessor : apache::thrift::TProcessor {
  bool process(ThriftProtocol in, ThriftProtocol out, void* /*context*/) override {
    write_call(*out, read_call(*in));
    return true;
  }
};

// Takes any arguments, as generated code does, and answers with none.
struct IdleProcessor : apache::thrift::TProcessor {
  static void write(coding::TProtocol& out, coding::TMessageType type, std::int32_t number) {
    out.writeMessageBegin("idle", type, number);
    out.writeStructBegin("");
    out.writeFieldBegin("", coding::T_STRING, 1);
    out.writeString("unread");
    out.writeFieldEnd();
    out.writeFieldStop();
    out.writeStructEnd();
    out.writeMessageEnd();
    out.getTransport()->writeEnd();
    out.getTransport()->flush();
  }

  struct Message {
    coding::TMessageType type = coding::T_CALL;
    std::int32_t number = 0;
    apache::thrift::TApplicationException body{};  // whose message is its first field
  };

  static Message read(coding::TProtocol& in) {
    Message message;
    std::string name;
    in.readMessageBegin(name, message.type, message.number);
    message.body.read(&in);
    in.readMessageEnd();
    in.getTransport()->readEnd();
    return message;
  }

  bool process(ThriftProtocol in, ThriftProtocol out, void* /*context*/) override {
    const Message call = read(*in);
    if (call.type == coding::T_CALL) write(*out, coding::T_REPLY, call.number);
    if (call.type == coding::T_ONEWAY) one_way_numbers += call.number;
    return true;
  }

  std::atomic<std::int32_t> one_way_numbers = 0;  // their sum
};

// The ways to stack a server.
enum class Layering {
  bare,
  buffered,
  framed,
  header_transport,  // under the binary protocol
  header_protocol,
  header_duplex,  // one protocol for both directions
  header_on_buffered,
};

std::ostream& operator<<(std::ostream& out, Layering layering) {
  constexpr std::array names{
      "bare",          "buffered",          "framed", "header_transport", "header_protocol",
      "header_duplex", "header_on_buffered"};
  return out << names.at(static_cast<std::size_t>(layering));
}

// Makes the processors, and notes the peer's address wherever a Thrift program looks for it.
struct ThriftWitness : apache::thrift::server::TServerEventHandler,
                       apache::thrift::TProcessorFactory {
  std::shared_ptr<apache::thrift::TProcessor> getProcessor(
      const apache::thrift::TConnectionInfo& connection) override {
    note(connection.transport);
    return processor;
  }

  void* createContext(ThriftProtocol in, ThriftProtocol /*out*/) override {
    std::shared_ptr<wire::TTransport> layer = in->getTransport();
    if (auto* framed = dynamic_cast<wire::TFramedTransport*>(layer.get())) {
      layer = framed->getUnderlyingTransport();
    }
    if (auto* buffered = dynamic_cast<wire::TBufferedTransport*>(layer.get())) {
      layer = buffered->getUnderlyingTransport();
    }
    note(layer);
    return nullptr;
  }

  void processContext(void* /*context*/, std::shared_ptr<wire::TTransport> transport) override {
    note(transport);
  }

  void note(const std::shared_ptr<wire::TTransport>& transport) {
    EXPECT_TRUE(std::dynamic_pointer_cast<ThriftTransport>(transport));
    const auto socket = std::dynamic_pointer_cast<wire::TSocket>(transport);
    const std::lock_guard lock{mutex};
    peers.push_back(socket ? socket->getPeerAddress() + ":" + std::to_string(socket->getPeerPort())
                           : "no TSocket");
  }

  std::shared_ptr<apache::thrift::TProcessor> processor = std::make_shared<EchoProcessor>();
  Mutex mutex;
  std::vector<std::string> peers;
};

class Thrift : public testing::TestWithParam<Layering> {
 protected:
  void TearDown() override {
    if (server) server->stop();
  }

  static std::shared_ptr<wire::TTransportFactory> transports() {
    if (GetParam() == Layering::buffered || GetParam() == Layering::header_on_buffered) {
      return std::make_shared<wire::TBufferedTransportFactory>();
    }
    if (GetParam() == Layering::framed) return std::make_shared<wire::TFramedTransportFactory>();
    if (GetParam() == Layering::header_transport) {
      return std::make_shared<wire::THeaderTransportFactory>();
    }
    return std::make_shared<wire::TTransportFactory>();
  }

  static std::shared_ptr<coding::TProtocolFactory> protocols() {
    if (GetParam() >= Layering::header_protocol) {
      return std::make_shared<coding::THeaderProtocolFactory>();
    }
    return std::make_shared<coding::TBinaryProtocolFactory>();
  }

  void start(std::uint32_t max_message,
             const std::shared_ptr<wire::TTransportFactory>& layers = transports()) {
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    address = listener.local_address();
    const auto on_error = [this](const std::exception_ptr& /*thrown*/) { refusal.set(); };
    server = std::make_unique<ThriftServer>(
        runtime, std::shared_ptr<apache::thrift::TProcessorFactory>{witness}, std::move(listener),
        layers, protocols(),
        ThriftServerOptions{
            .server = {.on_error = on_error}, .max_message = max_message, .request_time = forever});
    if (GetParam() == Layering::header_duplex) server->setOutputProtocolFactory(nullptr);
    server->setServerEventHandler(witness);
    serving = std::jthread{[this] { server->serve(); }};
  }

  static ThriftProtocol client_on(const std::shared_ptr<wire::TTransport>& socket) {
    return protocols()->getProtocol(transports()->getTransport(socket));
  }

  ThriftProtocol connect() const {
    return client_on(std::make_shared<ThriftTransport>(TcpStream::connect(address).value()));
  }

  static bool echoes(coding::TProtocol& client, std::size_t size) {
    const std::string text(size, 'e');
    try {
      write_call(client, text);
      return read_call(client) == text;
    } catch (const wire::TTransportException&) {
      return false;
    }
  }

  Runtime runtime{Options{.workers = 2}};
  std::shared_ptr<ThriftWitness> witness = std::make_shared<ThriftWitness>();
  Event refusal;
  Address address;
  std::unique_ptr<ThriftServer> server;
  std::jthread serving;
};

INSTANTIATE_TEST_SUITE_P(, Thrift,
                         testing::Values(Layering::bare, Layering::buffered, Layering::framed,
                                         Layering::header_transport, Layering::header_protocol,
                                         Layering::header_duplex, Layering::header_on_buffered),
                         testing::PrintToStringParamName());

TEST_P(Thrift, TheLimitIsForEachRequestOfAConnection) {
  start(1000);
  const ThriftProtocol client = connect();
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(echoes(*client, 300)) << i;
  EXPECT_FALSE(echoes(*client, 10'000));
}

// A server whose every request is past its deadline, which an Admission always refuses.
class ThriftTooLate : public Thrift {
 protected:
  // Lets the request be read and answered all the same.
  struct Shielded : wire::TTransport {
    explicit Shielded(std::shared_ptr<wire::TTransport> socket) : under{std::move(socket)} {}

    bool peek() override { return under->peek(); }
    std::uint32_t read_virt(std::uint8_t* into, std::uint32_t size) override {
      const Shield shield;
      return under->read(into, size);
    }
    std::uint32_t readAll_virt(std::uint8_t* into, std::uint32_t size) override {
      const Shield shield;
      return under->readAll(into, size);
    }
    void write_virt(const std::uint8_t* from, std::uint32_t size) override {
      const Shield shield;
      under->write(from, size);
    }

    std::shared_ptr<wire::TTransport> under;
  };

  struct Shielding : wire::TTransportFactory {
    std::shared_ptr<wire::TTransport> getTransport(
        std::shared_ptr<wire::TTransport> socket) override {
      return transports()->getTransport(std::make_shared<Shielded>(std::move(socket)));
    }
  };

  ThriftProtocol start_and_connect(ThriftServerOptions options) {
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    address = listener.local_address();
    options.request_time = 0s;
    server = std::make_unique<ThriftServer>(runtime, processor, std::move(listener),
                                            std::make_shared<Shielding>(), protocols(), options);
    if (GetParam() == Layering::header_duplex) server->setOutputProtocolFactory(nullptr);
    serving = std::jthread{[this] { server->serve(); }};
    return connect();
  }

  static std::string call(coding::TProtocol& client, std::int32_t number) {
    IdleProcessor::write(client, coding::T_CALL, number);
    const IdleProcessor::Message reply = IdleProcessor::read(client);
    EXPECT_EQ(reply.number, number);
    EXPECT_EQ(reply.type == coding::T_EXCEPTION, reply.body.what() == thrift_overloaded);
    return reply.body.what();
  }

  std::shared_ptr<IdleProcessor> processor = std::make_shared<IdleProcessor>();
};

INSTANTIATE_TEST_SUITE_P(, ThriftTooLate,
                         testing::Values(Layering::bare, Layering::buffered, Layering::framed,
                                         Layering::header_transport, Layering::header_protocol,
                                         Layering::header_duplex, Layering::header_on_buffered),
                         testing::PrintToStringParamName());

TEST_P(ThriftTooLate, ByDefaultACallIsRefusedAndItsConnectionStays) {
  const ThriftProtocol client = start_and_connect({});
  EXPECT_EQ(call(*client, 1), thrift_overloaded);
  EXPECT_EQ(call(*client, 2), thrift_overloaded);
  EXPECT_THAT(runtime.prometheus_text(), testing::HasSubstr("service=\"thrift\""));
}

TEST_P(ThriftTooLate, AOneWayCallIsNeverRefused) {
  Admission shared;
  ThriftProtocol client = start_and_connect({.admission = &shared});
  IdleProcessor::write(*client, coding::T_ONEWAY, 7);
  EXPECT_EQ(call(*client, 8), thrift_overloaded);
  EXPECT_EQ(processor->one_way_numbers, 7);
  EXPECT_GT(shared.stats().refused, 0U);
  client.reset();
  server->stop();
  serving.join();
}

TEST_P(ThriftTooLate, AMethodThatIsNamedAsOneWayIsNotRefusedThoughSentAsACall) {
  EXPECT_EQ(call(*start_and_connect({.one_way_methods = {"idle"}}), 1), "unread");
}

TEST_P(ThriftTooLate, RefusingCanBeTurnedOff) {
  EXPECT_EQ(call(*start_and_connect({.refuse_when_overloaded = false}), 1), "unread");
}

TEST_P(Thrift, MessagesMayPassThriftsDefaultLimits) {
  // Above the limit on a frame, and where there is the memory, above that on a message.
  const std::size_t size = std::size_t{sanitized() ? 17U : 101U} << 20U;
  start(UINT32_MAX);
  const ThriftProtocol client = connect();
  set_thrift_max_message(*client->getTransport(), 128U << 20U);
  EXPECT_TRUE(echoes(*client, size));
  EXPECT_TRUE(echoes(*client, 1));
}

TEST_P(Thrift, ARequestPastTheLimitIsRefusedBeforeItHasCome) {
  start(100'000);
  const auto request = std::make_shared<wire::TMemoryBuffer>();
  write_call(*client_on(request), std::string(200'000, 'e'));
  TcpStream stream = TcpStream::connect(address).value();
  EXPECT_TRUE(stream.write_all(bytes(request->getBufferAsString().substr(0, 1000))));
  EXPECT_TRUE(refusal.wait());
}

TEST_P(Thrift, ALowerLimitFromTheFactoryStillHolds) {
  struct Strict : wire::TTransportFactory {
    std::shared_ptr<wire::TTransport> getTransport(
        std::shared_ptr<wire::TTransport> under) override {
      return std::make_shared<wire::TFramedTransport>(under, settings);
    }
    std::shared_ptr<apache::thrift::TConfiguration> settings =
        std::make_shared<apache::thrift::TConfiguration>();
  };
  if (GetParam() != Layering::framed) return;
  const auto strict = std::make_shared<Strict>();
  strict->settings->setMaxFrameSize(1000);
  start(1U << 20U, strict);
  EXPECT_TRUE(echoes(*connect(), 900));
  EXPECT_FALSE(echoes(*connect(), 1100));
  EXPECT_EQ(strict->settings->getMaxMessageSize(), 100 << 20);
}

TEST_P(Thrift, AServerKeepsNoBufferOfAHugeMessage) {
  if (!can_measure_memory()) GTEST_SKIP();
  start(16U << 20U);
  const auto socket = std::make_shared<ThriftTransport>(TcpStream::connect(address).value());
  EXPECT_TRUE(echoes(*client_on(socket), 1));
  const std::size_t before = heap_in_use();
  EXPECT_TRUE(echoes(*client_on(socket), 4'000'000));
  EXPECT_TRUE(echoes(*client_on(socket), 1));
  // The header transport reserves room for compressing a reply, which it does not touch.
  const std::size_t reserved = GetParam() >= Layering::header_transport ? 4'200'000 : 0;
  EXPECT_LT(heap_in_use(), before + reserved + 500'000);
}

TEST_P(Thrift, HandlersAndFactoriesFindATSocketThatKnowsThePeer) {
  start(1000);
  TcpStream stream = TcpStream::connect(address).value();
  const std::string own = stream.local_address().to_string();
  EXPECT_TRUE(echoes(*client_on(std::make_shared<ThriftTransport>(std::move(stream))), 1));
  const std::lock_guard lock{witness->mutex};
  EXPECT_THAT(witness->peers, testing::ElementsAre(own, own, own));
}

// Sends a few bytes that claim a billion structures, and returns whether the server believed it.
bool believes_a_huge_length(const std::shared_ptr<coding::TProtocolFactory>& protocols) {
  struct ListReader : apache::thrift::TProcessor {
    bool process(ThriftProtocol in, ThriftProtocol /*out*/, void* /*context*/) override {
      coding::TType type = coding::T_STOP;
      in->readListBegin(type, length);
      return false;
    }
    std::uint32_t length = 0;
  };
  Runtime runtime{{.workers = 1}};
  const auto reader = std::make_shared<ListReader>();
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  const auto socket = std::make_shared<ThriftTransport>(listener.local_address().to_string());
  const auto frames = std::make_shared<wire::TFramedTransportFactory>();
  ThriftServer server{runtime, reader,    std::move(listener),
                      frames,  protocols, {.server = {.on_error = [](const auto& /*thrown*/) {}}}};
  std::jthread serving{[&] { server.serve(); }};
  socket->open();
  const ThriftProtocol client = protocols->getProtocol(frames->getTransport(socket));
  client->writeListBegin(coding::T_STRUCT, 1'000'000'000);
  client->getTransport()->flush();
  EXPECT_FALSE(socket->peek());
  socket->close();
  server.stop();
  serving.join();
  return reader->length != 0;
}

TEST(ThriftLengths, NoneIsBelievedThatARequestCouldNotHold) {
  EXPECT_FALSE(believes_a_huge_length(std::make_shared<coding::TBinaryProtocolFactory>()));
  EXPECT_FALSE(believes_a_huge_length(std::make_shared<coding::TCompactProtocolFactory>()));
  EXPECT_FALSE(believes_a_huge_length(
      std::make_shared<coding::TBinaryProtocolFactoryT<wire::TBufferBase>>()));
}

TEST(ThriftSocket, ItAnswersAsATSocketAndClosesItsDescriptorOnce) {
  Connection tcp;
  const int descriptor = tcp.near.native_handle();
  const Address peer = tcp.far.local_address();
  auto socket =
      std::shared_ptr<wire::TSocket>{std::make_shared<ThriftTransport>(std::move(tcp.near))};
  EXPECT_EQ(socket->getSocketFD(), descriptor);
  EXPECT_EQ(socket->getPeerHost(), "127.0.0.1");
  socklen_t size = 0;
  EXPECT_NE(socket->getCachedAddress(&size), nullptr);
  EXPECT_FALSE(socket->hasPendingDataToRead());
  tcp.far.write_all(bytes("ab"));
  std::uint8_t byte = 0;
  EXPECT_EQ(socket->read(&byte, 1), 1U);
  EXPECT_TRUE(socket->hasPendingDataToRead());
  EXPECT_EQ(socket->write_partial(&byte, 1), 1U);
  EXPECT_EQ(read_text(tcp.far), "a");

  socket->close();
  EXPECT_EQ(socket->getSocketFD(), -1);
  EXPECT_EQ(socket->getPeerPort(), peer.port());
  Pipe reuses_the_number = Pipe::open().value();
  socket.reset();
  EXPECT_TRUE(reuses_the_number.writer.write_all(bytes("open")));
}

}  // namespace
}  // namespace hearth::test
