// Writing into files that another process has staged, and will publish.
#pragma once

#include "publish/destination.hpp"

namespace ferry::core {

class SharedFiles final : public Destination {
 public:
  Sink& create(const std::string& name) override;
  /// Where they are. Each is opened when it is first written to.
  void attach(os::Path folder) { folder_ = std::move(folder); }
  /// Closes them, which is what makes the bytes visible to other machines, after syncing them if asked.
  void hand_over(bool sync);
  void publish(std::uint64_t size) override;

 private:
  os::Path folder_;
  FilePool pool_;
  std::mutex mutex_;
  std::deque<FileSink> sinks_;
  std::map<std::string, const FilePool::Member*> opened_;
};

}  // namespace ferry::core
