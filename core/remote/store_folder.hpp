// A folder behind a URL, through a store plugin.
#pragma once

#include "context/session.hpp"
#include "io/folder.hpp"

namespace ferry::core {

struct StoredPlace {
  std::shared_ptr<const Folder> folder;
  std::string file_name;  ///< Of the file in it that the URL names; empty if the URL names the folder.
};

StoredPlace open_url(std::string_view url, const std::shared_ptr<Context>& context, Session& session);

}  // namespace ferry::core
