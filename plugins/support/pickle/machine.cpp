#include "pickle/machine.hpp"

#include <map>

#include "pickle/calls.hpp"
#include "pickle/literals.hpp"
#include "pickle/numpy_objects.hpp"
#include "pickle/opcodes.hpp"

namespace ferry::pickle {
namespace {

constexpr std::string_view place = "the pickle";
constexpr std::uint64_t longest_kept_text = 4096;
constexpr std::uint64_t opcodes_between_charges = 1024;

bool could_be_imported(std::string_view name) {
  return !name.empty() &&
         std::all_of(name.begin(), name.end(), [](char letter) { return std::uint8_t(letter) > ' '; }) && is_utf8(name);
}

/// The state of reading one pickle. The graph may get the objects of several.
struct Run {
  Cursor* cursor = nullptr;
  Unpacking* unpacking = nullptr;
  /// What follows joblib's wrapper of an array: its data, as for joblib.load, or more opcodes, as for pickle.load.
  enum class AfterWrapper { data, opcodes } after_wrapper = AfterWrapper::data;
  std::uint64_t charged_to = 0;  ///< The bytes before this position are paid for, or are no opcodes.
  bool has_wrapper = false;
  bool reads_both_ways = false;
  std::vector<Id> stack = {};
  std::vector<std::size_t> marks = {};
  std::vector<Id> memo = {};
  std::map<std::uint64_t, Id> scattered_memo = {};
};

class Machine {
 public:
  Machine(Cursor& cursor, const Session& session, Graph& graph, Catalog* catalog)
      : outermost_(cursor), session_(session), graph_(graph), builder_(cursor, session, graph) {
    if (catalog != nullptr)
      held_files_.emplace(graph, *catalog,
                          [this](Cursor& held, Unpacking* unpacking) { return read(held, unpacking); });
  }

  Id read_all(Unpacking* unpacking) {
    try {
      const Id root = read(outermost_, unpacking);
      calls_.finish(root);
      return root;
    } catch (const Error& error) {
      if (error.code() != Errc::denied) calls_.require_no_denial();
      throw;
    }
  }

 private:
  Id read(Cursor& cursor, Unpacking* unpacking) {
    const std::uint64_t start = cursor.position();
    Run as_joblib{&cursor, unpacking};
    const Id root = run(as_joblib);
    if (!as_joblib.reads_both_ways) return root;
    // Whoever opens a joblib file with pickle.load runs its arrays as opcodes, so the policy must see that reading too.
    Cursor again{cursor.source(), start};
    Run as_pickle{&again, unpacking, Run::AfterWrapper::opcodes};
    try {
      run(as_pickle);
    } catch (const Error& error) {
      if (!is_syntax_error(error)) throw;
    }
    return root;
  }

  Id run(Run& started) {
    run_ = &started;
    run_->charged_to = cursor().position();
    for (Op op = next<Op>(); op != Op::stop; op = next<Op>()) {
      if (builder_.count_opcode() % opcodes_between_charges == 0) charge_unpacking();
      if (!(run_number(op) || run_text(op) || run_container(op) || run_memo(op) || run_object(op) || run_control(op))) {
        const auto byte = char(op);
        malformed("the pickle has the unknown opcode 0x", hex({&byte, 1}), " at byte ", cursor().position() - 1);
      }
    }
    charge_unpacking();
    builder_.allowance();
    return pop();
  }

  bool run_number(Op op) {
    switch (op) {
      case Op::none: return push(none_id);
      case Op::newtrue: return push(true_id);
      case Op::newfalse: return push(false_id);
      case Op::binint: return push_integer(next<std::int32_t>());
      case Op::binint1: return push_integer(next<std::uint8_t>());
      case Op::binint2: return push_integer(next<std::uint16_t>());
      case Op::long1: return push_integer(integer_from_bytes(bounded(next<std::uint8_t>())));
      case Op::long4: return push_integer(integer_from_bytes(bounded(next<std::uint32_t>())));
      case Op::binfloat: return push(builder_.make(Kind::real, __builtin_bswap64(next<std::uint64_t>())));
      case Op::float_text: return push(builder_.make(Kind::real, std::bit_cast<std::uint64_t>(real_from_text(line()))));
      case Op::int_text:
      case Op::long_text: break;
      default: return false;
    }
    std::string text = line();
    if (op == Op::int_text && (text == "00" || text == "01")) return push(text == "01" ? true_id : false_id);
    if (text.ends_with('L')) text.pop_back();
    return push_integer(integer_from_decimal(text));
  }

