// A Thrift call of one string, without generated code.
#pragma once

#include <thrift/protocol/TProtocol.h>

#include <cstdint>
#include <memory>
#include <string>

namespace hearth::test {

namespace wire = apache::thrift::transport;
namespace coding = apache::thrift::protocol;
using ThriftProtocol = std::shared_ptr<coding::TProtocol>;

inline void write_call(coding::TProtocol& out, const std::string& text) {
  out.writeMessageBegin("echo", coding::T_CALL, 0);
  out.writeBinary(text);
  out.writeMessageEnd();
  out.getTransport()->writeEnd();
  out.getTransport()->flush();
}

inline std::string read_call(coding::TProtocol& in) {
  std::string text;
  coding::TMessageType type = coding::T_CALL;
  std::int32_t number = 0;
  in.readMessageBegin(text, type, number);
  in.readBinary(text);
  in.readMessageEnd();
  in.getTransport()->readEnd();
  return text;
}

}  // namespace hearth::test
