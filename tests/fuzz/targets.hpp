// What is fuzzed: the samples that each target starts from, and which of their documents it damages.
#pragma once

#include "exercise.hpp"

namespace ferry::fuzz {

struct Target {
  std::string name;
  /// Files and folders, among those of `write_samples`. In "a+b", opening a leads to b.
  std::vector<std::string> samples;
  std::vector<std::string> endings;  ///< Of the labels of the documents.
};

const std::vector<Target>& targets();

/// Fills a new folder with the fixtures, and under "made/" with the kinds of sample that they lack.
void write_samples(const Context& context, const fs::path& folder);

void write_file(const fs::path& path, std::string_view bytes);

}  // namespace ferry::fuzz
