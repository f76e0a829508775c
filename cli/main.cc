#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/process.h"
#include "cli/child_process.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/manual.h"
#include "report/output.h"

namespace cudaguard {
namespace {

std::vector<Command> AllCommands() {
  return {
      RunCommand(),    ReportCommand(),   DoctorCommand(),
      TriageCommand(), SelftestCommand(), ManualCommand(AllCommands),
  };
}

Flag PrintAndExitFlag(std::string name, std::string help, std::function<std::string()> text) {
  const auto print = [text = std::move(text)](const std::string&) {
    Print(text());
    std::exit(EXIT_SUCCESS);
  };
  return {std::move(name), "", std::move(help), print, Flag::Value::kNone};
}

int Dispatch(Arguments arguments) {
  std::vector<Command> commands = AllCommands();
  const auto named = arguments.empty() ? commands.end()
                                       : std::ranges::find(commands, arguments[0], &Command::name);
  if (named != commands.end()) arguments.erase(arguments.begin());
  Command& command = named != commands.end() ? *named : commands.front();
  command.flags.push_back(PrintAndExitFlag("help", "Print this help.",
                                           [&] { return RenderHelp(command, AllCommands); }));
  command.flags.push_back(PrintAndExitFlag("version", "Print the version.",
                                           [] { return "cudaguard " CUDAGUARD_VERSION "\n"; }));
  return command.run(ParseFlags(command, std::move(arguments)));
}

}  // namespace
}  // namespace cudaguard

int main(int argc, char** argv) {
  struct stat status = {};
  cudaguard::SetInitialStderr(fstat(STDERR_FILENO, &status) == 0 ? &status : nullptr);
  try {
    return cudaguard::Dispatch({argv + 1, argv + argc});
  } catch (const cudaguard::CannotRun& error) {
    cudaguard::PrintNote("", error.what());
    return error.status;
  } catch (const std::exception& error) {
    cudaguard::PrintNote("", error.what());
    return cudaguard::kUsageStatus;
  }
}
