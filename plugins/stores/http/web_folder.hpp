// A folder on a web server, listed through the page that the server makes for it.
#pragma once

#include "client.hpp"

namespace ferry::http {

/// A URL that ends in '/', or is redirected to the same with '/', names a folder.
std::unique_ptr<StoredFolder> open_web_folder(std::unique_ptr<Client> client, const Url& url);

}  // namespace ferry::http
