// hearth-bench report: result files as a page.
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/result_files.hpp"
#include "report/page.hpp"

namespace bench {
namespace {

struct ReportCommand {
  explicit ReportCommand(CLI::App& command) {
    command.add_option("file", names, "JSON from demo, try, run, compare, serve or simulate")
        ->required();
    command.add_option("-o,--output", output, "The page to write [report.html]")->type_name("FILE");
    command.add_option("--plots", plots, "Also save each plot here as SVG")->type_name("DIRECTORY");
  }

  void execute() const {
    std::vector<ResultFile> files;
    for (const std::filesystem::path file : names) {
      files.push_back({file.filename().string(), read_results(file)});
      if (std::filesystem::exists(output) && equivalent(file, output))
        throw std::runtime_error{"the page would overwrite " + file.string()};
    }
    const Page page = make_page(files);
    write_file(output, page.html);
    fmt::print("Wrote {}\n", output);
    if (plots.empty()) return;
    std::filesystem::create_directories(plots);
    for (std::size_t number = 0; const Plot& plot : page.plots)
      write_file(fmt::format("{}/{:03}-{}.svg", plots, ++number, plot.kind), plot.svg);
  }

  std::vector<std::string> names;
  std::string output = "report.html";
  std::string plots;
};

}  // namespace

void add_report_command(CLI::App& app) {
  add_command<ReportCommand>(app, "report", "Turn result files into one page with plots");
}

}  // namespace bench
