// A save whose tensors come one at a time. ferry/writer.h has the rules.
#pragma once

#include <shared_mutex>

#include "ferry/process.hpp"
#include "publish/staging.hpp"
#include "save/saving.hpp"
#include "writer/early_shards.hpp"

struct ferry_writer {
  ferry::HomeProcess home;
};

namespace ferry::core {

/// The formats lay out a checkpoint whose sources have no bytes yet, so none of them knows that it is being streamed.
class Writer : public ferry_writer {
 public:
  Writer(std::shared_ptr<Context> context, SaveRequest request);

  void inherit(const Checkpoint& source);
  void set_metadata(std::string_view key, Value value);
  void set_tree(Value tree);
  void declare(const ferry_tensor& described);
  void append(const ferry_tensor& described, const void* data, std::uint64_t size);
  void tie(std::string_view name, std::string_view existing);
  void fill(std::string_view name, Box box, const void* data, std::uint64_t size);
  ferry_save_result finish();

 private:
  enum class Phase { describing, filling, finishing, failed };

  template <class Work>
  decltype(auto) naming_destination(const Work& work) const;
  template <class Work>
  void describing(const Work& work);
  template <class Work>
  decltype(auto) or_fail(const Work& work);
  void require_open() const;
  void require_new(std::string_view name) const;
  std::size_t index_of(std::string_view name) const;

  Slot& add(Tensor tensor);
  void spool(Slot& slot);
  void read(const Slot& slot, std::uint64_t offset, Bytes buffer);
  void make_full_shards();
  void lay_out(Workers& workers);
  void open_files();
  void settle();
  void place_directly(Workers& workers);
  void write(const Slot& slot, const Box& box, const FunctionSource::Read& values);
  void empty_spool(Workers& workers);

  SaveRequest request_;
  const std::shared_ptr<Context> context_;
  const std::string action_;
  std::unique_ptr<Checkpoint> checkpoint_;
  std::shared_ptr<Staging> staging_;  // Null unless the output goes to disk.
  std::optional<Saving> saving_;
  bool is_placed_ = false;  // The outputs without encodings are.
  std::atomic<Phase> phase_ = Phase::describing;
  bool is_sharding_ = false;  // No append is running, so what was appended can be read.
  std::atomic<bool> was_read_early_ = false;
  Spool spool_;
  Slots slots_;
  EarlyShards early_shards_{slots_};
  std::vector<Slot*> slot_of_tensor_;
  std::shared_mutex running_;  // Shared by calls that write data, which `finish` waits for.
  std::mutex mutex_;           // For all else. Taken second.
};

}  // namespace ferry::core
