#include "os/cpu_quota.hpp"

#include <algorithm>
#include <climits>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "ferry/text.hpp"

namespace ferry::os {
namespace {

/// None if the file cannot be read.
std::vector<std::string> lines_of(const std::filesystem::path& path) {
  // Every start reads these files, and setting up a C++ stream takes longer than reading them.
  const auto close = [](std::FILE* open) { (void)std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file{std::fopen(path.c_str(), "re")};
  std::string text;
  for (int letter = 0; file && (letter = std::getc(file.get())) != EOF;) text += char(letter);
  const auto views = split(text, '\n');
  std::vector<std::string> lines{views.begin(), views.end()};
  return lines;
}

std::string first_line_of(const std::filesystem::path& path) {
  const std::vector<std::string> lines = lines_of(path);
  return lines.empty() ? "" : lines.front();
}

bool lists_cpu(std::string_view names) {
  const auto listed = split(names, ',');
  return std::find(listed.begin(), listed.end(), "cpu") != listed.end();
}

/// mountinfo writes a space, tab, newline or backslash in a path as a backslash and three octal digits.
std::filesystem::path unescaped_path(std::string_view field) {
  std::string path;
  while (!field.empty()) {
    const auto code = field.front() == '\\' ? parse_number<unsigned>(field.substr(1, 3), 8) : std::nullopt;
    path += code ? char(*code) : field.front();
    field.remove_prefix(std::min<std::size_t>(code ? 4 : 1, field.size()));
  }
  return path;
}

/// The process's place in the hierarchy that controls the processors.
struct ControlGroup {
  bool is_version_2;
  std::filesystem::path path;
};

/// Each line of /proc/self/cgroup is "ID:CONTROLLERS:PATH". Version 2 has the processors unless version 1 lists them.
std::optional<ControlGroup> own_group(const std::filesystem::path& root) {
  std::optional<ControlGroup> unified;
  for (const std::string& line : lines_of(root / "proc/self/cgroup")) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (lists_cpu(controllers)) return ControlGroup{false, line.substr(second + 1)};
    if (controllers.empty()) unified = ControlGroup{true, line.substr(second + 1)};
  }
  return unified;
}

/// The folders of the group and of those of its ancestors that are mounted. A container often sees only its own.
std::vector<std::filesystem::path> folders_of(const ControlGroup& group, const std::filesystem::path& root) {
  std::vector<std::filesystem::path> folders;
  // Each line is "ID PARENT DEVICE MOUNTED-GROUP MOUNT-POINT ... - TYPE SOURCE OPTIONS".
  for (const std::string& line : lines_of(root / "proc/self/mountinfo")) {
    const std::size_t type_at = line.find(group.is_version_2 ? " - cgroup2 " : " - cgroup ");
    if (type_at == std::string::npos) continue;
    const auto fields = split(line, ' ');
    if (fields.size() < 5 || !(group.is_version_2 || lists_cpu(fields.back()))) continue;
    const std::filesystem::path below = group.path.lexically_relative(unescaped_path(fields[3]));
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / unescaped_path(fields[4]).relative_path());
    for (const std::filesystem::path& name : below) {
      if (name != ".") folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

/// A group may run for `quota` microseconds in each `period`. Without a quota it has "max" or -1 there.
std::optional<unsigned> quota_in(const std::filesystem::path& folder, bool is_version_2) {
  const std::string text =
      is_version_2 ? first_line_of(folder / "cpu.max")
                   : first_line_of(folder / "cpu.cfs_quota_us") + ' ' + first_line_of(folder / "cpu.cfs_period_us");
  const auto fields = split(text, ' ');
  if (fields.size() != 2) return std::nullopt;
  const std::uint64_t quota = parse_number<std::uint64_t>(fields[0]).value_or(0);
  const std::uint64_t period = parse_number<std::uint64_t>(fields[1]).value_or(0);
  if (quota == 0 || period == 0) return std::nullopt;
  return unsigned(std::min<std::uint64_t>((quota - 1) / period + 1, UINT_MAX));
}

}  // namespace

std::optional<unsigned> cpu_quota(const std::filesystem::path& root) {
  const std::optional<ControlGroup> group = own_group(root);
  if (!group) return std::nullopt;
  std::optional<unsigned> tightest;
  for (const std::filesystem::path& folder : folders_of(*group, root)) {
    if (const auto quota = quota_in(folder, group->is_version_2))
      tightest = std::min(*quota, tightest.value_or(*quota));
  }
  return tightest;
}

}  // namespace ferry::os
