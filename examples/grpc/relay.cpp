// A gRPC service whose handlers run on fibers, and call their back ends in straight-line code.
#include <grpcpp/grpcpp.h>

#include <hearth/adapters/grpc.hpp>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "common/service.hpp"
#include "grpc/endpoints.hpp"

namespace {

using relay::Note;
using relay::Relay;

constexpr const char* about =
    "Serves relay.proto. It passes each note through its back ends, or stamps it if it has none.\n"
    "A note may have up to 4 MiB, and so may those of one Join together.";

constexpr std::size_t longest_join = std::size_t{4} << 20U;

class RelayService : public Relay::CallbackService {
 public:
  RelayService(hearth::Runtime& runtime, const hearth::GrpcOptions& options,
               const std::vector<std::string>& back_ends)
      : handlers_{runtime, options}, back_ends_{relay::stubs_for(back_ends)} {}

  grpc::ServerUnaryReactor* Pass(grpc::CallbackServerContext* context, const Note* request,
                                 Note* reply) override {
    return handlers_.unary(context, request, reply,
                           [this](const Note& note, Note& answer) { return pass(note, answer); });
  }

  grpc::ServerWriteReactor<Note>* Split(grpc::CallbackServerContext* context,
                                        const Note* request) override {
    return handlers_.server_stream<Note>(
        context, request, [this](const Note& note, hearth::GrpcWriter<Note>& answers) {
          std::istringstream words{note.text()};
          for (Note word; words >> *word.mutable_text();) {
            if (grpc::Status status = pass_to(answers, word); !status.ok()) return status;
          }
          return grpc::Status::OK;
        });
  }

  grpc::ServerReadReactor<Note>* Join(grpc::CallbackServerContext* context, Note* reply) override {
    return handlers_.client_stream<Note>(
        context, reply, [this](hearth::GrpcReader<Note>& notes, Note& answer) {
          Note whole;
          std::string& text = *whole.mutable_text();
          for (;;) {
            const hearth::Result<Note> note = notes.read();
            if (note.error() == hearth::Errc::end_of_stream) return pass(whole, answer);
            if (!note) return hearth::grpc_status(note.error());
            text += (text.empty() ? "" : " ") + note->text();
            if (text.size() > longest_join) return grpc::Status{grpc::OUT_OF_RANGE, "over 4 MiB"};
          }
        });
  }

  grpc::ServerBidiReactor<Note, Note>* Chat(grpc::CallbackServerContext* context) override {
    return handlers_.bidi_stream<Note, Note>(
        context, [this](hearth::GrpcReader<Note>& notes, hearth::GrpcWriter<Note>& answers) {
          while (const hearth::Result<Note> note = notes.read()) {
            if (grpc::Status status = pass_to(answers, *note); !status.ok()) return status;
          }
          return grpc::Status::OK;
        });
  }

 private:
  // Each call has what is left of the client's deadline, and is cancelled if the client gives up.
  grpc::Status pass(Note note, Note& answer) {
    if (back_ends_.empty()) answer.set_text("back(" + note.text() + ")");
    for (const auto& stub : back_ends_) {
      grpc::Status status = hearth::call_grpc(*stub, &Relay::Stub::async::Pass, note, answer);
      if (!status.ok()) return status;
      note = answer;
    }
    return grpc::Status::OK;
  }

  grpc::Status pass_to(hearth::GrpcWriter<Note>& answers, const Note& note) {
    Note answer;
    const grpc::Status status = pass(note, answer);
    return status.ok() ? hearth::grpc_status(answers.write(std::move(answer)).error()) : status;
  }

  hearth::GrpcHandlers handlers_;
  relay::Stubs back_ends_;
};

}  // namespace

int main(int argc, char** argv) try {
  std::size_t port = 50051;
  std::vector<std::string> back_ends;
  std::chrono::milliseconds grace{5'000};
  hearth::GrpcOptions options;
  example::CommandLine flags{about};
  flags.add("port", "the port to listen on; 0 picks a free one", port, 0, 65535);
  flags.add("back-end", "the address of another relay; may be repeated", back_ends);
  flags.add("grace-ms", "how long calls may go on after SIGINT or SIGTERM", grace);
  flags.add("admission", "whether to refuse calls under overload", options.refuse_when_overloaded);
  if (!flags.parse(argc, argv)) return 0;
  for (const std::string& address : back_ends) example::check_address("--back-end", address);

  hearth::Signals signals = hearth::Signals::catching({SIGINT, SIGTERM}).value();
  hearth::Runtime runtime{example::runtime_options()};
  RelayService service{runtime, options, back_ends};
  const std::unique_ptr<grpc::Server> server = relay::serve(service, port);
  signals.wait();
  server->Shutdown(std::chrono::system_clock::now() + grace);
  return 0;
} catch (const std::exception& error) {
  return example::complain("grpc_relay", error);
}
