// The files of one commit of a repository.
#include <set>

#include "ferry/json.hpp"
#include "hub.hpp"
#include "web_file.hpp"

namespace ferry::http {
namespace {

constexpr std::uint64_t most_json_values = 5'000'000;

bool is_commit(std::string_view revision) {
  return revision.size() == 40 && revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

class HubFolder final : public StoredFolder {
 public:
  HubFolder(std::unique_ptr<Client> client, Url endpoint, HubPlace place)
      : client_(std::move(client)), endpoint_(std::move(endpoint)), place_(std::move(place)) {
    look_up_revision();
    const std::string& path = place_.path;
    if (path.empty() || holds_folder(path + '/')) {
      prefix_ = path.empty() ? "" : path + '/';
    } else {
      prefix_ = path.substr(0, path.rfind('/') + 1);
      file_name = path.substr(prefix_.size());
    }
    const std::string whole_path = concat(place_.repository, '/', prefix_);
    name = split(whole_path, '/').back();
  }

  std::unique_ptr<StoredFile> open(std::string_view path) override {
    const std::string whole_path = concat(prefix_, path);
    if (files_ && !files_->contains(whole_path)) return nullptr;
    auto file = WebFile::open(
        *client_, url_of(concat(place_.kind == "models" ? "" : place_.kind + '/', escaped_path(place_.repository),
                                "/resolve/", escaped(place_.revision), '/', escaped_path(whole_path))));
    if (file) pin(file->first_response().header("x-repo-commit"));
    return file;
  }

  std::vector<std::string> list(std::uint32_t /*depth*/) override {
    if (!files_) {
      throw Error(Errc::unsupported, concat("the server does not list the files of ", quote(place_.repository)),
                  "name the checkpoint's file or index");
    }
    std::vector<std::string> names;
    for (auto file = files_->lower_bound(prefix_); file != files_->end() && file->starts_with(prefix_); ++file)
      names.push_back(file->substr(prefix_.size()));
    return names;
  }

 private:
  Url url_of(const std::string& escaped_name) const {
    Url url = endpoint_;
    url.path += '/' + escaped_name;
    return url;
  }

  void pin(const std::string& commit) {
    if (!is_commit(place_.revision) && is_commit(commit)) place_.revision = commit;
  }

  bool holds_folder(const std::string& prefix) const {
    if (!files_) return false;
    const auto first = files_->lower_bound(prefix);
    return first != files_->end() && first->starts_with(prefix);
  }

  void look_up_revision() {
    const Url url = url_of(
        concat("api/", place_.kind, '/', escaped_path(place_.repository), "/revision/", escaped(place_.revision)));
    std::string text;
    const Response response = client_->get(url, text);
    // A mirror may serve files and no API. The first file then tells the commit.
    if (!response.is_success() && !place_.path.empty() && response.header("x-error-code").empty()) return;
    if (!response.is_success()) client_->refuse(url, response);
    const Value answer =
        within([&] { return "in the answer from " + url.shown(); }, [&] { return parse_json(text, most_json_values); });
    if (const Value* commit = answer.find("sha")) pin(commit->text);
    const Value* siblings = answer.find("siblings");
    if (siblings == nullptr) return;
    files_.emplace();
    for (const Value& sibling : siblings->items) {
      if (const Value* path = sibling.find("rfilename")) files_->insert(path->text);
    }
  }

  std::unique_ptr<Client> client_;
  Url endpoint_;
  HubPlace place_;
  std::string prefix_;                          // Empty, or ends in '/'.
  std::optional<std::set<std::string>> files_;  // Of the whole repository.
};

}  // namespace

std::unique_ptr<StoredFolder> open_hub_folder(std::unique_ptr<Client> client, const Url& endpoint,
                                              const HubPlace& place) {
  return std::make_unique<HubFolder>(std::move(client), endpoint, place);
}

}  // namespace ferry::http
