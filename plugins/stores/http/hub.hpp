// Repositories on the Hugging Face Hub, or on what HF_ENDPOINT names.
#pragma once

#include "client.hpp"
#include "hub_settings.hpp"

namespace ferry::http {

/// A file or folder in a repository.
struct HubPlace {
  /// hf://[datasets/|spaces/]owner/repo[@revision][/path]
  static HubPlace of_hf_url(std::string_view url);
  /// The address of a page or a download on the Hub or the endpoint, as a browser shows it. Empty for any other.
  static std::optional<HubPlace> of_web_url(const Url& url, const Url& endpoint);

  std::string kind = "models";
  std::string repository;  ///< "owner/repo"
  std::string revision = "main";
  std::string path;  ///< No '/' at either end.
};

/// Whether a revision is a whole commit hash, by SHA-1 or SHA-256, and so can never name other files.
bool is_commit(std::string_view revision);

/// All its files come from one commit.
std::unique_ptr<StoredFolder> open_hub_folder(std::unique_ptr<Client> client, const HubSettings& settings,
                                              const HubPlace& place);

}  // namespace ferry::http
