#include "edit/naming.hpp"

#include <re2/re2.h>

#include "edit/rearrange.hpp"
#include "edit/scales.hpp"
#include "edit/value_selection.hpp"
#include "ferry/names.hpp"
#include "model/ledger.hpp"
#include "models/names.hpp"

namespace ferry::core {
namespace {

[[noreturn]] void matches_nothing(std::string_view flag, std::string_view rule, std::string hint) {
  throw Error(Errc::not_found, concat(flag, ' ', quote(rule), " matches no tensor"), std::move(hint));
}

std::string example_hint(std::string_view name) { return "at that step, the names are like " + quote(name); }

std::string glob_hint(const Checkpoint& checkpoint, const std::string& glob) {
  if (checkpoint.tensors().empty()) return {};
  for (const std::string& wider : {glob + '*', '*' + glob, concat('*', glob, '*')}) {
    const auto fits = [&wider](const Tensor& tensor) { return matches_glob(tensor.name, wider); };
    if (std::any_of(checkpoint.tensors().begin(), checkpoint.tensors().end(), fits))
      return concat("a glob must match the whole name; did you mean ", quote(wider), '?');
  }
  return example_hint(checkpoint.tensor(0).name);
}

/// Marks the tensors whose names match, and returns whether there are any.
bool mark_matching(const Checkpoint& checkpoint, const std::string& glob, std::vector<bool>& matched) {
  bool matches_any = false;
  std::size_t index = 0;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (matches_glob(tensor.name, glob)) matched[index] = matches_any = true;
    ++index;
  }
  return matches_any;
}

/// As `matching`, but a glob may be meant for plain values alone.
std::vector<bool> selected_by(const Checkpoint& checkpoint, const Texts& globs, std::string_view flag) {
  std::vector<bool> matched(checkpoint.tensors().size());
  for (const std::string& glob : globs) {
    if (mark_matching(checkpoint, glob, matched) || matches_a_value(checkpoint, glob)) continue;
    throw Error(Errc::not_found, concat(flag, ' ', quote(glob), " matches no tensor or plain value"),
                glob_hint(checkpoint, glob));
  }
  return matched;
}

class Namer {
 public:
  explicit Namer(const Checkpoint& source)
      : source_(source), weight_of_(find_scaled_weights(source)), names_(source.tensors().size()) {}

  const NewNames& names() const { return names_; }

  void select(const Naming& naming) {
    const std::vector<bool> included = selected_by(source_, naming.includes, "--include");
    const std::vector<bool> excluded = selected_by(source_, naming.excludes, "--exclude");
    for (std::size_t index = 0; index < names_.size(); ++index) {
      const std::size_t weight = weight_of_[index] == FERRY_NO_TENSOR ? index : weight_of_[index];
      if ((naming.includes.empty() || included[index] || included[weight]) && !excluded[index] && !excluded[weight]) {
        names_[index] = source_.tensor(index).name;
        taken_.push_back(index);
      }
    }
    if (taken_.empty()) throw Error(Errc::not_found, "no tensor is left", "take more, or exclude less");
  }

  void strip(const std::string& prefix) {
    rewrite("--strip-prefix", prefix, [&prefix](std::string& name) {
      if (prefix.empty() || !name.starts_with(prefix)) return false;
      if (name.erase(0, prefix.size()).starts_with('.')) {
        throw Error(Errc::invalid_argument, concat("--strip-prefix ", quote(prefix), " leaves ", quote(name)),
                    concat("did you mean ", quote(prefix + '.'), '?'));
      }
      return true;
    });
  }

  void rename(const std::string& pattern, const std::string& replacement) {
    const RE2 expression{pattern, RE2::Quiet};
    std::string fault = expression.error();
    if (!expression.ok() || !expression.CheckRewriteString(replacement, &fault)) {
      throw Error(Errc::invalid_argument,
                  concat("--rename ", quote(concat(pattern, '=', replacement)), ": ", printable(fault)),
                  R"(the pattern is in RE2's syntax, and \1 in the replacement is its first group)");
    }
    for (std::size_t group = 1; group <= std::size_t(expression.NumberOfCapturingGroups()); ++group) {
      if (replacement.find(concat('$', group)) == std::string::npos) continue;
      throw Error(Errc::invalid_argument,
                  concat("--rename: ", quote(replacement), " would put '$", group, "' in names"),
                  concat("write \\", group, " for that group"));
    }
    rewrite("--rename", pattern,
            [&](std::string& name) { return RE2::GlobalReplace(&name, expression, replacement) > 0; });
  }

  void add_prefix(const std::string& prefix) {
    for (const std::size_t index : taken_) name(index).insert(0, prefix);
  }

