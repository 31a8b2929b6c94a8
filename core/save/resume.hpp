// The record of how far a save has come, from which a later run continues. docs/internals/records.md gives its format.
#pragma once

#include "save/saving.hpp"

namespace ferry::core {

/// Every large save to disk keeps one, since nobody knows beforehand that a run will be killed.
class ResumeRecord {
 public:
  /// If the save is to resume, fails unless an earlier record fits it. Call it before the save is placed.
  explicit ResumeRecord(Saving& saving);

  /// Once the save is placed: marks the tensors that the earlier run finished as written, unless they show that it
  /// had another source.
  void keep_finished(Workers& workers);
  /// Empty if no record is kept.
  Schedule::OnFinished listener();

  /// Runs the rest of the save. After a failure that a second try would meet again, nothing is kept.
  ferry_save_result guarding(const std::function<ferry_save_result()>& work);

 private:
  void read_earlier();
  bool had_same_source(Workers& workers) const;
  void write(std::size_t finished_segments);

  Saving& saving_;
  Staging* staging_;
  std::string fingerprint_;      // Empty if no record is kept.
  std::string files_;            // The fingerprint's identity of the local input files.
  bool has_same_files_ = false;  // Whether the earlier run recorded that same identity.
  std::string boot_id_;
  std::size_t finished_ = 0;  // Segments, by the earlier run.
  std::size_t synced_ = 0;
  std::vector<std::size_t> milestones_;  // Segment counts that are worth a record, descending.
};

}  // namespace ferry::core
