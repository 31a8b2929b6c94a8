// The folder beside a destination in which its output is made.
#pragma once

#include <functional>

#include "ferry/process.hpp"
#include "publish/publish.hpp"

namespace ferry::core {

/// Holds a locked, hidden folder, which a later run finds again if this one is killed. Dropping it removes
/// whatever was not published. Only its owner can enter the folder until `admit_readers`.
class Staging {
 public:
  /// The output goes into `folder`. `file_name` is empty if the folder itself is the destination. If it `resumes`,
  /// files that an interrupted run left with a record stay.
  Staging(const os::Path& folder, const std::string& file_name, bool resumes = false);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  /// Where the files are made.
  os::Path files() const { return passage_.files(); }

  /// The path of a file to be made, whose subfolders then exist.
  os::Path make_room_for(const std::string& name) const;
  /// Once the files have their permissions: lets in those who can enter the destination, and no others.
  void admit_readers(const std::vector<std::string>& names) const;
  /// Where a run records how far it has come.
  os::Path record() const { return passage_.home / "resume"; }
  /// Whether the files stay, with their record, if it is dropped before it has published.
  void keep_unpublished(bool keeps) { keeps_unpublished_ = keeps; }

  /// Runs what closes or syncs its files. A lost write is reported only once, so after that they cannot be resumed.
  void flushing(const std::function<void()>& work) const;
  /// Moves `names` into the folder, in that order. With `sync`, the files are on disk already.
  void publish(const std::vector<std::string>& names, const ConfirmReplaced& confirm, bool sync);

 private:
  void make_parents(const os::Path& folder);
  void lock_home();
  void finish_earlier_move() const;
  bool can_resume() const;
  void start_afresh() const;
  void clean_up() noexcept;

  HomeProcess process_;  // A forked child leaves the folder to its parent.
  Passage passage_;
  bool keeps_unpublished_;
  std::vector<os::Path> made_parents_;
  std::optional<os::File> lock_;
};

}  // namespace ferry::core
