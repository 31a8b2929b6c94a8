#include "expected_names.hpp"

#include <map>
#include <unordered_set>

#include "config/config.hpp"
#include "safetensors/header.hpp"

namespace ferry::index {
namespace {

using NameSet = std::unordered_set<std::string_view>;

constexpr int most_prefix_parts = 8;

struct Prefix {
  std::string_view text;
  std::size_t count = 0;
};

/// The prefix without which most of the unmatched `names` would be among `others`.
Prefix likeliest_prefix(const NameSet& names, const NameSet& others) {
  std::map<std::string_view, std::size_t> counts;
  for (const std::string_view name : names) {
    if (others.contains(name)) continue;
    std::size_t end = 0;
    for (int part = 0; part < most_prefix_parts && (end = name.find('.', end) + 1) > 0; ++part) {
      if (others.contains(name.substr(end))) ++counts[name.substr(0, end)];
    }
  }
  Prefix best;
  for (const auto& [text, count] : counts) {
    if (count > best.count) best = {text, count};
  }
  return best;
}

void warn_of_mismatch(const Tensors& tensors, const NameSet& expected, std::string_view path, const Session& session) {
  const auto is_expected = [&](const HeldTensor& tensor) { return expected.contains(tensor.info().name); };
  const auto matched = std::size_t(std::count_if(tensors.begin(), tensors.end(), is_expected));
  // No prefix could then match more than match already.
  if (expected.empty() || 2 * matched >= tensors.size()) return;
  NameSet written;
  for (const HeldTensor& tensor : tensors) written.insert(tensor.info().name);
  const Prefix extra = likeliest_prefix(written, expected);
  const Prefix missing = likeliest_prefix(expected, written);
  const std::string remedy = std::max(extra.count, missing.count) <= matched ? ""
                             : extra.count >= missing.count                  ? "--strip-prefix " + printable(extra.text)
                                                            : "--add-prefix " + printable(missing.text);
  if (matched > 0 && remedy.empty()) return;
  session.warn(concat(matched, " of ", count_of(tensors.size(), "name"), " match those in ", quote(path),
                      ", which the config belongs to, so loaders may leave the model random; ",
                      remedy.empty() ? "see --root and --rename" : "try " + remedy));
}

}  // namespace

void compare_names(const Tensors& tensors, const CheckpointView& checkpoint, const WeightName& original,
                   const Session& session) {
  try {
    const auto file = checkpoint.companion(original.path);
    if (!file) return;
    NameSet expected;
    if (original.role == WeightName::Role::index) {
      const Value index = config::read_json(*file, session);
      const Value* weight_map = index.find("weight_map");
      if (weight_map == nullptr || !weight_map->is(Value::Kind::dict)) return;
      for (std::size_t at = 0; at < weight_map->entry_count(); ++at) expected.insert(weight_map->key_at(at).text);
      return warn_of_mismatch(tensors, expected, original.path, session);
    }
    const auto length = load_le<std::uint64_t>(file->read(0, safetensors::length_bytes).data());
    if (length > std::min(file->size(), session.limit(Limit::header_bytes))) return;
    const std::string json = file->read(safetensors::length_bytes, length);
    const safetensors::Header header = safetensors::parse_header(json, session);
    for (const safetensors::Entry& entry : header.entries) expected.insert(entry.name);
    warn_of_mismatch(tensors, expected, original.path, session);
  } catch (const Error& error) {
    // A model that lends its config need not have its weights, as in a clone without Git LFS.
    if (error.code() == Errc::cancelled) throw;
  }
}

}  // namespace ferry::index
