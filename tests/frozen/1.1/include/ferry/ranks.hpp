// Saving from several ranks in C++. ranks.h gives the steps and the rules.
#pragma once

#include "ferry/load.hpp"
#include "ferry/ranks.h"

namespace ferry {

struct RankWriteOptions {
  /// Gives the data of an item that was added without any, when it is due. It must have the box's size.
  std::function<Memory(std::size_t item)> supply = {};
  Progress on_progress = {};
};

/// What one rank holds.
class Rank {
 public:
  Rank(const Context& context, std::uint32_t number) {
    ferry_rank* made = nullptr;
    check(ferry_rank_create(context.handle(), number, &made));
    owner_.reset(made);
  }

  /// `tensor` describes the whole. `data` is the box, and is not copied; null has it supplied when it is due.
  /// Returns the item's number.
  std::size_t add(const TensorInfo& tensor, const Box& box, const void* data) {
    detail::require_rank(box, tensor);
    const ferry_tensor described = to_c(tensor);
    check(ferry_rank_add(owner_.get(), &described, axes_or_null(box.origin), axes_or_null(box.extent), data));
    return item_count_++;
  }

  void set_tree(const Value& tree) { check(ferry_rank_set_tree(owner_.get(), CValue{tree}.get())); }
  void set_metadata(std::string_view key, const Value& value) {
    check(ferry_rank_set_metadata(owner_.get(), to_c(key), CValue{value}.get()));
  }

  std::string plan() const {
    auto text = sized<ferry_buffer>();
    check(ferry_rank_plan(owner_.get(), &text));
    return std::string{Buffer{text}.text()};
  }

  /// Returns the result for the coordinator.
  std::string write(std::string_view global_plan, RankWriteOptions options = {}) const {
    Writing writing{std::move(options)};
    check(ferry_rank_write(owner_.get(), to_c(global_plan), &writing.described, &writing.result));
    return writing.result_text();
  }

  /// Returns at once. A wait on the task sets `result`, which must live until then.
  Task start_write(std::string_view global_plan, std::string& result, RankWriteOptions options = {}) const {
    const auto writing = std::make_shared<Writing>(std::move(options));
    ferry_task* task = nullptr;
    check(ferry_rank_start_write(owner_.get(), to_c(global_plan), &writing->described, &writing->result, &task));
    return {task, [writing, &result] { result = writing->result_text(); }};
  }

 private:
  struct Writing {
    explicit Writing(RankWriteOptions given) : options(std::move(given)) {
      described.user = &options;
      if (options.supply) described.supply = supply;
      if (options.on_progress) {
        described.on_progress = [](void* user, std::uint64_t done, std::uint64_t total) {
          return detail::call_progress(&detail::as<RankWriteOptions>(user).on_progress, done, total);
        };
      }
    }
    Writing(const Writing&) = delete;
    Writing& operator=(const Writing&) = delete;
    ~Writing() { const Buffer released{result}; }

    static ferry_error* supply(void* user, std::size_t item, ferry_buffer* data) {
      return guard([&] {
        auto* memory = new Memory{detail::as<RankWriteOptions>(user).supply(item)};
        data->data = memory->data;
        data->owner = memory;
        data->release = [](void* owner) { delete static_cast<Memory*>(owner); };
      });
    }

    std::string result_text() const { return {static_cast<const char*>(result.data), result.size}; }

    RankWriteOptions options;
    ferry_rank_write_options described = sized<ferry_rank_write_options>();
    ferry_buffer result = sized<ferry_buffer>();
  };

  std::unique_ptr<ferry_rank, void (*)(ferry_rank*)> owner_{nullptr, ferry_rank_release};
  std::size_t item_count_ = 0;
};

/// Where and how the whole checkpoint is saved too, once the ranks' files are published.
struct Consolidation {
  std::string path;
  SaveOptions options = {};
};

/// The coordinator's side. Dropping it before `finish` removes what the ranks wrote.
class JointSave {
 public:
  JointSave(const Context& context, const std::vector<std::string>& local_plans, const std::string& folder,
            const SaveOptions& options = {}, const std::optional<Consolidation>& consolidation = {})
      : options_(std::make_unique<detail::CSaveOptions>(options)) {
    options_->described.path = folder.c_str();
    if (consolidation) {
      consolidated_ = std::make_unique<detail::CSaveOptions>(consolidation->options);
      consolidated_->described.path = consolidation->path.c_str();
    }
    ferry_joint* made = nullptr;
    check(ferry_joint_begin(context.handle(), texts_to_c(local_plans).data(), local_plans.size(), &options_->described,
                            consolidated_ ? &consolidated_->described : nullptr, &made));
    owner_.reset(made);
  }

  /// The global plan, for every rank.
  std::string_view plan() const { return view(ferry_joint_plan(owner_.get())); }

  ferry_save_result finish(const std::vector<std::string>& results) {
    auto result = sized<ferry_save_result>();
    check(ferry_joint_finish(owner_.get(), texts_to_c(results).data(), results.size(), &result));
    options_->deliver_report();
    if (consolidated_) consolidated_->deliver_report();
    return result;
  }

 private:
  static std::vector<ferry_str> texts_to_c(const std::vector<std::string>& texts) {
    std::vector<ferry_str> described(texts.size());
    std::transform(texts.begin(), texts.end(), described.begin(), [](const std::string& text) { return to_c(text); });
    return described;
  }

  std::unique_ptr<detail::CSaveOptions> options_;
  std::unique_ptr<detail::CSaveOptions> consolidated_;
  std::unique_ptr<ferry_joint, void (*)(ferry_joint*)> owner_{nullptr, ferry_joint_release};
};

}  // namespace ferry
