#include "pickle/machine.hpp"

#include <map>

#include "ferry/value_limit.hpp"
#include "pickle/literals.hpp"
#include "pickle/opcodes.hpp"

namespace ferry::pickle {
namespace {

constexpr std::string_view place = "the pickle";
constexpr std::uint64_t longest_kept_text = 4096;
// An object of the graph takes a fraction of the memory of a value, and a tensor is made of some ten of them.
constexpr std::uint64_t objects_per_value = 3;
// Most opcodes make no object, but they may still fill the stack or a container.
constexpr std::uint64_t opcodes_per_object = 4;
// The machine, the graph and the session each keep a global's name.
constexpr std::uint64_t copies_of_a_global = 5;
// And each has an entry for it in a table.
constexpr std::uint64_t values_per_global = 2;

// Every graph starts with these.
constexpr Id none = 0;
constexpr Id false_value = 1;
constexpr Id true_value = 2;
constexpr Id empty_tuple = 3;

using Ids = std::span<const Id>;

std::string_view modern_module(std::string_view module) {
  if (module == "__builtin__" || module == "exceptions") return "builtins";
  if (module == "copy_reg") return "copyreg";
  return module == "torch.tensor" ? "torch._tensor" : module;
}

class Machine {
 public:
  Machine(Cursor& cursor, const Session& session, Graph& graph)
      : cursor_(cursor),
        session_(session),
        graph_(graph),
        objects_limit_(session.limit(Limit::objects)),
        start_(cursor.position()) {
    make(Kind::none);
    make(Kind::boolean, 0);
    make(Kind::boolean, 1);
    make(Kind::tuple);
  }

  Id run() {
    for (Op op = next<Op>(); op != Op::stop; op = next<Op>()) {
      admit_objects(++opcode_count_ / opcodes_per_object);
      if (!(run_number(op) || run_text(op) || run_container(op) || run_memo(op) || run_object(op) || run_control(op))) {
        const auto byte = char(op);
        malformed("the pickle has the unknown opcode 0x", hex({&byte, 1}), " at byte ", cursor_.position() - 1);
      }
    }
    allowance();
    return pop();
  }

 private:
  bool run_number(Op op) {
    switch (op) {
      case Op::none: return push(none);
      case Op::newtrue: return push(true_value);
      case Op::newfalse: return push(false_value);
      case Op::binint: return push_integer(next<std::int32_t>());
      case Op::binint1: return push_integer(next<std::uint8_t>());
      case Op::binint2: return push_integer(next<std::uint16_t>());
      case Op::long1: return push_integer(integer_from_bytes(bounded(next<std::uint8_t>())));
      case Op::long4: return push_integer(integer_from_bytes(bounded(next<std::uint32_t>())));
      case Op::binfloat: return push(make(Kind::real, __builtin_bswap64(next<std::uint64_t>())));
      case Op::float_text: return push(make(Kind::real, std::bit_cast<std::uint64_t>(real_from_text(line()))));
      case Op::int_text:
      case Op::long_text: break;
      default: return false;
    }
    std::string text = line();
    if (op == Op::int_text && (text == "00" || text == "01")) return push(text == "01" ? true_value : false_value);
    if (text.ends_with('L')) text.pop_back();
    return push_integer(integer_from_decimal(text));
  }

  bool run_text(Op op) {
    switch (op) {
      case Op::string_text: return push(make_text(Kind::old_string, unquoted(line())));
      case Op::binstring: return push_counted(Kind::old_string, next<std::uint32_t>());
      case Op::short_binstring: return push_counted(Kind::old_string, next<std::uint8_t>());
      case Op::unicode_text: return push(make_text(Kind::string, from_raw_unicode(line())));
      case Op::binunicode: return push_counted(Kind::string, next<std::uint32_t>());
      case Op::short_binunicode: return push_counted(Kind::string, next<std::uint8_t>());
      case Op::binunicode8: return push_counted(Kind::string, next<std::uint64_t>());
      case Op::binbytes: return push_counted(Kind::bytes, next<std::uint32_t>());
      case Op::short_binbytes: return push_counted(Kind::bytes, next<std::uint8_t>());
      case Op::binbytes8: return push_counted(Kind::bytes, next<std::uint64_t>());
      case Op::bytearray8: return push_counted(Kind::bytearray, next<std::uint64_t>());
      case Op::next_buffer:
      case Op::readonly_buffer: throw Error(Errc::unsupported, "the pickle's buffers were saved outside it");
      default: return false;
    }
  }

