#include "ferry/plugin.hpp"

#include "ferry/url.hpp"
#include "hub.hpp"
#include "web_folder.hpp"

namespace ferry::http {
namespace {

std::unique_ptr<StoredFolder> open_folder(std::string_view url, const Session& session, const StoreCaller& caller) {
  const std::optional<Url> address = scheme_of(url) == "hf" ? std::nullopt : std::optional{Url{std::string{url}}};
  const std::optional<HubPlace> place =
      address ? HubPlace::of_web_url(*address, hub_endpoint()) : HubPlace::of_hf_url(url);
  // It gets no credentials, so that another server cannot borrow the token by redirecting to the Hub.
  if (!place) return open_web_folder(std::make_unique<Client>(session, caller, Credentials{}), *address);
  const HubSettings settings = HubSettings::from_environment();
  const Credentials credentials{settings.endpoint.origin, settings.token, settings.withholds_token};
  return open_hub_folder(std::make_unique<Client>(session, caller, credentials), settings, *place);
}

class WebStore final : public Store {
 public:
  WebStore() {
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) throw Error(Errc::plugin, "libcurl cannot start");
  }
  WebStore(const WebStore&) = delete;
  WebStore& operator=(const WebStore&) = delete;
  ~WebStore() override { curl_global_cleanup(); }

  std::unique_ptr<StoredFolder> open(std::string_view url, const Session& session,
                                     const StoreCaller& caller) const override {
    const auto most_reads = std::uint32_t(session.number_option("connections", 8, 1, 256));
    auto folder = open_folder(url, session, caller);
    folder->most_reads = most_reads;
    return folder;
  }
};

}  // namespace
}  // namespace ferry::http

FERRY_PLUGIN(plugin) {
  const std::vector<ferry_option> options{
      {"connections", "N", "Requests in flight at once (default 8)", FERRY_OPTION_READ},
      {"retries", "N", "Of a request that fails in passing (default 5)", FERRY_OPTION_READ},
      {"timeout", "SECONDS", "How long a server may be silent (default 30)", FERRY_OPTION_READ},
      {"assume-unchanged", "true|false",
       "Read in parts even if the server cannot show that a file stays the same (default false)", FERRY_OPTION_READ},
  };
  const auto store = std::make_shared<ferry::http::WebStore>();
  plugin.add_store(
      {.name = "https", .summary = "Files on a web server, by range requests", .priority = 100, .options = options},
      store);
  plugin.add_store({.name = "http", .summary = "The same without TLS", .priority = 100, .options = options}, store);
  plugin.add_store({.name = "hf",
                    .summary = "Hugging Face repositories: hf://owner/repo[@revision][/path]",
                    .priority = 100,
                    .options = options},
                   store);
}
