// One file on a web server.
#pragma once

#include "client.hpp"
#include "spool.hpp"

namespace ferry::http {

/// What is known of an address before it is asked.
struct AddressTraits {
  Ranging ranging = Ranging::always;
  bool is_immutable = false;  ///< Whether it can only ever give the same bytes.
};

/// All that is read of it is of one version. Each response must carry the validator (ETag or Last-Modified) of the
/// first. If there is none, the file is downloaded from its start, and each download must repeat the earlier ones.
class WebFile final : public StoredFile {
 public:
  /// Null if there is no such file. The client must outlive it.
  static std::unique_ptr<WebFile> open(Client& client, const Url& url, const AddressTraits& traits = {});

  WebFile(Client& client, const Url& url, const AddressTraits& traits, const Response& first, std::string head);

  void read(std::uint64_t offset, std::span<std::byte> buffer) override;

  const Response& first_response() const { return first_; }

 private:
  class Ranges;
  class Download;
  /// Where the redirects led last.
  struct Target {
    explicit Target(Url first) : url(std::move(first)) {}

    std::mutex mutex;
    Url url;
  };

  void get(Receiver& receiver);
  void require_unchanged(const Response& response) const;
  [[noreturn]] void changed() const;
  /// Fills the spool up to `end`, or as far as the file goes.
  void download(std::uint64_t end);

  Client& client_;
  const Url url_;
  const Ranging ranging_;
  const Response first_;
  const std::string head_;  // It came with the first response.
  std::atomic<bool> is_spooled_ = false;
  PerProcess<Target> target_;
  PerProcess<std::mutex> spool_mutex_;
  Spool spool_;
};

}  // namespace ferry::http
