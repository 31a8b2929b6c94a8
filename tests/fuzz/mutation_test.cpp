// The fuzzers' harness with a few seeded mutations, for every build.
#include "harness.hpp"
#include "support/files.hpp"

namespace ferry::fuzz {
namespace {

/// Leaves the first byte, which picks the document.
std::string mutated(std::string input, std::mt19937& random) {
  constexpr std::string_view edges{"\0\1\x7f\x80\xff\x1b-09\"", 10};
  const auto somewhere = [&] { return 1 + random() % input.size(); };
  const std::size_t at = somewhere();
  const std::size_t count = 1 + random() % 8;
  switch (random() % 8) {
    case 0: return input.erase(at);
    case 1: return input.erase(at, count);
    case 2: return input.insert(at, input.substr(somewhere(), count));
    case 3: return input.replace(at, count, count, '\xff');
    case 4:
    case 5: return input.replace(at, 1, 1, edges[random() % edges.size()]);
    default: return input.replace(at, 1, 1, char(input[at] ^ (1 << (random() % 8))));
  }
}

TEST_CASE("a damaged checkpoint is read or cleanly refused") {
  constexpr std::size_t mutations = 250;
  for (const Target& target : targets()) {
    CAPTURE(target.name);
    const test::TempDir scratch;
    Harness harness{target, scratch.path()};
    const std::vector<std::string> seeds = harness.seeds();
    for (const std::string& seed : seeds) {
      // Shows that the wrapping is sound. These two samples are refused as they are.
      const std::string label = harness.label_of(seed);
      const bool is_refused =
          label.find("runs_a_command") != std::string::npos || label.find("structured") != std::string::npos;
      CHECK_MESSAGE(harness.accepts(seed) != is_refused, label);
    }

    std::mt19937 random{1};
    std::size_t accepted = 0;
    for (std::size_t round = 0; round < mutations; ++round) {
      const std::string& seed = seeds[round % seeds.size()];
      INFO("round ", round, " in ", harness.label_of(seed));
      const std::string input = mutated(seed, random);
      if (harness.accepts(input) && input != seed) ++accepted;
    }
    CHECK(accepted > 0);
    CHECK(accepted < mutations * 9 / 10);
  }
}

}  // namespace
}  // namespace ferry::fuzz
