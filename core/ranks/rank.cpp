#include "ranks/rank.hpp"

#include "fill/executor.hpp"
#include "kernels/cast.hpp"
#include "os/system.hpp"
#include "publish/shared_files.hpp"
#include "read/locations.hpp"

namespace ferry::core {
namespace {

/// The writes of one rank, each as a target of its own.
class Writes {
 public:
  Writes(const std::shared_ptr<Context>& context, const GlobalPlan& plan, std::size_t count)
      : arena_(context), sums_(count) {
    files_.attach(plan.folder);
  }

  void add(std::size_t index, const Write& write, const Item& item, const void* data) {
    Tensor& tensor =
        tensors_.emplace_back(Tensor{item.whole.name, item.whole.dtype, item.whole.dtype, item.box.extent});
    tensor.add_chunk({&arena_.make_input<FunctionSource>(tensor.byte_size(), locate(arena_.context(), data).read)});
    if (write.dtype != tensor.dtype.name) {
      if (!is_castable(tensor.dtype))
        malformed("the global plan casts tensor ", quote(tensor.name), ", which is ", tensor.dtype.name);
      tensor.dtype = castable_dtype_named(write.dtype);
    }
    Sink*& sink = sink_of_[write.file];
    if (sink == nullptr) sink = &files_.create(write.file);
    Segment& segment = segments_.emplace_back(
        Segment{write.offset, tensor.byte_size(), &tensor, {}, write.needs_crc32 ? &sums_[index] : nullptr});
    targets_.push_back({sink, {&segment, 1}});
  }

  /// Those added since the last time.
  void carry_out(Workers& workers) { execute(std::exchange(targets_, {}), workers); }

  std::vector<std::uint32_t> conclude(bool sync) {
    files_.hand_over(sync);
    std::vector<std::uint32_t> values(sums_.size());
    std::transform(sums_.begin(), sums_.end(), values.begin(), [](const Crc32Sum& sum) { return sum.value(); });
    return values;
  }

 private:
  Arena arena_;
  SharedFiles files_;
  std::map<std::string, Sink*> sink_of_;
  std::vector<Crc32Sum> sums_;
  std::deque<Tensor> tensors_;
  std::deque<Segment> segments_;
  std::vector<Target> targets_;
};

}  // namespace

Rank::Rank(const std::shared_ptr<Context>& context, std::uint32_t number)
    : describer_(std::make_shared<Checkpoint>(std::make_shared<Arena>(context))),
      plan_{number, {}, {}, Value::dict()} {}

void Rank::add(const ferry_tensor& described, const std::uint64_t* origin, const std::uint64_t* extent,
               const void* data) {
  Item item{describer_->describe(described), {}};
  item.box = box_of(item.whole, origin, extent);
  if (item.box.extent.empty()) item.box = Box::all_of(item.whole.shape);
  within_tensor(item.whole.name, [&] { item.whole.require_inside(item.box); });
  plan_.items.push_back(std::move(item));
  data_.push_back(data);
}

void Rank::set_metadata(std::string_view key, Value value) {
  for (std::size_t entry = 0; entry < plan_.metadata.entry_count(); ++entry) {
    if (plan_.metadata.key_at(entry).text != key) continue;
    plan_.metadata.value_at(entry) = std::move(value);
    return;
  }
  plan_.metadata.append(key, std::move(value));
}

std::string Rank::write(std::string_view global_plan, const Supply& supply, const Workers::Report& report) const {
  const Context& context = describer_->context();
  const GlobalPlan global =
      within([] { return "the global plan"; }, [&] { return read_global_plan(global_plan, context.limits); });
  if (plan_.rank >= global.assignments.size() || global.assignments[plan_.rank].local_plan_sum != sum_of(plan()))
    throw Error(Errc::invalid_argument,
                concat("the global plan was not made from what rank ", plan_.rank, " holds now"),
                "plan again after any change");
  if (!os::name_exists(global.marker())) {
    throw Error(Errc::not_found, "the save that the global plan belongs to is not under way in " + quote(global.folder),
                "every rank must see the destination at the same path, and the coordinator must keep its handle until "
                "the finish");
  }
  const std::vector<Write>& mine = global.assignments[plan_.rank].writes;
  Workers workers{context.budget, report};
  Writes writes{describer_->arena().shared_context(), global, mine.size()};
  for (std::size_t index = 0; index < mine.size(); ++index) {
    if (mine[index].item >= data_.size())
      malformed("the global plan names item ", mine[index].item, " of ", data_.size());
    const Item& item = plan_.items[mine[index].item];
    workers.expect(byte_size(standard_dtype(mine[index].dtype).value_or(item.whole.dtype), item.box.extent));
    if (data_[mine[index].item] != nullptr) writes.add(index, mine[index], item, data_[mine[index].item]);
  }
  writes.carry_out(workers);
  for (std::size_t index = 0; index < mine.size(); ++index) {
    if (data_[mine[index].item] != nullptr) continue;
    const Item& item = plan_.items[mine[index].item];
    const auto data = within_tensor(
        item.whole.name, [&] { return supply(mine[index].item, byte_size(item.whole.dtype, item.box.extent)); });
    writes.add(index, mine[index], item, data.get());
    writes.carry_out(workers);
  }
  workers.report_now();
  return to_text(RankResult{global.id, plan_.rank, writes.conclude(global.syncs)});
}

}  // namespace ferry::core