  bool run_container(Op op) {
    switch (op) {
      case Op::empty_tuple: return push(empty_tuple);
      case Op::tuple: return push(make_tuple(pop_to_mark()));
      case Op::tuple1: return push(make_tuple(pop_last(1)));
      case Op::tuple2: return push(make_tuple(pop_last(2)));
      case Op::tuple3: return push(make_tuple(pop_last(3)));
      case Op::empty_list: return push(make_container(Kind::list));
      case Op::empty_dict: return push(make_container(Kind::dict));
      case Op::empty_set: return push(make_container(Kind::set));
      case Op::list: return push_filled(Kind::list, pop_to_mark());
      case Op::dict: return push_filled(Kind::dict, pop_to_mark());
      case Op::frozenset: return push_filled(Kind::frozenset, pop_to_mark());
      case Op::append: return fill_top(Kind::list, pop_last(1));
      case Op::appends: return fill_top(Kind::list, pop_to_mark());
      case Op::setitem: return fill_top(Kind::dict, pop_last(2));
      case Op::setitems: return fill_top(Kind::dict, pop_to_mark());
      case Op::additems: return fill_top(Kind::set, pop_to_mark());
      default: return false;
    }
  }

  bool run_memo(Op op) {
    switch (op) {
      case Op::get: return recall(memo_index(line()));
      case Op::binget: return recall(next<std::uint8_t>());
      case Op::long_binget: return recall(next<std::uint32_t>());
      case Op::put: return remember(memo_index(line()));
      case Op::binput: return remember(next<std::uint8_t>());
      case Op::long_binput: return remember(next<std::uint32_t>());
      case Op::memoize: return remember(memo_.size() + scattered_memo_.size());
      default: return false;
    }
  }

  bool run_object(Op op) {
    switch (op) {
      case Op::global: return push(global_from_lines());
      case Op::stack_global: {
        const Ids names = pop_last(2);
        return push(make_global(std::string{at(names[0]).text()}, std::string{at(names[1]).text()}));
      }
      case Op::ext1:
      case Op::ext2:
      case Op::ext4:
        throw Error(Errc::unsupported, "the pickle names a global by an extension code, so it cannot be judged");
      case Op::persid: return push_persistent(make_text(Kind::string, line()));
      case Op::binpersid: return push_persistent(pop());
      case Op::reduce:
      case Op::newobj: {
        const Ids parts = pop_last(2);
        return push(op == Op::reduce ? make_call(parts[0], parts[1]) : make_instance(parts[0], parts[1], true));
      }
      case Op::newobj_ex: {
        // Keyword arguments are kept as one more argument.
        const Ids parts = pop_last(3);
        std::vector<Id> arguments = items_of(parts[1], 0);
        if (at(parts[2]).size() > 0) arguments.push_back(parts[2]);
        return push(make_instance(parts[0], make_tuple(arguments), true));
      }
      case Op::inst: {
        const Id arguments = make_tuple(pop_to_mark());
        return push(make_instance(global_from_lines(), arguments, true));
      }
      case Op::obj: {
        const Id all = make_tuple(pop_to_mark());
        return push(make_instance(at(all)[0].id(), make_tuple(items_of(all, 1)), true));
      }
      case Op::build: return build();
      default: return false;
    }
  }

  bool run_control(Op op) {
    switch (op) {
      case Op::proto:
        if (const int protocol = next<std::uint8_t>(); protocol > highest_protocol) {
          throw Error(Errc::unsupported, concat("pickle protocol ", protocol, " is not known"));
        }
        return true;
      case Op::frame: cursor_.skip(8, place); return true;
      case Op::mark:
        admit_objects(graph_.nodes.size() + marks_.size());
        marks_.push_back(stack_.size());
        return true;
      case Op::dup: return push(top());
      case Op::pop_mark: pop_to_mark(); return true;
      case Op::pop:
        if (!marks_.empty() && marks_.back() == stack_.size()) {
          marks_.pop_back();
        } else {
          pop();
        }
        return true;
      default: return false;
    }
  }

  // ---- Reading ----

  template <class Number>
  Number next() {
    return cursor_.read_le<Number>(place);
  }

  std::string bounded(std::uint64_t count) {
    session_.check_limit(Limit::header_bytes, graph_.texts.size() + count, "the text in the pickle");
    return std::string{cursor_.read(count, place)};
  }

