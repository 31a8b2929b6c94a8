// Turns a fuzzer's input into a damaged checkpoint. Its first byte picks a document of a sample, and the rest replaces
// that document.
#pragma once

#include "documents.hpp"
#include "targets.hpp"

namespace ferry::fuzz {

class Harness {
 public:
  /// It works in `scratch`, an empty folder. Each file or folder in `more_samples`, if that exists, is a sample too.
  Harness(const Target& target, const fs::path& scratch, const fs::path& more_samples = {});

  /// The inputs that damage nothing.
  std::vector<std::string> seeds() const;
  /// As Exerciser::accepts. After a Finding the damaged files stay in the scratch folder.
  bool accepts(std::string_view input);
  std::string label_of(std::string_view input) const { return slot_of(input).document.label; }

 private:
  struct Slot {
    fs::path sample;
    fs::path file;
    std::string intact_file;
    Document document;
  };

  void add_slots(const fs::path& sample, const fs::path& part, const Target& target);
  const Slot& slot_of(std::string_view input) const { return slots_[std::uint8_t(input.at(0)) % slots_.size()]; }

  Exerciser exerciser_;
  std::vector<Slot> slots_;
};

}  // namespace ferry::fuzz
