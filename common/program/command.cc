#include "common/program/command.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "common/rpc.h"
#include "lib/base/build_id.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

constexpr char kUsagePayload[] = "optatlas.usage";

}  // namespace

int Command::Main(int argc, char** argv, const std::string& name, const std::string& description,
                  const std::function<void(Command&)>& define) {
  CLI::App app(description, name);
  app.set_version_flag("--version", BuildId());
  Action chosen;
  Command root(app, chosen);
  define(root);
  QuietenLibraries();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    Tell(absl::StrCat(error.what(), "; see --help"));
    return 2;
  }
  if (!chosen) {
    std::fputs(app.help().c_str(), stderr);
    return 2;
  }
  absl::Status status = chosen();
  if (status.ok() && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)) {
    status = absl::ErrnoToStatus(errno, "cannot write the output");
  }
  if (status.ok()) return 0;
  if (!status.message().empty()) Tell(status.message());
  return status.GetPayload(kUsagePayload).has_value() ? 2 : 1;
}

Command Command::Subcommand(const std::string& name, const std::string& help) {
  app_.require_subcommand(0, 1);
  return {*app_.add_subcommand(name, help), chosen_};
}

void Command::Flag(const std::string& name, bool& value, const std::string& help) {
  app_.add_flag(name, value, help);
}

void Command::Text(const std::string& name, std::string& value, const std::string& help) {
  app_.add_option(name, value, help);
}

void Command::Texts(const std::string& name, std::vector<std::string>& values,
                    const std::string& help) {
  app_.add_option(name, values, help)->allow_extra_args(!name.starts_with('-'));
}

void Command::Text(const std::string& name, const std::function<void(const std::string&)>& set,
                   const std::string& help) {
  app_.add_option_function<std::string>(name, set, help);
}

void Command::Real(const std::string& name, const std::function<void(double)>& set,
                   const std::string& help) {
  app_.add_option_function<double>(name, set, help);
}

void Command::Integer(const std::string& name, const std::function<void(int64_t)>& set,
                      const std::string& help) {
  // Read as a real, so that 1e6 works and 010 is not octal.
  const auto set_whole = [set, name](double value) {
    if (value != std::trunc(value) || std::abs(value) > 0x1p53) {
      throw CLI::ValidationError(name, "needs a whole number below 9e15");
    }
    set(static_cast<int64_t>(value));
  };
  app_.add_option_function<double>(name, set_whole, help)->type_name("INT");
}

void Command::OnRun(Action action) {
  app_.callback([&chosen = chosen_, action = std::move(action)] {
    if (!chosen) chosen = action;  // A subcommand's callback comes before its parent's.
  });
}

absl::Status UsageError(absl::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kUsagePayload, absl::Cord());
  return status;
}

void Print(absl::string_view text) {
  const std::string safe = Printable(text);
  std::fwrite(safe.data(), 1, safe.size(), stdout);
}

void Tell(absl::string_view message) {
  std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, Printable(message).c_str());
}

}  // namespace optatlas
