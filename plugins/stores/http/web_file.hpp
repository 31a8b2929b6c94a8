// One file on a web server.
#pragma once

#include "client.hpp"
#include "spool.hpp"

namespace ferry::http {

class WebFile final : public StoredFile {
 public:
  /// Null if there is no such file. The client must outlive it.
  static std::unique_ptr<WebFile> open(Client& client, const Url& url);

  WebFile(Client& client, const Url& url, const Response& first, std::string head);

  void read(std::uint64_t offset, std::span<std::byte> buffer) override;

  const Response& first_response() const { return first_; }

 private:
  class Ranges;
  class Download;

  void get(Receiver& receiver);
  void require_unchanged(const Response& response) const;
  [[noreturn]] void changed() const;
  /// Fills the spool up to `end`, or as far as the file goes.
  void download(std::uint64_t end);

  Client& client_;
  const Url url_;
  const Response first_;
  const std::string head_;  // It came with the first response.
  std::atomic<bool> ignores_ranges_;
  std::mutex target_mutex_;
  Url target_;  // Where the redirects led last.
  std::mutex spool_mutex_;
  std::optional<Spool> spool_;
};

}  // namespace ferry::http
