// Stands in for NVIDIA's device plugin: it offers the ids that it is given, and hands a container
// whichever of them the kubelet picked. Usage: stock_plugin FOLDER RESOURCE ID...
#include <exception>
#include <iostream>

#include <unistd.h>

#include "agent/kubelet.hpp"

int main(int argc, char** argv) try {
  using slicefit::agent::Handout;
  using slicefit::agent::Plugin;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string& resource = arguments.at(1);
  const auto allocate = [](const std::string&, const std::vector<std::string>& ids) {
    Handout handout;
    std::string& list = handout.env["NVIDIA_VISIBLE_DEVICES"];
    for (const std::string& id : ids) list += (list.empty() ? "" : ",") + id;
    return handout;
  };
  const Plugin plugin(
      arguments.at(0) + "/stock-" + resource.substr(resource.find('/') + 1) + ".sock", resource,
      {arguments.begin() + 2, arguments.end()}, {allocate, [](const auto&, const auto&) {}});
  pause();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
