#include "ranks/messages.hpp"

#include "common/json_reader.hpp"
#include "context/context.hpp"
#include "json/tagged.hpp"
#include "kernels/crc32.hpp"

namespace ferry::core {
namespace {

using Kind = Value::Kind;

constexpr std::int64_t message_version = 1;

Value number(std::uint64_t value) { return Value::integer(std::int64_t(value)); }

template <class Numbers>
Value numbers(const Numbers& values) {
  Value list = Value::list();
  for (const auto value : values) list.items.push_back(number(value));
  return list;
}

Value record(std::initializer_list<std::pair<std::string_view, Value>> fields) {
  Value dict = Value::dict();
  for (const auto& [key, value] : fields) dict.append(key, value);
  return dict;
}

std::string message_text(std::string_view kind, Value body) {
  Value message = record({{"kind", Value::string(kind)}, {"version", Value::integer(message_version)}});
  std::move(body.items.begin(), body.items.end(), std::back_inserter(message.items));
  return tagged_json(message);
}

std::uint64_t as_number(const Value& value, std::uint64_t most) {
  if (!value.is(Kind::integer) || value.bits > most) malformed("it has a number that is not from 0 to ", most);
  return value.bits;
}

std::uint64_t number_field(const Value& dict, const char* key, std::uint64_t most = INT64_MAX) {
  return as_number(dict.require(key, Kind::integer), most);
}

Shape shape_field(const Value& dict, const char* key) {
  Shape shape;
  for (const Value& item : dict.require(key, Kind::list).items) shape.push_back(as_number(item, INT64_MAX));
  return shape;
}

Value read_message(std::string_view text, std::string_view kind, const Limits& limits) {
  // A plan has some 25 values for each tensor, and comes from a rank of the same job.
  constexpr std::uint64_t plan_factor = 20;
  Value message = from_tagged_json(read_json(text, plan_factor * limits.get(FERRY_LIMIT_OBJECTS)));
  if (const std::string& found = message.require("kind", Kind::string).text; found != kind)
    malformed("it is a ", quote(found), ", not a ", quote(kind));
  if (number_field(message, "version") != message_version)
    throw Error(Errc::unsupported, "it is from a newer version of TensorFerry");
  return message;
}

Item read_item(const Value& described, const Checkpoint& checkpoint) {
  const Shape shape = shape_field(described, "shape");
  const ferry_dtype type{to_c(described.require("dtype", Kind::string).text),
                         std::uint32_t(number_field(described, "block_elements", UINT32_MAX)),
                         std::uint32_t(number_field(described, "block_bytes", UINT32_MAX))};
  Item item{checkpoint.describe({sizeof(ferry_tensor),
                                 0,
                                 to_c(described.require("name", Kind::string).text),
                                 type,
                                 shape.size(),
                                 shape.data(),
                                 {},
                                 0,
                                 FERRY_NO_TENSOR,
                                 0,
                                 {}}),
            {shape_field(described, "origin"), shape_field(described, "extent")}};
  within_tensor(item.whole.name, [&] {
    if (item.box.origin.size() != shape.size() || item.box.extent.size() != shape.size())
      malformed("its box has another rank");
    item.whole.require_inside(item.box);
  });
  return item;
}

}  // namespace

std::string to_text(const LocalPlan& plan) {
  Value items = Value::list();
  for (const auto& [whole, box] : plan.items) {
    items.items.push_back(record({{"name", Value::string(whole.name)},
                                  {"dtype", Value::string(whole.dtype.name)},
                                  {"block_elements", number(whole.dtype.block_elements)},
                                  {"block_bytes", number(whole.dtype.block_bytes)},
                                  {"shape", numbers(whole.shape)},
                                  {"origin", numbers(box.origin)},
                                  {"extent", numbers(box.extent)}}));
  }
  Value body = record({{"rank", number(plan.rank)}, {"metadata", plan.metadata}, {"tree", plan.tree}});
  body.append("items", std::move(items));
  return message_text("local-plan", std::move(body));
}

std::string to_text(const GlobalPlan& plan) {
  Value ranks = Value::list();
  for (const Assignment& assignment : plan.assignments) {
    Value writes = Value::list();
    for (const Write& write : assignment.writes) {
      writes.items.push_back(record({{"item", number(write.item)},
                                     {"file", Value::string(write.file)},
                                     {"offset", number(write.offset)},
                                     {"dtype", Value::string(write.dtype)},
                                     {"crc32", Value::boolean(write.needs_crc32)}}));
    }
    ranks.items.emplace_back(record({{"local_plan", Value::string(assignment.local_plan_sum)}}))
        .append("writes", std::move(writes));
  }
  Value body = record(
      {{"id", Value::string(plan.id)}, {"folder", Value::string(plan.folder)}, {"sync", Value::boolean(plan.syncs)}});
  body.append("ranks", std::move(ranks));
  return message_text("global-plan", std::move(body));
}

std::string to_text(const RankResult& result) {
  return message_text(
      "result",
      record({{"id", Value::string(result.id)}, {"rank", number(result.rank)}, {"crc32", numbers(result.crc32s)}}));
}

std::string sum_of(std::string_view local_plan) {
  return concat(local_plan.size(), '-', crc32_of(std::as_bytes(std::span{local_plan})));
}

LocalPlan read_local_plan(std::string_view text, const Checkpoint& checkpoint) {
  const Value message = read_message(text, "local-plan", checkpoint.context().limits);
  const Value* tree = message.find("tree");
  LocalPlan plan{std::uint32_t(number_field(message, "rank", UINT32_MAX)),
                 {},
                 tree == nullptr ? Value{} : *tree,
                 message.require("metadata", Kind::dict)};
  for (const Value& item : message.require("items", Kind::list).items)
    plan.items.push_back(read_item(item, checkpoint));
  return plan;
}

GlobalPlan read_global_plan(std::string_view text, const Limits& limits) {
  const Value message = read_message(text, "global-plan", limits);
  GlobalPlan plan{message.require("id", Kind::string).text,
                  message.require("folder", Kind::string).text,
                  message.require("sync", Kind::boolean).bits != 0,
                  {}};
  for (const Value& rank : message.require("ranks", Kind::list).items) {
    Assignment& assignment = plan.assignments.emplace_back();
    assignment.local_plan_sum = rank.require("local_plan", Kind::string).text;
    for (const Value& write : rank.require("writes", Kind::list).items) {
      assignment.writes.push_back({number_field(write, "item"), write.require("file", Kind::string).text,
                                   number_field(write, "offset"), write.require("dtype", Kind::string).text,
                                   write.require("crc32", Kind::boolean).bits != 0});
    }
  }
  return plan;
}

RankResult read_result(std::string_view text, const Limits& limits) {
  const Value message = read_message(text, "result", limits);
  RankResult result{
      message.require("id", Kind::string).text, std::uint32_t(number_field(message, "rank", UINT32_MAX)), {}};
  for (const Value& sum : message.require("crc32", Kind::list).items)
    result.crc32s.push_back(std::uint32_t(as_number(sum, UINT32_MAX)));
  return result;
}

}  // namespace ferry::core
