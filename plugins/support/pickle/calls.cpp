#include "pickle/calls.hpp"

#include "pickle/code.hpp"

namespace ferry::pickle {
namespace {

// The machine, the graph and the session each keep a global's name.
constexpr std::uint64_t copies_of_a_global = 5;
// And each has an entry for it in a table.
constexpr std::uint64_t values_per_global = 2;

std::string_view modern_module(std::string_view module) {
  if (module == "__builtin__" || module == "exceptions") return "builtins";
  if (module == "copy_reg") return "copyreg";
  return module == "torch.tensor" ? "torch._tensor" : module;
}

/// Whether it is the global `name` of dill or of cloudpickle, or of a copy of them in another package.
bool is_from_pickler(std::string_view dotted_name, std::string_view names) {
  return (dotted_name.starts_with("dill.") || dotted_name.find("cloudpickle.") != std::string_view::npos) &&
         is_one_of(dotted_name.substr(dotted_name.rfind('.') + 1), names);
}

/// dill spells a range and two constants as text for eval.
bool is_harmless_repr(std::string_view text) {
  return is_one_of(text, "Ellipsis NotImplemented") ||
         (text.starts_with("range(") && text.find_first_not_of("-0123456789, ", 6) == text.size() - 1);
}

}  // namespace

void Calls::finish(Id root) {
  if (held_files_ && !held_files_->read_all()) make_global("torch.storage", "_load_from_bytes.__call__");
  judge_indirect_uses();
  if (!code_globals_.empty()) graph_.is_enclosed = find_enclosed(graph_, root);
  for (const auto& denial : denials_) {
    if (!at(denial.first).is_enclosed()) throw Error{denial.second};
  }
}

void Calls::require_no_denial() const {
  if (!denials_.empty()) throw Error{denials_.begin()->second};
}

Id Calls::make_global(const std::string& module, const std::string& name) {
  builder_.allowance().spend_memory(copies_of_a_global * (module.size() + name.size()));
  const auto [known, is_new] = globals_.try_emplace({module, name});
  if (is_new) {
    builder_.allowance().spend_values(values_per_global);
    const std::string_view modern_name = module == "__builtin__" && name == "xrange" ? "range" : std::string_view{name};
    known->second = builder_.make_text(Kind::global, concat(modern_module(module), '.', modern_name));
    judge(known->second, modern_module(module), modern_name);
  }
  return known->second;
}

void Calls::judge(Id global, std::string_view module, std::string_view name) {
  try {
    if (session_.admit_global(module, name) == Verdict::code) code_globals_.insert(global);
  } catch (const Error& error) {
    // A recorded function names all that it uses. Whether this is such a name shows when the pickle has been read.
    if (error.code() != Errc::denied || code_globals_.empty()) throw;
    denials_.emplace(global, error);
  }
  if (is_one_of(at(global).text(), "torch.storage._load_from_bytes dill._dill._load_type dill.dill._load_type"))
    unexplained_uses_[global] = 0;
}

/// Those helpers do whatever their argument says, so they are harmless only in a call whose argument was judged.
/// For any other use, the policy is asked about calling them blindly.
void Calls::judge_indirect_uses() {
  for (const auto& [helper, uses] : std::exchange(unexplained_uses_, {})) {
    if (uses <= 0) continue;
    const std::string dotted{at(helper).text()};
    make_global(dotted.substr(0, dotted.rfind('.')), dotted.substr(dotted.rfind('.') + 1) + ".__call__");
  }
}

Id Calls::make_instance(Id callable, Id arguments, bool is_new) {
  if (!at(arguments).is(Kind::tuple)) malformed("the pickle has a call whose arguments are no tuple");
  graph_.instances.push_back({callable, arguments, is_new});
  const Id made = builder_.make(Kind::instance, graph_.instances.size() - 1);
  if (!code_globals_.empty()) classify_call(at(made));
  return made;
}

/// Python 2's classic classes are written back as new objects, but the policy must take them for calls.
Id Calls::make_classic_instance(Id type, Id arguments) {
  const Id made = make_instance(type, arguments, false);
  builder_.instance(made).is_new = true;
  return made;
}

/// Marks a call that records code, and refuses one of a denied global. An instance of a recorded class is data.
void Calls::classify_call(Object call) {
  const Id callable = call.callable().id();
  const Object arguments = call.arguments();
  const bool is_on_code = arguments.size() > 0 && arguments[0].is_code();
  // dill names an enum, which it cannot record, and still sets that one attribute.
  const bool completes_code = is_one_of(call.maker(), "builtins.setattr builtins.delattr") &&
                              (is_on_code || (arguments.size() == 3 && arguments[1].equals("__qualname__")));
  // An object that is only allocated is no call. A function's globals hold such, as their module's loader.
  if (const auto denial = denials_.find(callable); denial != denials_.end() && !completes_code && !call.is_new())
    throw Error{denial->second};
  if (!completes_code && !code_globals_.contains(callable) &&
      !is_from_pickler(call.callable().maker(), "_builtin_type"))
    return;
  builder_.instance(call.id()).is_code = true;
  // A function gets its closure and its globals from later calls, whose results are thrown away.
  if (is_on_code && !builder_.fill(arguments[0].id(), Kind::list, std::array{call.id()}))
    malformed("the pickle completes a function with items that it cannot take");
}

Id Calls::get_attribute(Object call) {
  const Object owner = call.arguments()[0];
  const bool is_module = is_from_pickler(owner.maker(), "subimport _import_module") && owner.arguments()[0].is_text();
  const bool is_named = is_module || owner.is(Kind::global);
  const std::string path{is_module ? owner.arguments()[0].text() : is_named ? owner.text() : owner.maker()};
  const Id attribute = make_global(path.empty() ? "builtins.object" : path, std::string{call.arguments()[1].text()});
  if (is_named && code_globals_.contains(attribute)) builder_.instance(call.id()).is_code = true;
  return is_named ? attribute : call.id();
}

/// dill names Python's own types by a call.
Id Calls::load_type(const std::string& name) {
  if (name == "PartialType") return make_global("functools", "partial");
  if (name == "MappingProxyType") return make_global("types", name);
  return make_global(name.ends_with("Type") ? "dill._dill" : "builtins", name);
}

/// Whether the argument of `_load_from_bytes` is in the pickle as it will be loaded. A bytearray could be changed.
bool Calls::expect_torch_file(Object argument) {
  const auto payload = Payload::of(argument);
  const bool is_constant =
      argument.is(Kind::bytes) || argument.is(Kind::old_string) || argument.maker() == "_codecs.encode";
  if (!held_files_ || !payload || !is_constant) return false;
  held_files_->expect_torch_file(*payload);
  return true;
}

/// Sees through the helpers of torch, dill, cloudpickle and StyleGAN that take one argument.
Id Calls::make_call_on(Object call, Object argument) {
  const std::string helper{call.maker()};
  if (const auto uses = unexplained_uses_.find(call.callable().id()); uses != unexplained_uses_.end()) {
    const bool is_torch = helper.starts_with("torch.");
    if (!(is_torch ? expect_torch_file(argument) : argument.is_text())) return call.id();
    --uses->second;
    return is_torch ? call.id() : load_type(std::string{argument.text()});
  }
  if (is_from_pickler(helper, "_builtin_type") &&
      (argument.equals("SimpleNamespace") || argument.equals("MappingProxyType")))
    return make_global("types", std::string{argument.text()});
  if (is_from_pickler(helper, "_eval_repr") && !(argument.is_text() && is_harmless_repr(argument.text())))
    return make_instance(make_global("builtins", "eval"), call.arguments().id(), false);
  // StyleGAN records a class, as source text, together with the state of one instance.
  const auto state = helper.ends_with("._reconstruct_persistent_obj") ? argument.find("state") : std::nullopt;
  if (!state) return call.id();
  const Id made = make_instance(call.id(), empty_tuple_id, true);
  builder_.instance(made).state = state->id();
  return made;
}

/// Sees through the helpers that stand for an attribute, or for __new__ below protocol 2.
Id Calls::make_call(Id callable, Id argument_tuple) {
  const Id call = make_instance(callable, argument_tuple, false);
  const std::string_view helper = at(call).maker();
  const Object arguments = at(argument_tuple);
  if (arguments.size() >= 2 && arguments[1].is_text() &&
      (helper == "builtins.getattr" || is_from_pickler(helper, "_get_attr")))
    return get_attribute(at(call));
  if (arguments.size() == 1 && !helper.starts_with("copyreg.")) return make_call_on(at(call), arguments[0]);
  if (helper == "copyreg.__newobj__")
    return make_instance(arguments[0].id(), builder_.make_tuple(builder_.items_of(argument_tuple, 1)), true);
  if (helper != "copyreg._reconstructor") return call;
  const Object value = arguments[2];
  const bool is_container = value.is(Kind::dict) || value.is(Kind::list);
  const Id made = make_instance(
      arguments[0].id(),
      builder_.make_tuple(is_container || value.is(Kind::none) ? std::vector<Id>{} : std::vector{value.id()}), true);
  if (is_container) graph_.instances.back().contents = value.id();
  return made;
}

}  // namespace ferry::pickle