  std::string line() {
    const std::uint64_t longest = session_.limit(Limit::header_bytes);
    std::string text;
    for (char letter = next<char>(); letter != '\n'; letter = next<char>()) {
      text += letter;
      if (text.size() > longest) session_.check_limit(Limit::header_bytes, text.size(), "a line of the pickle");
    }
    return text;
  }

  // ---- The stack ----

  bool push(Id id) {
    stack_.push_back(id);
    return true;
  }

  void require_items(std::size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count)
      malformed("the pickle's stack runs empty at byte ", cursor_.position());
  }

  Id top() const {
    require_items(1);
    return stack_.back();
  }

  Id pop() {
    const Id id = top();
    stack_.pop_back();
    return id;
  }

  /// Valid until the next call.
  Ids pop_last(std::size_t count) {
    require_items(count);
    popped_.assign(stack_.end() - std::ptrdiff_t(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped_;
  }

  Ids pop_to_mark() {
    if (marks_.empty()) malformed("the pickle lacks a mark at byte ", cursor_.position());
    const Ids items = pop_last(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  // ---- The memo. Writers count up from 0, so other indices are kept apart. ----

  static std::uint64_t memo_index(std::string_view text) {
    const Integer index = integer_from_decimal(text);
    if (index.index() != 0 || std::get<0>(index) < 0) malformed("the pickle has the invalid memo index ", quote(text));
    return std::uint64_t(std::get<0>(index));
  }

  bool remember(std::uint64_t index) {
    if (index < memo_.size()) {
      memo_[index] = top();
    } else if (index == memo_.size() && scattered_memo_.empty()) {
      memo_.push_back(top());
    } else {
      scattered_memo_[index] = top();
    }
    return true;
  }

  bool recall(std::uint64_t index) {
    if (index < memo_.size()) return push(memo_[index]);
    const auto found = scattered_memo_.find(index);
    if (found == scattered_memo_.end()) malformed("the pickle refers to memo entry ", index, ", which it never set");
    return push(found->second);
  }

  // ---- Making objects ----

  /// The most that are allowed grows with the bytes read, so it is worked out anew whenever it is reached.
  void admit_objects(std::uint64_t count) {
    if (count <= most_objects_) return;
    const std::uint64_t most_values = most_values_in(cursor_.position() - start_, objects_limit_);
    most_objects_ = std::min<std::uint64_t>(objects_per_value * most_values, Graph::zero);
    if (count <= most_objects_) return;
    throw Error(Errc::limit, concat("the number of objects in the pickle is above the limit of ", most_objects_),
                "if you trust the file, raise it with --limit objects=N");
  }

  Object at(Id id) const { return {graph_, id}; }

  /// For what has been read so far.
  Allowance& allowance() {
    graph_.allowance.cover(opcode_count_, cursor_.position() - start_);
    return graph_.allowance;
  }

  std::vector<Id> items_of(Id sequence, std::size_t first) {
    allowance().spend_steps(at(sequence).size());
    std::vector<Id> items;
    for (std::size_t index = first; index < at(sequence).size(); ++index) items.push_back(at(sequence)[index].id());
    return items;
  }

  Id make(Kind kind, std::uint64_t payload = 0, std::uint64_t size = 0, bool is_in_source = false) {
    admit_objects(graph_.nodes.size() + 1);
    graph_.nodes.push_back({kind, is_in_source ? 1U : 0U, size & ((1ULL << 55U) - 1), payload});
    return Id(graph_.nodes.size() - 1);
  }

  Id make_text(Kind kind, std::string_view text) {
    session_.check_limit(Limit::header_bytes, graph_.texts.size() + text.size(), "the text in the pickle");
    graph_.texts += text;
    return make(kind, graph_.texts.size() - text.size(), text.size());
  }

  bool push_counted(Kind kind, std::uint64_t count) {
    if (kind != Kind::bytes && kind != Kind::bytearray && count <= longest_kept_text)
      return push(make_text(kind, cursor_.read(count, place)));
    const std::uint64_t start = cursor_.position();
    cursor_.skip(count, place);
    return push(make(kind, start, count, true));
  }

  bool push_integer(const Integer& value) {
    if (const auto* digits = std::get_if<std::string>(&value)) return push(make_text(Kind::big_integer, *digits));
    const auto bits = std::uint64_t(std::get<std::int64_t>(value));
    return push(bits < Graph::zero ? Graph::zero + Id(bits) : make(Kind::integer, bits));
  }

  Id make_tuple(Ids items) {
    graph_.tuples.insert(graph_.tuples.end(), items.begin(), items.end());
    return make(Kind::tuple, graph_.tuples.size() - items.size(), items.size());
  }

  Id make_container(Kind kind) {
    graph_.containers.emplace_back();
    return make(kind, graph_.containers.size() - 1);
  }

  bool push_filled(Kind kind, Ids items) { return push(make_container(kind)) && fill_top(kind, items); }

  /// An instance takes items too: it may be a subclass of list or dict.
  bool fill_top(Kind kind, Ids items) {
    Id target = top();
    if (at(target).is(Kind::instance)) {
      if (kind == Kind::set) kind = Kind::list;
      Id& contents = graph_.instances[graph_.nodes[target].payload].contents;
      if (contents == none) contents = make_container(kind);
      target = contents;
    }
    if (!at(target).is(kind) || (kind == Kind::dict && items.size() % 2 != 0)) {
      malformed("the pickle adds items to something that cannot take them, at byte ", cursor_.position());
    }
    std::vector<Id>& container = graph_.containers[graph_.nodes[target].payload];
    container.insert(container.end(), items.begin(), items.end());
    return true;
  }

  bool push_persistent(Id target) {
    graph_.persistent_ids.push_back(make(Kind::persistent_id, target));
    return push(graph_.persistent_ids.back());
  }

  Id global_from_lines() {
    const std::string module = line();
    return make_global(module, line());
  }

  Id make_global(const std::string& module, const std::string& name) {
    allowance().spend_memory(copies_of_a_global * (module.size() + name.size()));
    const auto [known, is_new] = globals_.try_emplace({module, name});
    if (is_new) {
      allowance().spend_values(values_per_global);
      const std::string_view modern_name =
          module == "__builtin__" && name == "xrange" ? "range" : std::string_view{name};
      session_.admit_global(modern_module(module), modern_name);
      known->second = make_text(Kind::global, concat(modern_module(module), '.', modern_name));
    }
    return known->second;
  }

  Id make_instance(Id callable, Id arguments, bool is_new) {
    if (!at(arguments).is(Kind::tuple))
      malformed("the pickle has a call whose arguments are no tuple, at byte ", cursor_.position());
    graph_.instances.push_back({callable, arguments, is_new});
    return make(Kind::instance, graph_.instances.size() - 1);
  }

  /// Sees through the helpers that stand for an attribute, or for __new__ below protocol 2.
  Id make_call(Id callable, Id argument_tuple) {
    const Id call = make_instance(callable, argument_tuple, false);
    const std::string_view helper = at(call).maker();
    const Object arguments = at(argument_tuple);
    if (helper == "builtins.getattr" && arguments.size() >= 2 && arguments[1].is_text()) {
      const std::string owner{arguments[0].is(Kind::global) ? arguments[0].text() : arguments[0].maker()};
      const Id attribute = make_global(owner.empty() ? "builtins.object" : owner, std::string{arguments[1].text()});
      return arguments[0].is(Kind::global) ? attribute : call;
    }
    if (helper == "copyreg.__newobj__")
      return make_instance(arguments[0].id(), make_tuple(items_of(argument_tuple, 1)), true);
    if (helper != "copyreg._reconstructor") return call;
    const Object value = arguments[2];
    const bool is_container = value.is(Kind::dict) || value.is(Kind::list);
    const Id made = make_instance(
        arguments[0].id(),
        make_tuple(is_container || value.is(Kind::none) ? std::vector<Id>{} : std::vector{value.id()}), true);
    if (is_container) graph_.instances.back().contents = value.id();
    return made;
  }

  bool build() {
    const Id state = pop();
    const Object target = at(top());
    // Setting attributes on a class or module is how a pickle rewires Python, and is no way to store data.
    if (!target.is(Kind::instance))
      malformed("the pickle sets the state of something that is no object, at byte ", cursor_.position());
    graph_.instances[graph_.nodes[target.id()].payload].state = state;
    return true;
  }

  Cursor& cursor_;
  const Session& session_;
  Graph& graph_;
  std::uint64_t objects_limit_;
  std::uint64_t start_;
  std::uint64_t most_objects_ = 0;
  std::uint64_t opcode_count_ = 0;
  std::vector<Id> stack_;
  std::vector<Id> popped_;
  std::vector<std::size_t> marks_;
  std::vector<Id> memo_;
  std::map<std::uint64_t, Id> scattered_memo_;
  std::map<std::pair<std::string, std::string>, Id> globals_;
};

}  // namespace

Id run_machine(Cursor& cursor, const Session& session, Graph& graph) { return Machine{cursor, session, graph}.run(); }

}  // namespace ferry::pickle
