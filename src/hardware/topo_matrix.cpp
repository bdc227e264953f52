#include "slicefit/hardware/topo_matrix.hpp"

#include <algorithm>
#include <cctype>
#include <map>

#include <fmt/core.h>

#include "slicefit/base/error.hpp"
#include "slicefit/base/file.hpp"
#include "slicefit/base/text.hpp"

namespace slicefit::hardware {
namespace {

using Words = std::vector<std::string>;

struct Line {
  std::size_t number = 0;
  Words words;
};

struct Header {
  Words devices;  ///< In lower case.
  std::size_t gpus = 0;
  bool has_numa = false;
};

struct Affinity {
  std::string cpus;
  std::optional<std::int64_t> numa;
};

base::InputError error_at(std::string_view source, const Line& line, std::string_view what) {
  return base::InputError(fmt::format("{}:{}: {}", source, line.number, what));
}

/// The words of a line. Terminals drop or replace the escape byte of a colour code, and web pages
/// turn spaces into no-break spaces and tables into Markdown.
Words words_of(std::string_view line) {
  std::string text(line);
  for (const std::string_view noise : {"\xC2\xA0", "\xEF\xBF\xBD", "\xE2\x90\x9B"}) {
    for (auto at = text.find(noise); at != std::string::npos; at = text.find(noise, at)) {
      text.replace(at, noise.size(), noise.size(), ' ');
    }
  }
  for (auto at = text.find('['); at != std::string::npos; at = text.find('[', at + 1)) {
    const auto end = text.find_first_not_of("0123456789;", at + 1);
    if (end != std::string::npos && text[end] == 'm')
      text.replace(at, end + 1 - at, end + 1 - at, ' ');
  }
  return base::split(text, " \t\x1b^|>`*");
}

bool is_gpu(std::string_view name) {
  return name.starts_with("gpu") && base::parse_integer(name.substr(3)).has_value();
}

bool is_self(std::string_view cell) { return cell == "X" || cell == "x"; }

/// The header starts at "GPU0" and, unlike that GPU's row, goes on with a name and not with "X".
std::optional<Header> read_header(const Words& words) {
  Words names;
  std::ranges::transform(words, std::back_inserter(names), base::lower);
  const auto first = std::ranges::find(names, "gpu0");
  if (first == names.end() || first + 1 == names.end()) return std::nullopt;
  const std::string& second = first[1];
  if (second != "gpu1" && second != "cpu" && second != "nic0" && !second.starts_with("mlx")) {
    return std::nullopt;
  }
  const auto last = std::find(first, names.end(), "cpu");
  Header header{.devices = Words(first, last)};
  header.gpus = static_cast<std::size_t>(std::find_if_not(first, last, is_gpu) - first);
  header.has_numa = std::find(last, names.end(), "numa") != names.end();
  return header;
}

/// Takes one cell off the front of `word`, which may be several cells fused by a narrow terminal
/// ("NODENODE", "SYS0-31"). Returns an empty text if `word` does not start with a cell.
std::string take_cell(std::string& word) {
  for (std::size_t length = std::min<std::size_t>(4, word.size()); length > 0; --length) {
    std::string cell = word.substr(0, length);
    if (!is_self(cell) && !parse_link(cell)) continue;
    word.erase(0, length);
    return cell;
  }
  return {};
}

/// True if the word is one cell or several, perhaps with a CPU list fused to its end.
bool is_cells(std::string word) {
  if (take_cell(word).empty()) return false;
  while (!take_cell(word).empty()) {
  }
  return word.find_first_not_of("0123456789,-") == std::string::npos;
}

class MatrixReader {
 public:
  MatrixReader(std::string_view source, Header header)
      : source_(source),
        header_(std::move(header)),
        topology_(header_.gpus, Words(header_.devices.begin() + static_cast<long>(header_.gpus),
                                      header_.devices.end())),
        seen_(header_.devices.size()),
        affinity_(header_.gpus) {}

  /// Reads the line if it is a device's row: a name and then cells, after any prefix that a log
  /// adds.
  void read(const Line& line) {
    const Words& words = line.words;
    const auto cells = std::ranges::find_if(words, is_cells);
    if (cells == words.end()) return;
    const std::string name = cells == words.begin() ? "" : base::lower(cells[-1]);
    const auto device = std::ranges::find(header_.devices, name);
    if (device != header_.devices.end()) {
      read_row(static_cast<std::size_t>(device - header_.devices.begin()),
               {line.number, {cells - 1, words.end()}});
    } else if (cells + 1 != words.end() && is_cells(cells[1])) {
      throw error_at(
          source_, line,
          "these cells belong to no column of the header; were the lines wrapped or cut?");
    }
  }

  Topology finish(const Line& header_line) {
    for (std::size_t gpu = 0; gpu < header_.gpus; ++gpu) {
      if (!seen_[gpu]) {
        throw error_at(source_, header_line,
                       fmt::format("the header names GPU{0}, but there is no row for GPU{0}", gpu));
      }
    }
    assign_numa();
    return topology_;
  }