  bool run_text(Op op) {
    switch (op) {
      case Op::string_text: return push_text(Kind::old_string, unquoted(line()));
      case Op::binstring: return push_counted(Kind::old_string, next<std::uint32_t>());
      case Op::short_binstring: return push_counted(Kind::old_string, next<std::uint8_t>());
      case Op::unicode_text: return push_text(Kind::string, from_raw_unicode(line()));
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
      case Op::empty_tuple: return push(empty_tuple_id);
      case Op::tuple: return push(builder_.make_tuple(pop_to_mark()));
      case Op::tuple1: return push(builder_.make_tuple(pop_last(1)));
      case Op::tuple2: return push(builder_.make_tuple(pop_last(2)));
      case Op::tuple3: return push(builder_.make_tuple(pop_last(3)));
      case Op::empty_list: return push(builder_.make_container(Kind::list));
      case Op::empty_dict: return push(builder_.make_container(Kind::dict));
      case Op::empty_set: return push(builder_.make_container(Kind::set));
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
      case Op::memoize: return remember(run_->memo.size() + run_->scattered_memo.size());
      default: return false;
    }
  }

  bool run_object(Op op) {
    switch (op) {
      case Op::global: return push(global_from_lines());
      case Op::stack_global: {
        const Ids names = pop_last(2);
        return push(calls_.make_global(std::string{at(names[0]).text()}, std::string{at(names[1]).text()}));
      }
      case Op::ext1:
      case Op::ext2:
      case Op::ext4:
        throw Error(Errc::unsupported, "the pickle names a global by an extension code, so it cannot be judged");
      case Op::persid: return push_persistent(builder_.make_text(Kind::string, line()));
      case Op::binpersid: return push_persistent(pop());
      case Op::reduce:
      case Op::newobj: {
        const Ids parts = pop_last(2);
        return push(op == Op::reduce ? calls_.make_call(parts[0], parts[1])
                                     : calls_.make_instance(parts[0], parts[1], true));
      }
      case Op::newobj_ex: {
        // Keyword arguments are kept as one more argument.
        const Ids parts = pop_last(3);
        std::vector<Id> arguments = builder_.items_of(parts[1], 0);
        if (at(parts[2]).size() > 0) arguments.push_back(parts[2]);
        return push(calls_.make_instance(parts[0], builder_.make_tuple(arguments), true));
      }
      case Op::inst: {
        const Id arguments = builder_.make_tuple(pop_to_mark());
        return push(calls_.make_classic_instance(global_from_lines(), arguments));
      }
      case Op::obj: {
        const Id all = builder_.make_tuple(pop_to_mark());
        return push(calls_.make_classic_instance(at(all)[0].id(), builder_.make_tuple(builder_.items_of(all, 1))));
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
      case Op::frame: cursor().skip(8, place); return true;
      case Op::mark:
        builder_.admit_objects(graph_.nodes.size() + run_->marks.size());
        run_->marks.push_back(run_->stack.size());
        return true;
      case Op::dup: return push(top());
      case Op::pop_mark: pop_to_mark(); return true;
      case Op::pop:
        if (!run_->marks.empty() && run_->marks.back() == run_->stack.size()) {
          run_->marks.pop_back();
        } else {
          pop();
        }
        return true;
      default: return false;
    }
  }

  // ---- Reading ----

  Object at(Id id) const { return builder_.at(id); }
  Cursor& cursor() const { return *run_->cursor; }

  void charge_unpacking() {
    const std::uint64_t parsed = cursor().position() - std::exchange(run_->charged_to, cursor().position());
    if (run_->unpacking != nullptr) run_->unpacking->admit(parsed);
  }

  /// Steps over bytes that stay in the source, and returns their object.
  Id leave_in_source(Kind kind, std::uint64_t count, bool may_be_file) {
    const std::uint64_t start = cursor().position();
    cursor().source().require(start, count, place);
    const Id id = builder_.make(kind, start, count, true);
    if (may_be_file && held_files_)
      held_files_->notice(id, cursor().read(std::min(count, HeldFileReader::head_bytes), place));
    cursor().skip(start + count - cursor().position(), place);
    run_->charged_to += count;
    return id;
  }

  template <class Number>
  Number next() {
    return cursor().read_le<Number>(place);
  }

  std::string bounded(std::uint64_t count) {
    if (run_->has_wrapper) cursor().source().require(cursor().position(), count, place);
    session_.check_limit(Limit::header_bytes, graph_.texts.size() + count, "the text in the pickle");
    return std::string{cursor().read(count, place)};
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
    calls_.count_use(id);
    run_->stack.push_back(id);
    return true;
  }

  void require_items(std::size_t count) const {
    if (run_->stack.size() - (run_->marks.empty() ? 0 : run_->marks.back()) < count)
      malformed("the pickle's stack runs empty at byte ", cursor().position());
  }

  Id top() const {
    require_items(1);
    return run_->stack.back();
  }

  Id pop() {
    const Id id = top();
    run_->stack.pop_back();
    return id;
  }

  /// Valid until the next call.
  Ids pop_last(std::size_t count) {
    require_items(count);
    popped_.assign(run_->stack.end() - std::ptrdiff_t(count), run_->stack.end());
    run_->stack.resize(run_->stack.size() - count);
    return popped_;
  }

  Ids pop_to_mark() {
    if (run_->marks.empty()) malformed("the pickle lacks a mark at byte ", cursor().position());
    const Ids items = pop_last(run_->stack.size() - run_->marks.back());
    run_->marks.pop_back();
    return items;
  }

  // ---- The memo. Writers count up from 0, so other indices are kept apart. ----

  static std::uint64_t memo_index(std::string_view text) {
    const Integer index = integer_from_decimal(text);
    if (index.index() != 0 || std::get<0>(index) < 0) malformed("the pickle has the invalid memo index ", quote(text));
    return std::uint64_t(std::get<0>(index));
  }

  bool remember(std::uint64_t index) {
    if (index < run_->memo.size()) {
      run_->memo[index] = top();
    } else if (index == run_->memo.size() && run_->scattered_memo.empty()) {
      run_->memo.push_back(top());
    } else {
      run_->scattered_memo[index] = top();
    }
    return true;
  }

  bool recall(std::uint64_t index) {
    if (index < run_->memo.size()) return push(run_->memo[index]);
    const auto found = run_->scattered_memo.find(index);
    if (found == run_->scattered_memo.end())
      malformed("the pickle refers to memo entry ", index, ", which it never set");
    return push(found->second);
  }

  // ---- Pushing objects ----

  bool push_text(Kind kind, std::string_view text) {
    const Id id = builder_.make_text(kind, text);
    if (held_files_) held_files_->notice(id, text);
    return push(id);
  }

  bool push_counted(Kind kind, std::uint64_t count) {
    if (kind != Kind::bytes && kind != Kind::bytearray && count <= longest_kept_text)
      return push_text(kind, cursor().read(count, place));
    return push(leave_in_source(kind, count, true));
  }

  bool push_integer(const Integer& value) {
    if (const auto* digits = std::get_if<std::string>(&value))
      return push(builder_.make_text(Kind::big_integer, *digits));
    const auto bits = std::uint64_t(std::get<std::int64_t>(value));
    return push(bits < Graph::zero ? Graph::zero + Id(bits) : builder_.make(Kind::integer, bits));
  }

  bool push_filled(Kind kind, Ids items) { return push(builder_.make_container(kind)) && fill_top(kind, items); }

  bool fill_top(Kind kind, Ids items) {
    if (builder_.fill(top(), kind, items)) return true;
    malformed("the pickle adds items to something that cannot take them, at byte ", cursor().position());
  }

  bool push_persistent(Id target) {
    graph_.persistent_ids.push_back(builder_.make(Kind::persistent_id, target));
    return push(graph_.persistent_ids.back());
  }

  // ---- Globals and objects ----

  Id global_from_lines() {
    const std::string module = line();
    const std::string name = line();
    if (run_->has_wrapper && run_->after_wrapper == Run::AfterWrapper::opcodes &&
        !(could_be_imported(module) && could_be_imported(name)))
      malformed("an array's data is no global");
    return calls_.make_global(module, name);
  }

  bool build() {
    const Id state = pop();
    const Object target = at(top());
    // Setting attributes on a class or module is how a pickle rewires Python, and is no way to store data.
    if (!target.is(Kind::instance))
      malformed("the pickle sets the state of something that is no object, at byte ", cursor().position());
    builder_.instance(target.id()).state = state;
    if (is_joblib(target, "NumpyArrayWrapper")) read_joblib_array(target);
    return true;
  }

  /// The array's bytes, or an array of objects, become the wrapper's contents.
  void read_joblib_array(Object wrapper) {
    Run& outer = *run_;
    const bool is_first = !std::exchange(outer.has_wrapper, true);
    if (outer.after_wrapper == Run::AfterWrapper::opcodes) return;
    const bool is_pickled = holds_objects(wrapper.attribute("dtype"));
    Id contents = none_id;
    if (is_pickled) {
      charge_unpacking();
      Run inner{outer.cursor, outer.unpacking, Run::AfterWrapper::opcodes};
      contents = run(inner);
      run_ = &outer;
      outer.charged_to = cursor().position();
    }
    const std::uint64_t start = cursor().position();
    const std::uint64_t size = is_pickled ? 0 : find_joblib_data(wrapper, cursor());
    // The byte that counts the padding stops pickle.load, unless it is large enough to be an opcode.
    const std::uint64_t padding = cursor().position() - start;
    if (is_first) outer.reads_both_ways = padding == 0 || padding > std::uint8_t(Op::mark);
    builder_.instance(wrapper.id()).contents = is_pickled ? contents : leave_in_source(Kind::bytes, size, false);
  }

  Cursor& outermost_;
  const Session& session_;
  Graph& graph_;
  GraphBuilder builder_;
  Run* run_ = nullptr;
  std::vector<Id> popped_;
  std::optional<HeldFileReader> held_files_;
  Calls calls_{builder_, session_, held_files_};
};

}  // namespace

Id run_machine(Cursor& cursor, const Session& session, Graph& graph, Catalog* catalog, Unpacking* unpacking) {
  return Machine{cursor, session, graph, catalog}.read_all(unpacking);
}

}  // namespace ferry::pickle
