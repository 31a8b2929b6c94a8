// The entry points for libFuzzer, which passes over flags that start with two dashes.
//
//   fuzzer --list
//   fuzzer --target=NAME [--samples=FOLDER] [--seeds=FOLDER] [LIBFUZZER FLAG...] [CORPUS... | INPUT...]
#include <iostream>

#include "harness.hpp"

namespace ferry::fuzz {
namespace {

/// Stays after a crash, with the damaged files in it.
struct Scratch {
  Scratch() {
    if (::mkdtemp(path.data()) == nullptr) throw std::runtime_error{"cannot make " + path};
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  std::string path = fs::temp_directory_path() / "ferry-fuzz-XXXXXX";
};

std::optional<std::string> flag(std::span<char*> arguments, std::string_view start) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(start)) return std::string{argument.substr(start.size())};
  }
  return std::nullopt;
}

Harness& start(std::span<char*> arguments) {
  const std::string name = flag(arguments, "--target=").value_or("");
  const auto target =
      std::find_if(targets().begin(), targets().end(), [&name](const Target& one) { return one.name == name; });
  if (target == targets().end()) {
    const bool lists = flag(arguments, "--list").has_value();
    if (!lists) std::cerr << "fuzzer: --target= must be one of\n";
    for (const Target& one : targets()) std::cout << one.name << '\n';
    std::exit(lists ? 0 : 2);
  }

  static const Scratch scratch;
  static Harness made{*target, scratch.path, flag(arguments, "--samples=").value_or("")};
  if (const auto folder = flag(arguments, "--seeds=")) {
    fs::create_directories(*folder);
    std::size_t count = 0;
    for (const std::string& seed : made.seeds()) write_file(concat(*folder, "/seed-", count++), seed);
  }
  return made;
}

Harness* harness = nullptr;

}  // namespace
}  // namespace ferry::fuzz

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  ferry::fuzz::harness = &ferry::fuzz::start({*arguments, std::size_t(*count)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using ferry::fuzz::harness;
  const std::string_view input{reinterpret_cast<const char*>(data), size};
  try {
    if (!input.empty()) harness->accepts(input);
  } catch (const ferry::fuzz::Finding& finding) {
    std::cerr << "FINDING in " << harness->label_of(input) << ": " << finding.what() << '\n';
    std::abort();
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
