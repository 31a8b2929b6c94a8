#include "api/requests.hpp"

#include "ferry/process.hpp"
#include "read/locations.hpp"

namespace ferry::core {
namespace {

void require_one_place(const char* path, const void* memory, const void* stream) {
  if (int(path != nullptr) + int(memory != nullptr) + int(stream != nullptr) != 1) {
    throw Error(Errc::invalid_argument, "exactly one of path, memory and stream must be set");
  }
  if (path != nullptr && *path == '\0') throw Error(Errc::invalid_argument, "the path is empty");
}

Origin origin_of(const ferry_input_stream& stream) {
  const std::shared_ptr<void> user = owning(stream.user, stream.release);
  if (stream.read_at != nullptr) {
    const auto read_at = [user, read = stream.read_at, mutex = std::make_shared<PerProcess<std::mutex>>()](
                             std::uint64_t offset, Bytes buffer) {
      const std::lock_guard lock{mutex->get()};
      check(read(user.get(), offset, buffer.data(), buffer.size()));
    };
    return {.read_at = read_at, .size = stream.size};
  }
  return {.read = [user, read = &required(stream.read, "the stream's read")](Bytes buffer) {
    std::size_t count = 0;
    check(read(user.get(), buffer.data(), buffer.size(), &count));
    return count;
  }};
}

}  // namespace

Settings settings_of(const ferry_setting* settings, std::size_t count) {
  Settings named;
  for (const ferry_setting& setting : items_of(settings, count, "settings")) {
    named[std::string{required_text(setting.name, "a setting's name")}] =
        required_text(setting.value, "a setting's value");
  }
  return named;
}

OpenRequest request_of(const ferry_open_options* options) {
  const ferry_open_options given = read_sized(options, "options");
  Origin origin =
      given.stream != nullptr ? origin_of(read_sized(given.stream, "stream")) : Origin{std::string{view(given.path)}};
  require_one_place(given.path, given.memory, given.stream);
  if (given.memory != nullptr)
    origin.memory = ConstBytes{static_cast<const std::byte*>(given.memory), given.memory_size};
  return {std::move(origin),
          std::string{view(given.format)},
          std::string{view(given.root)},
          given.no_verify == 0,
          settings_of(given.settings, given.setting_count),
          std::string{view(given.companions)}};
}

SaveRequest request_of(const ferry_save_options* options) {
  const ferry_save_options given = read_sized(options, "options");
  require_one_place(given.path, given.memory, given.stream);
  SaveRequest request{.path = std::string{view(given.path)},
                      .format = std::string{view(given.format)},
                      .dtype = std::string{view(given.dtype)},
                      .max_shard_bytes = given.max_shard_bytes,
                      .force = given.force != 0,
                      .sync = given.sync != 0,
                      .settings = settings_of(given.settings, given.setting_count),
                      .on_progress = report_to(given.on_progress, given.user),
                      .dry_run = given.dry_run != 0,
                      .resume = given.resume != 0,
                      .executor = std::string{view(given.executor)}};
  if (given.stream != nullptr) {
    const ferry_output_stream stream = read_sized(given.stream, "stream");
    request.write = [user = stream.user, write = &required(stream.write, "the stream's write")](ConstBytes bytes) {
      check(write(user, bytes.data(), bytes.size()));
    };
  }
  if (given.memory != nullptr) {
    shared_size(given.memory, sizeof(ferry_buffer), "memory");
    request.receive = [buffer = given.memory](std::vector<std::byte> bytes) {
      const auto kept = std::make_shared<std::vector<std::byte>>(std::move(bytes));
      write_sized(buffer, make_buffer(kept->data(), kept->size(), kept), "memory");
    };
  }
  if (given.report != nullptr) {
    shared_size(given.report, sizeof(ferry_buffer), "report");
    request.on_report = [buffer = given.report](std::string json) {
      write_sized(buffer, make_buffer(std::move(json)), "report");
    };
  }
  return request;
}

Workers::Report report_to(int (*on_progress)(void*, std::uint64_t, std::uint64_t), void* user) {
  if (on_progress == nullptr) return {};
  return [on_progress, user](std::uint64_t done, std::uint64_t total) { return on_progress(user, done, total) == 0; };
}

}  // namespace ferry::core
