#include <memory>

#include <fmt/format.h>

#include "slicefit/base/text.hpp"

#include "command.hpp"

namespace slicefit::cli {
namespace {

constexpr std::string_view kBashScript = R"(_slicefit() {{
  local words=
  case ${{COMP_WORDS[1]}},${{COMP_WORDS[COMP_CWORD - 1]}} in
{}  esac
  ((COMP_CWORD > 1)) || words='{} --help --version'
  COMPREPLY=($(compgen -W "$words" -- "${{COMP_WORDS[COMP_CWORD]}}"))
}}
complete -o default -F _slicefit slicefit
)";

std::vector<std::string> long_names(const Flag& flag) {
  auto names = base::split(flag.name, ",");
  std::erase_if(names, [](const std::string& name) { return !name.starts_with("--"); });
  return names;
}

/// Where it offers no words, the shell offers files.
std::string bash_script(const std::vector<Command>& commands) {
  std::string cases;
  std::vector<std::string> names;
  for (const Command& command : commands) {
    names.push_back(command.name);
    std::string all = "--help";
    for (const Flag& flag : command.flags) {
      if (long_names(flag).empty()) all += fmt::format(" {}", fmt::join(flag.choices, " "));
      for (const std::string& name : long_names(flag)) {
        all += " " + name;
        if (!std::holds_alternative<bool*>(flag.value))
          cases += fmt::format("    {},{}) words='{}' ;;\n", command.name, name,
                               fmt::join(flag.choices, " "));
      }
    }
    cases += fmt::format("    {},*) words='{}' ;;\n", command.name, all);
  }
  return fmt::format(kBashScript, cases, fmt::join(names, " "));
}

std::string fish_script(const std::vector<Command>& commands) {
  std::string script;
  for (const Command& command : commands) {
    script += fmt::format("complete -c slicefit -f -n __fish_use_subcommand -a {}\n", command.name);
    for (const Flag& flag : command.flags) {
      const std::string value = !flag.choices.empty()
                                    ? fmt::format(" -x -a '{}'", fmt::join(flag.choices, " "))
                                : std::holds_alternative<bool*>(flag.value) ? ""
                                                                            : " -r";
      for (const std::string& name : long_names(flag))
        script += fmt::format("complete -c slicefit -n '__fish_seen_subcommand_from {}' -l {}{}\n",
                              command.name, name.substr(2), value);
    }
  }
  return script;
}

}  // namespace

Command completion_command(const std::vector<Command>& commands) {
  auto shell = std::make_shared<std::string>();
  return {"completion",
          "Print a script that completes commands and flags in a shell",
          "source <(slicefit completion bash)",
          {{"shell", shell.get(), "bash|zsh|fish", "Which", true, {"bash", "zsh", "fish"}}},
          [shell, &commands] {
            if (*shell == "zsh") fmt::print("autoload -U bashcompinit && bashcompinit\n");
            fmt::print("{}", *shell == "fish" ? fish_script(commands) : bash_script(commands));
          }};
}

}  // namespace slicefit::cli
