// Repositories on the Hugging Face Hub, or on what HF_ENDPOINT names.
#pragma once

#include "client.hpp"

namespace ferry::http {

/// A file or folder in a repository.
struct HubPlace {
  /// hf://[datasets/|spaces/]owner/repo[@revision][/path]
  static HubPlace of_hf_url(std::string_view url);
  /// The address of a page or a download on the Hub, as a browser shows it. Empty for any other.
  static std::optional<HubPlace> of_web_url(const Url& url, const Url& endpoint);

  std::string kind = "models";
  std::string repository;  ///< "owner/repo"
  std::string revision = "main";
  std::string path;  ///< No '/' at either end.
};

/// Its path does not end in '/'.
Url hub_endpoint();
/// From HF_TOKEN, or else where "hf auth login" leaves it. Empty if there is none.
std::string hub_token();

/// All its files come from one commit.
std::unique_ptr<StoredFolder> open_hub_folder(std::unique_ptr<Client> client, const Url& endpoint,
                                              const HubPlace& place);

}  // namespace ferry::http
