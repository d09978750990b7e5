#include <fmt/format.h>

#include <memory>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "report/page.hpp"

namespace bench {
namespace {

struct ReportCommand {
  std::vector<std::string> files;
  std::string output = "report.html";
  std::string plots;
};

void execute_report(const ReportCommand& command) {
  std::vector<ResultFile> files;
  for (const std::filesystem::path file : command.files) {
    files.push_back({file.filename().string(), read_results(file)});
    if (std::filesystem::exists(command.output) && equivalent(file, command.output)) {
      throw std::runtime_error{"the page would overwrite " + file.string()};
    }
  }
  const Page page = make_page(files);
  write_file(command.output, page.html);
  fmt::print("Wrote {}\n", command.output);
  if (command.plots.empty()) return;
  std::filesystem::create_directories(command.plots);
  for (std::size_t i = 0; i < page.plots.size(); ++i) {
    write_file(fmt::format("{}/{:03}-{}.svg", command.plots, i + 1, page.plots[i].kind),
               page.plots[i].svg);
  }
}

}  // namespace

void add_report_command(CLI::App& app) {
  const auto state = std::make_shared<ReportCommand>();
  CLI::App& command = *app.add_subcommand("report", "Turn result files into one page with plots");
  command.add_option("file", state->files, "JSON from demo, try, run, compare, serve or simulate")
      ->required();
  command.add_option("-o,--output", state->output, "The page to write [report.html]")
      ->type_name("FILE");
  command.add_option("--plots", state->plots, "Also save each plot here as SVG")
      ->type_name("DIRECTORY");
  command.callback([state] { execute_report(*state); });
}

}  // namespace bench
