#include "save/resume.hpp"

#include "common/json_reader.hpp"
#include "common/json_writer.hpp"
#include "os/system.hpp"
#include "publish/staging.hpp"
#include "save/fingerprint.hpp"
#include "save/kept_bytes.hpp"

namespace ferry::core {
namespace {

constexpr std::int64_t record_version = 1;
constexpr std::uint64_t milestone_bytes = 64 << 20;
// It is rewritten in place, so it always has this size, which fits in one disk sector.
constexpr std::uint64_t record_bytes = 256;
constexpr const char* start_over = "leave out --resume to start over";

Value read_record(const os::Path& path) {
  return read_json(os::File{path, os::File::Mode::read}.read_up_to(record_bytes), record_bytes);
}

}  // namespace

ResumeRecord::ResumeRecord(Saving& saving) : saving_(saving), staging_(saving.destination().staging()) {
  const bool resumes = saving.request().resume;
  if (resumes && staging_ == nullptr) throw Error(Errc::invalid_argument, "only a save to a path can be resumed");
  if (staging_ == nullptr || (!resumes && saving.planned_size() < milestone_bytes)) return;
  const Fingerprint fingerprint = fingerprint_of(saving);
  if (!fingerprint.is_complete) {
    if (!resumes) return;
    throw Error(Errc::invalid_argument, "it cannot be resumed: there is no telling whether its source has changed",
                "read the source from a file, or leave out --resume");
  }
  fingerprint_ = fingerprint.text;
  files_ = fingerprint.files;
  boot_id_ = os::boot_id();
  try {
    if (os::name_exists(staging_->record())) read_earlier();
  } catch (const Error& error) {
    if (error.code() != Errc::malformed) throw;
    throw Error(Errc::malformed, "the record of the interrupted run is damaged", start_over);
  }
}

void ResumeRecord::read_earlier() {
  using enum Value::Kind;
  const Value record = read_record(staging_->record());
  if (record.require("version", integer).as_integer() != record_version)
    throw Error(Errc::unsupported, "the interrupted run was of a newer version of TensorFerry", start_over);
  const std::string& earlier = record.require("fingerprint", string).text;
  if (earlier != fingerprint_ && earlier != fingerprint_of(saving_, Versions::former).text)
    throw Error(Errc::invalid_argument, "the source or the options have changed since the interrupted run", start_over);
  if (record.require("synced", boolean).bits == 0 &&
      (boot_id_.empty() || record.require("boot", string).text != boot_id_)) {
    saving_.session().warn(
        "the interrupted run was on another machine or before a restart, and ran without --sync, so its files may be "
        "incomplete and are written again");
    return;
  }
  // Release 1.0 did not record the files.
  const Value* files = record.find("files");
  has_same_files_ = files_ == (files == nullptr ? "" : files->text);
  finished_ = record.require("finished", integer).bits;
  // A file is allocated in full before anything in it counts as finished.
  for (const Output& output : saving_.outputs()) {
    const auto kept = os::status(staging_->files() / output.name());
    if (!kept || (!output.has_encodings() && kept->size < output.planned_size())) finished_ = 0;
  }
}

// The fingerprint cannot tell a file from another of equal size and modification time, and neither can many web
// servers.
bool ResumeRecord::had_same_source(Workers& workers) const {
  std::vector<KeptSegment> kept;
  std::size_t ordinal = 0;
  for (const Target& target : saving_.targets()) {
    for (const Segment& segment : target.segments) {
      if (ordinal++ < finished_ && segment.tensor != nullptr && !segment.is_written)
        kept.push_back({target.sink, &segment});
    }
  }
  return has_same_files_ ? kept_samples_match(kept) : kept_bytes_match(kept, workers);
}

void ResumeRecord::keep_finished(Workers& workers) {
  if (fingerprint_.empty()) return;
  if (finished_ > 0 && !had_same_source(workers)) {
    saving_.session().warn("the source is not the one that the interrupted run read, so everything is written again");
    finished_ = 0;
  }
  std::size_t ordinal = 0;
  std::uint64_t kept_bytes = 0;
  std::uint64_t since_milestone = 0;
  for (Output& output : saving_.outputs()) {
    const std::span<Segment> segments = output.target().segments;
    for (Segment& segment : segments) {
      // Headers are written again, because the writer may have patched them already.
      if (ordinal++ < finished_ && segment.tensor != nullptr && !segment.is_written) {
        output.keep(segment);
        kept_bytes += segment.size;
        workers.advance(segment.size);
      }
      since_milestone += segment.size;
      const bool ends_file = &segment == &segments.back() && saving_.request().resume;
      if (ordinal <= finished_ || (since_milestone < milestone_bytes && !ends_file)) continue;
      milestones_.push_back(ordinal);
      since_milestone = 0;
    }
  }
  std::reverse(milestones_.begin(), milestones_.end());
  if (kept_bytes > 0)
    saving_.session().note(
        concat("resumed: ", kept_bytes, " of ", saving_.planned_size(), " bytes were already written"));
  if (finished_ == 0) os::remove_file(staging_->record());
}

Schedule::OnFinished ResumeRecord::listener() {
  if (fingerprint_.empty()) return {};
  return [this](std::size_t finished_segments) {
    if (milestones_.empty() || finished_segments < milestones_.back()) return;
    while (!milestones_.empty() && milestones_.back() <= finished_segments) milestones_.pop_back();
    write(finished_segments);
  };
}

void ResumeRecord::write(std::size_t finished_segments) {
  const bool syncs = saving_.request().resume && saving_.request().sync;
  std::size_t end = 0;
  for (Output& output : saving_.outputs()) {
    const std::size_t begin = std::exchange(end, end + output.target().segments.size());
    if (syncs && begin < finished_segments && end > synced_)
      staging_->flushing([&] { os::sync(staging_->files() / output.name()); });
  }
  synced_ = finished_segments;
  JsonWriter json;
  json.begin_object().member("version", record_version).member("fingerprint", fingerprint_).member("files", files_);
  json.member("boot", boot_id_).member("synced", syncs).member("finished", finished_segments).end();
  std::string text = json.take() + '\n';
  // Replacing a file by renaming makes ext4 flush it, which would wait for all the data before it.
  const bool exists = os::name_exists(staging_->record());
  const os::File file{staging_->record(), exists ? os::File::Mode::update : os::File::Mode::create};
  text.insert(text.size() - 1, record_bytes - text.size(), ' ');
  file.write_at(0, std::as_bytes(std::span{text}));
  if (syncs) file.sync();
}

ferry_save_result ResumeRecord::guarding(const std::function<ferry_save_result()>& work) {
  try {
    return work();
  } catch (const Error& error) {
    const bool may_pass = error.code() == Errc::cancelled || error.code() == Errc::io ||
                          error.code() == Errc::no_space || error.code() == Errc::no_memory;
    if (staging_ != nullptr && !may_pass) staging_->keep_unpublished(false);
    throw;
  }
}

}  // namespace ferry::core