  /// Of the weights that are taken, the scales that `made` lacks or no longer shows to be theirs.
  std::vector<std::string_view> parted_scales(const Checkpoint& made, const std::vector<std::size_t>& moved_to) const {
    std::vector<std::string_view> parted;
    std::vector<std::size_t> weight_now;
    for (std::size_t index = 0; index < names_.size(); ++index) {
      if (!follows_weight(index)) continue;
      if (weight_now.empty()) weight_now = find_scaled_weights(made);
      if (!names_[index] || weight_now[moved_to[index]] != moved_to[weight_of_[index]])
        parted.push_back(source_.tensor(index).name);
    }
    return parted;
  }

 private:
  std::string& name(std::size_t taken) { return *names_[taken]; }
  bool follows_weight(std::size_t index) const {
    return weight_of_[index] != FERRY_NO_TENSOR && names_[weight_of_[index]].has_value();
  }

  /// `change` returns whether the rule matched. A scale that it misses follows its weight.
  template <class Change>
  void rewrite(std::string_view flag, const std::string& rule, const Change& change) {
    std::vector<std::pair<std::size_t, std::string>> scales_and_old_weights;
    for (const std::size_t index : taken_) {
      if (follows_weight(index)) scales_and_old_weights.emplace_back(index, name(weight_of_[index]));
    }
    std::vector<bool> matched(names_.size());
    for (const std::size_t index : taken_) {
      matched[index] = change(name(index));
      if (matched[index] && name(index).empty()) {
        throw Error(Errc::invalid_argument,
                    concat(flag, ' ', quote(rule), " leaves nothing of the name ", quote(source_.tensor(index).name)));
      }
    }
    if (std::find(matched.begin(), matched.end(), true) == matched.end())
      matches_nothing(flag, rule, example_hint(name(taken_.front())));
    for (const auto& [index, old_weight] : scales_and_old_weights) {
      if (!matched[index] && matched[weight_of_[index]])
        name(index) = models::scale_name_after(name(index), old_weight, name(weight_of_[index]));
    }
  }

  const Checkpoint& source_;
  std::vector<std::size_t> weight_of_;
  NewNames names_;
  std::vector<std::size_t> taken_;
};

}  // namespace

std::vector<bool> matching(const Checkpoint& checkpoint, const Texts& globs, std::string_view flag) {
  std::vector<bool> matched(checkpoint.tensors().size());
  for (const std::string& glob : globs) {
    if (!mark_matching(checkpoint, glob, matched)) matches_nothing(flag, glob, glob_hint(checkpoint, glob));
  }
  return matched;
}

std::unique_ptr<Checkpoint> select_and_rename(const Checkpoint& source, const Naming& naming, bool needs_scales,
                                              const std::shared_ptr<Arena>& arena, Session& session) {
  Namer namer{source};
  namer.select(naming);
  for (const std::string& prefix : naming.stripped_prefixes) namer.strip(prefix);
  for (const auto& [pattern, replacement] : naming.renames) namer.rename(pattern, replacement);
  namer.add_prefix(naming.added_prefix);

  auto made = rearranged(source, tree_of_selected_values(source, naming), namer.names(), arena);
  select_values_in_metadata(*made, naming);
  const std::vector<std::size_t> moved_to = moves_of(namer.names());
  if (const auto parted = namer.parted_scales(*made, moved_to); !parted.empty()) {
    const std::string fault = concat("the rules part quantised weights from their scales (", quote_some(parted),
                                     "), without which the values are wrong");
    if (needs_scales)
      throw Error(Errc::invalid_argument, fault, "let the rules match the weights; their scales follow");
    session.warn(fault);
  }
  Ledger& ledger = record_moves(source, *made, moved_to, "selection");
  if (naming.renames_any() && !ledger.dropped_ties.empty()) {
    session.note("the tied names that an earlier edit dropped are no longer recorded");
    ledger.dropped_ties.clear();
  }
  return made;
}

void suggest_stripping(const Checkpoint& checkpoint, Session& session) {
  const auto& tensors = checkpoint.tensors();
  if (tensors.empty()) return;
  std::string prefix;
  const auto extend = [&](std::string_view wrapper) {
    const std::string longer = concat(prefix, wrapper);
    const auto has_it = [&longer](const Tensor& tensor) { return tensor.name.starts_with(longer); };
    if (!std::all_of(tensors.begin(), tensors.end(), has_it)) return false;
    prefix = longer;
    return true;
  };
  constexpr int most_wrappers = 4;
  for (int count = 0; count < most_wrappers; ++count) {
    if (std::none_of(models::training_prefixes.begin(), models::training_prefixes.end(), extend)) break;
  }
  if (prefix.empty()) return;
  // The user may have added it.
  const auto had_it = [&prefix](const Ledger::Entry& entry) { return entry.name.find(prefix) != std::string::npos; };
  if (checkpoint.ledger && std::none_of(checkpoint.ledger->entries.begin(), checkpoint.ledger->entries.end(), had_it))
    return;
  session.note(concat("every name begins with ", quote(prefix),
                      ", so a plain model would match none of them; to take it off, pass --strip-prefix ", prefix));
}

}  // namespace ferry::core