 private:
  void read_row(std::size_t row, const Line& line) {
    if (seen_[row])
      throw error_at(
          source_, line,
          fmt::format("a second row {}; a file may hold only one matrix", line.words[0]));
    Words rest(line.words.rbegin(), line.words.rend() - 1);
    for (std::size_t column = 0; column < seen_.size(); ++column) {
      const std::string cell = rest.empty() ? "" : take_cell(rest.back());
      if (cell.empty()) {
        throw error_at(
            source_, line,
            fmt::format("row {} has {} link cells where the header has {}{}", line.words[0], column,
                        seen_.size(), rest.empty() ? "" : "; next is " + base::quote(rest.back())));
      }
      if (rest.back().empty()) rest.pop_back();
      store(row, column, cell, line);
    }
    seen_[row] = true;
    std::ranges::reverse(rest);
    if (!rest.empty() && parse_link(rest[0])) {
      throw error_at(source_, line,
                     fmt::format("row {} has more link cells than the header's {}", line.words[0],
                                 seen_.size()));
    }
    if (row < header_.gpus) affinity_[row] = read_affinity(rest);
  }

  void store(std::size_t row, std::size_t column, const std::string& cell, const Line& line) {
    if (is_self(cell) != (row == column)) {
      throw error_at(source_, line,
                     fmt::format("row {} must have X in its own column alone", line.words[0]));
    }
    const auto link = parse_link(cell);
    if (!link) return;
    if (seen_[column] && topology_.link(row, column) != *link) {
      throw error_at(
          source_, line,
          fmt::format("row {} gives {} for {}, whose own row gives {}", line.words[0], cell,
                      header_.devices[column], to_string(topology_.link(row, column))));
    }
    topology_.set_link(row, column, *link);
  }

  [[nodiscard]] Affinity read_affinity(const Words& cells) const {
    Affinity affinity;
    if (!cells.empty() && std::isdigit(static_cast<unsigned char>(cells[0][0])) != 0) {
      affinity.cpus = cells[0];
    }
    if (header_.has_numa && cells.size() > 1) affinity.numa = base::parse_integer(cells[1]);
    return affinity;
  }

  /// By the NUMA column, else by equal CPU lists, else by which GPUs are nearer than SYS.
  void assign_numa() {
    const bool by_numa = std::ranges::all_of(affinity_, [](const Affinity& affinity) {
      return affinity.numa.value_or(-1) >= 0 && affinity.numa.value_or(-1) < 4096;
    });
    const bool by_cpus =
        std::ranges::none_of(affinity_, [](const Affinity& each) { return each.cpus.empty(); });
    std::vector<std::vector<std::size_t>> domains;
    for (std::size_t gpu = 0; gpu < header_.gpus; ++gpu) {
      const auto together = [&](std::size_t other) {
        return by_cpus ? affinity_[other].cpus == affinity_[gpu].cpus
                       : topology_.link(gpu, other).path != Path::sys;
      };
      auto domain = std::ranges::find_if(
          domains, [&](const auto& members) { return std::ranges::all_of(members, together); });
      if (domain == domains.end()) domain = domains.emplace(domain);
      domain->push_back(gpu);
      topology_.set_numa(gpu, static_cast<int>(by_numa ? affinity_[gpu].numa.value_or(0)
                                                       : domain - domains.begin()));
    }
  }

  std::string_view source_;
  Header header_;
  Topology topology_;
  std::vector<bool> seen_;
  std::vector<Affinity> affinity_;
};

void check_header(const Header& header, const Line& line, std::string_view source) {
  if (header.gpus > kMaxCards || header.devices.size() - header.gpus > kMaxNics) {
    throw error_at(source, line,
                   fmt::format("more than the limit of {} GPUs and {} NICs", kMaxCards, kMaxNics));
  }
  for (std::size_t gpu = 0; gpu < header.gpus; ++gpu) {
    if (header.devices[gpu] != fmt::format("gpu{}", gpu)) {
      throw error_at(source, line, fmt::format("the header skips GPU{}", gpu));
    }
  }
}

}  // namespace

Topology parse_topo_matrix(std::string_view text, std::string_view source) {
  std::vector<Line> lines;
  for (const std::string_view line : base::lines(text)) {
    lines.push_back({lines.size() + 1, words_of(line)});
  }
  // Text above the matrix may look like a header too; the real one is the last before the rows.
  const auto first_row = std::ranges::find_if(lines, [](const Line& line) {
    return std::ranges::adjacent_find(line.words, [](const auto& name, const auto& cell) {
             return is_gpu(base::lower(name)) && is_cells(cell);
           }) != line.words.end();
  });
  for (auto line = std::make_reverse_iterator(first_row); line != lines.rend(); ++line) {
    auto header = read_header(line->words);
    if (!header) continue;
    check_header(*header, *line, source);
    MatrixReader reader(source, std::move(*header));
    for (auto row = line.base(); row != lines.end(); ++row) reader.read(*row);
    return reader.finish(*line);
  }
  throw base::InputError(fmt::format(
      "{}: no header line that starts with GPU0; expected the output of `nvidia-smi topo -m`",
      source));
}

Topology read_topo_matrix(const std::filesystem::path& path) {
  return parse_topo_matrix(base::read_text(path, base::kMiB), path.string());
}

std::string topo_matrix_text(const Topology& topology) {
  const auto name = [&](std::size_t at) {
    return at < topology.gpus() ? fmt::format("GPU{}", at)
                                : fmt::format("NIC{}", at - topology.gpus());
  };
  std::string text;
  for (std::size_t at = 0; at < topology.devices(); ++at) text.append("\t").append(name(at));
  text += "\tCPU Affinity\tNUMA Affinity\n";
  for (std::size_t a = 0; a < topology.devices(); ++a) {
    text += name(a);
    for (std::size_t b = 0; b < topology.devices(); ++b) {
      text.append("\t").append(a == b ? "X" : to_string(topology.link(a, b)));
    }
    text += a < topology.gpus() ? fmt::format("\tN/A\t{}\n", topology.numa(a)) : "\n";
  }
  return text;
}

}  // namespace slicefit::hardware
