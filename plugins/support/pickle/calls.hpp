// The globals that a pickle names and the calls that it makes. None is run: the policy judges each, and a call becomes
// an object of the graph.
#pragma once

#include <map>
#include <set>

#include "pickle/builder.hpp"
#include "pickle/held_files.hpp"

namespace ferry::pickle {

class Calls {
 public:
  /// `held_files` is empty if files inside the pickle are not to be read.
  Calls(GraphBuilder& builder, const Session& session, std::optional<HeldFileReader>& held_files)
      : builder_(builder), session_(session), graph_(builder.graph()), held_files_(held_files) {}

  Id make_global(const std::string& module, const std::string& name);
  Id make_instance(Id callable, Id arguments, bool is_new);
  Id make_classic_instance(Id type, Id arguments);
  Id make_call(Id callable, Id argument_tuple);

  /// Call it for each object that goes onto the stack.
  void count_use(Id id) {
    if (const auto helper = unexplained_uses_.find(id); helper != unexplained_uses_.end()) ++helper->second;
  }

  /// Reads the files that the pickle holds, and passes the verdicts that had to wait for its end.
  void finish(Id root);
  /// For a pickle that cannot be read to its end, so that no denied global can prove to lie in code.
  void require_no_denial() const;

 private:
  Object at(Id id) const { return builder_.at(id); }

  void judge(Id global, std::string_view module, std::string_view name);
  void judge_indirect_uses();
  void classify_call(Object call);
  Id get_attribute(Object call);
  Id load_type(const std::string& name);
  bool expect_torch_file(Object argument);
  Id make_call_on(Object call, Object argument);

  GraphBuilder& builder_;
  const Session& session_;
  Graph& graph_;
  std::optional<HeldFileReader>& held_files_;

  std::map<std::pair<std::string, std::string>, Id> globals_;
  std::set<Id> code_globals_;
  std::map<Id, Error> denials_;                  ///< Of the globals that may prove to lie in code.
  std::map<Id, std::int64_t> unexplained_uses_;  ///< For `judge_indirect_uses`.
};

}  // namespace ferry::pickle
