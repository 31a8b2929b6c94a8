#include "model/checkpoint.hpp"

#include "context/context.hpp"
#include "io/plain_sources.hpp"

namespace ferry::core {
namespace {

constexpr std::uint32_t largest_block_bytes = 4096;

Dtype checked_dtype(Arena& arena, const Dtype& given) {
  if (const auto standard = standard_dtype(given.name)) {
    if (given == *standard || (given.block_elements == 0 && given.block_bytes == 0)) return *standard;
  } else if (!given.name.empty() && given.block_elements > 0 && given.block_bytes > 0 &&
             given.block_bytes <= largest_block_bytes) {
    return {arena.intern(given.name), given.block_elements, given.block_bytes};
  }
  throw Error(Errc::invalid_argument, concat("dtype ", quote(given.name), " cannot have blocks of ",
                                             given.block_elements, " elements in ", given.block_bytes, " bytes"));
}

Address first_address(const Tensor& tensor) { return resolve(*tensor.chunks[0].source, tensor.chunks[0].byte_offset); }

/// Equal for two tensors exactly when they read the same bytes in the same way.
std::string identity_of(const Tensor& tensor) {
  std::string identity = concat(tensor.dtype.name, ' ', tensor.stored_dtype.name, shape_text(tensor.shape));
  for (const Chunk& chunk : tensor.chunks) {
    const Address address = resolve(*chunk.source, chunk.byte_offset);
    identity += concat(reinterpret_cast<std::uintptr_t>(address.source), ' ', address.offset, ' ', chunk.flags,
                       shape_text(chunk.box.origin), shape_text(chunk.box.extent), shape_text(chunk.strides));
  }
  return identity;
}

}  // namespace

std::unique_ptr<Checkpoint> Checkpoint::without_tensors(const std::shared_ptr<Arena>& arena) const {
  auto made = std::make_unique<Checkpoint>(arena ? arena : arena_);
  made->format = format;
  made->name = name;
  made->chosen_layout = chosen_layout;
  made->metadata_ = metadata_;
  made->metadata_index_ = metadata_index_;
  made->tree_ = tree_;
  made->edited_companions_ = edited_companions_;
  made->recipe = recipe;
  made->format_of_values = format_of_values;
  made->withheld_values = withheld_values;
  made->follows_links = follows_links;
  made->ledger = ledger;
  return made;
}

std::unique_ptr<Checkpoint> Checkpoint::copy(const std::shared_ptr<Arena>& arena) const {
  auto made = without_tensors(arena);
  for (const Tensor& tensor : tensors_) made->add(tensor);
  return made;
}

const Tensor& Checkpoint::tensor(std::size_t index) const {
  if (index < tensors_.size()) return tensors_[index];
  throw Error(Errc::invalid_argument, concat("there is no tensor ", index, " among ", tensors_.size()));
}

std::size_t Checkpoint::find(std::string_view tensor_name) const { return tensor_index_.find(tensors_, tensor_name); }

Tensor& Checkpoint::add(Tensor tensor) {
  context().limits.check(FERRY_LIMIT_TENSORS, tensors_.size() + 1, "the number of tensors");
  Tensor& added = tensors_.emplace_back(std::move(tensor));
  if (!tensor_index_.add_last(tensors_)) {
    const std::string clash = quote(added.name);
    tensors_.pop_back();
    throw Error(Errc::malformed, "names clash: two tensors are called " + clash,
                "rename one of them where the file is made");
  }
  return added;
}

Tensor Checkpoint::describe(const ferry_tensor& described) const {
  return within_tensor(view(described.name), [&] {
    context().limits.check(FERRY_LIMIT_RANK, described.rank, "its rank");
    if (described.rank > 0) required(described.shape, "its shape");
    const Dtype type = checked_dtype(*arena_, from_c(described.dtype));
    Tensor tensor{std::string{view(described.name)},
                  type,
                  type,
                  {described.shape, described.shape + described.rank},
                  arena_->intern(view(described.location)),
                  (described.flags & FERRY_TENSOR_NO_DATA) == 0};
    const auto too_large = [](std::uint64_t size) { return size > INT64_MAX; };
    if (too_large(tensor.byte_size()) || std::any_of(tensor.shape.begin(), tensor.shape.end(), too_large)) {
      malformed("shape ", shape_text(tensor.shape), " overflows 63 bits");
    }
    return tensor;
  });
}

const Value* Checkpoint::find_metadata(const std::string& key) const {
  const auto found = metadata_index_.find(key);
  return found == metadata_index_.end() ? nullptr : &metadata_.value_at(found->second);
}

void Checkpoint::set_metadata(std::string_view key, Value value) {
  c_metadata_.reset();
  const auto [entry, is_new] = metadata_index_.emplace(key, metadata_.entry_count());
  if (is_new) {
    metadata_.append(key, std::move(value));
  } else {
    metadata_.value_at(entry->second) = std::move(value);
  }
}

void Checkpoint::remove_metadata(std::string_view key) {
  const auto found = metadata_index_.find(std::string{key});
  if (found == metadata_index_.end()) return;
  c_metadata_.reset();
  const std::size_t removed = metadata_index_.extract(found).mapped();
  const auto entry = metadata_.items.begin() + std::ptrdiff_t(2 * removed);
  metadata_.items.erase(entry, entry + 2);
  for (std::size_t later = removed; later < metadata_.entry_count(); ++later)
    metadata_index_[metadata_.key_at(later).text] = later;
}

void Checkpoint::replace_metadata(Value dict) {
  c_metadata_.reset();
  metadata_ = Value::dict();
  metadata_index_.clear();
  for (std::size_t at = 0; at < dict.entry_count(); ++at)
    set_metadata(dict.key_at(at).text, std::move(dict.value_at(at)));
}

void Checkpoint::set_tree(Value tree) {
  c_tree_.reset();
  tree_ = std::move(tree);
}

void Checkpoint::set_given_tree(Value tree) {
  set_tree(std::move(tree));
  format_of_values.clear();
  withheld_values.clear();
}

const ferry_value* Checkpoint::cached(std::unique_ptr<CValue>& cache, const Value& value) const {
  const std::lock_guard lock{cache_mutex_};
  if (!cache) cache = std::make_unique<CValue>(value);
  return cache->get();
}

const Source* Checkpoint::companion(std::string_view file_name) const {
  if (const auto edited = edited_companions_.find(file_name); edited != edited_companions_.end()) return edited->second;
  if (!arena_->model_folder || !stays_inside(file_name)) return nullptr;
  arena_->model_folder->require_no_stray_link(file_name);
  return arena_->model_folder->open(*arena_, file_name);
}

const Source* Checkpoint::companion_for_plugin(std::string_view file_name) const {
  const Source* file = companion(file_name);
  const std::lock_guard lock{cache_mutex_};
  if (file != nullptr) given_companions_.emplace(file_name, file);
  return file;
}

std::map<std::string, const Source*> Checkpoint::companions_given_to_plugins() const {
  const std::lock_guard lock{cache_mutex_};
  return given_companions_;
}

std::vector<std::string> Checkpoint::companions() const {
  constexpr unsigned deepest_subfolder = 16;
  std::vector<std::string> names;
  if (arena_->model_folder) names = arena_->model_folder->files(deepest_subfolder);
  std::erase_if(names, [this](const std::string& file_name) { return edited_companions_.contains(file_name); });
  for (const auto& [file_name, source] : edited_companions_) {
    if (source != nullptr) names.push_back(file_name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

void Checkpoint::set_companion(std::string_view file_name, std::optional<std::string_view> content) {
  if (!stays_inside(file_name))
    throw Error(Errc::invalid_argument, concat("the companion ", quote(file_name), " lies outside the folder"));
  // Taking back a file that only an edit made must not hide that of a folder which is named later.
  if (!content && edited_companions_.erase(std::string{file_name}) > 0 && companion(file_name) == nullptr) return;
  edited_companions_[std::string{file_name}] = content ? &arena_->make<TextSource>(*arena_, *content) : nullptr;
}

void Checkpoint::blank() {
  for (Tensor& tensor : tensors_) {
    tensor.blank(*arena_);
    if (tensor.tied_to != FERRY_NO_TENSOR) tensor.chunks = tensors_[tensor.tied_to].chunks;
  }
}

void Checkpoint::find_ties() {
  // Sorting by first address finds the few candidates; only those are compared in full.
  std::vector<std::tuple<std::uintptr_t, std::uint64_t, std::size_t>> starts;
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    tensors_[index].tied_to = FERRY_NO_TENSOR;
    if (tensors_[index].chunks.empty()) continue;
    const Address start = first_address(tensors_[index]);
    starts.emplace_back(reinterpret_cast<std::uintptr_t>(start.source), start.offset, index);
  }
  if (!std::is_sorted(starts.begin(), starts.end())) std::sort(starts.begin(), starts.end());
  const auto same_start = [&starts](std::size_t one, std::size_t other) {
    return other < starts.size() && std::get<0>(starts[one]) == std::get<0>(starts[other]) &&
           std::get<1>(starts[one]) == std::get<1>(starts[other]);
  };
  std::unordered_map<std::string, std::size_t> first_with;
  for (std::size_t at = 0; at < starts.size(); ++at) {
    if (!same_start(at, at + 1) && !same_start(at, at - 1)) continue;
    const std::size_t index = std::get<2>(starts[at]);
    const auto [first, is_new] = first_with.emplace(identity_of(tensors_[index]), index);
    if (!is_new) tensors_[index].tied_to = first->second;
  }
}

}  // namespace ferry::core
