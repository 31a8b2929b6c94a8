#include "from_folder.hpp"

#include <unordered_map>

#include "ggml/packed_list.hpp"
#include "models/config.hpp"
#include "schemes.hpp"
#include "sentencepiece.hpp"

namespace ferry::vocab {
namespace {

// The scores that llama.cpp's converter gives to tokens that no merge should make.
constexpr float added_score = -1000;
constexpr float padding_score = -10000;
/// Below the score of any merge.
constexpr float unmerged_score = -1e9F;

struct AddedToken {
  std::string text;
  bool is_special = false;
  bool strips_right = false;
};

/// Many tokenizers leave the flag off tokens that are never meant to be shown.
bool looks_special(std::string_view text) {
  const auto is_between = [text](std::string_view start, std::string_view end) {
    return text.starts_with(start) && text.ends_with(end);
  };
  return text == "<pad>" || text == "<mask>" || text == "<2mass>" || text == "[@BOS@]" || is_between("<|", "|>") ||
         is_between("<｜", "｜>") || is_between("<unused", ">");
}

bool is_byte_token(std::string_view text) {
  return text.size() == 6 && text.starts_with("<0x") && text.ends_with('>') && parse_hex(text.substr(3, 2));
}

using IdsByText = std::unordered_map<std::string_view, std::size_t>;

/// llama.cpp aborts on a token that is there twice.
IdsByText ids_by_text(const std::vector<Token>& tokens) {
  IdsByText ids{tokens.size()};
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    if (const auto [earlier, is_new] = ids.emplace(tokens[id].text, id); !is_new) {
      throw Error(Errc::malformed,
                  concat("the token ", quote(tokens[id].text), " has the ids ", earlier->second, " and ", id),
                  "the tokenizer's files may be of different models; save it again with transformers");
    }
  }
  return ids;
}

class FolderReader {
 public:
  FolderReader(const CheckpointView& model, std::uint64_t rows, const Session& session)
      : model_(model), rows_(rows), session_(session), settings_(json(settings_file)) {}

  Vocabulary read(const Value& config, std::string_view chosen_splitter) && {
    if (const auto file = model_.companion(tokenizer_file)) {
      in_file(tokenizer_file, [&] {
        tokenizer_ = read_tokenizer_json(*file, session_);
        made_ = scheme_of(*tokenizer_, chosen_splitter);
      });
    }
    gather_added_tokens();
    take_tokens();
    take_special_ids(config);
    take_added_ends();
    take_chat_templates();
    made_.cleans_spaces = flag_of(member(settings_, "clean_up_tokenization_spaces"));
    if (made_.scheme == Scheme::wordpiece) respell_word_pieces();
    return std::move(made_);
  }

 private:
  template <class Work>
  static std::invoke_result_t<Work> in_file(std::string_view name, const Work& work) {
    return within([name] { return "in " + quote(name); }, work);
  }

  Value json(std::string_view name) const {
    const auto file = model_.companion(name);
    return file ? in_file(name, [&] { return config::read_json(*file, session_); }) : Value{};
  }

  [[noreturn]] void beyond_embedding(std::string_view text, std::uint64_t id) const {
    throw Error(Errc::malformed,
                concat("the vocabulary is larger than the embedding: the token ", quote(text), " has the id ", id,
                       ", and there are ", count_of(rows_, "row")),
                "name the folder of this model's own tokenizer with --companions, or resize the embedding");
  }

  /// Three files may list them, and the newest kind has the last word.
  void gather_added_tokens() {
    const auto add = [this](std::optional<std::uint64_t> id, const std::string& text, const Value& entry) {
      if (!id || text.empty()) malformed("the added token ", quote(text), " has no id, or no text");
      added_[*id] = {text, flag_of(member(entry, "special")) == true, flag_of(member(entry, "rstrip")) == true};
    };
    if (const Value oldest = json("added_tokens.json"); oldest.is(Value::Kind::dict)) {
      for (std::size_t at = 0; at < oldest.entry_count(); ++at)
        add(id_of(oldest.value_at(at)), oldest.key_at(at).text, {});
    }
    if (const Value& by_id = member(settings_, "added_tokens_decoder"); by_id.is(Value::Kind::dict)) {
      for (std::size_t at = 0; at < by_id.entry_count(); ++at) {
        const Value& entry = by_id.value_at(at);
        add(parse_number<std::uint64_t>(by_id.key_at(at).text), member(entry, "content").text, entry);
      }
    }
    if (!tokenizer_) return;
    for (const Value& entry : member(tokenizer_->root, "added_tokens").items)
      add(id_of(member(entry, "id")), member(entry, "content").text, entry);
  }

  void take_tokens() {
    const bool has_scores = (!tokenizer_ || made_.scheme == Scheme::sentencepiece) && take_sentencepiece_model();
    if (!has_scores) take_tokens_of_json();
    if (made_.tokens.size() > rows_) beyond_embedding(made_.tokens.back().text, made_.tokens.size() - 1);
    made_.tokens.resize(rows_);
    place_added_tokens();
    for (std::size_t id = 0; id < rows_; ++id) {
      if (made_.tokens[id].text.empty()) made_.tokens[id] = {concat("[PAD", id, ']'), TokenType::unused, padding_score};
    }
    ids_ = ids_by_text(made_.tokens);
    if (made_.scheme == Scheme::bpe) made_.merges = std::move(tokenizer_->merges);
    if (made_.scheme != Scheme::sentencepiece) return;
    made_.splitter = "default";
    if (!has_scores) score_by_merges();
  }

  /// Returns false if there is none, or if tokenizer.json has other tokens, as after a vocabulary was extended.
  bool take_sentencepiece_model() {
    const auto file = model_.companion(sentencepiece_file);
    if (!file) return false;
    Vocabulary pieces = in_file(sentencepiece_file, [&] { return read_sentencepiece(*file, session_); });
    if (!tokenizer_) {
      made_ = std::move(pieces);
      made_.adds_space_prefix = flag_of(member(settings_, "add_prefix_space")).value_or(made_.adds_space_prefix);
      return true;
    }
    const auto agrees = [&](const auto& entry) {
      const auto& [text, id] = entry;
      return added_.contains(id) || (id < pieces.tokens.size() && pieces.tokens[id].text == text);
    };
    if (tokenizer_->ids.size() < pieces.tokens.size() ||
        !std::all_of(tokenizer_->ids.begin(), tokenizer_->ids.end(), agrees))
      return false;
    made_.tokens = std::move(pieces.tokens);
    return true;
  }

  void take_tokens_of_json() {
    if (tokenizer_->ids.empty()) malformed(quote(tokenizer_file), " has no tokens");
    const std::string& unknown = member(member(tokenizer_->root, "model"), "unk_token").text;
    const bool is_sentencepiece = made_.scheme == Scheme::sentencepiece;
    made_.tokens.resize(rows_);
    for (auto& [text, id] : std::exchange(tokenizer_->ids, {})) {
      if (id >= rows_) beyond_embedding(text, id);
      Token& token = made_.tokens[id];
      if (!token.text.empty()) malformed("the tokens ", quote(token.text), " and ", quote(text), " have one id");
      if (is_sentencepiece && is_byte_token(text)) token.type = TokenType::byte;
      if (is_sentencepiece && text == unknown) token.type = TokenType::unknown;
      token.text = std::move(text);
      token.score = unmerged_score;
    }
  }

  void place_added_tokens() {
    const bool is_sentencepiece = made_.scheme == Scheme::sentencepiece;
    for (const auto& [id, added] : added_) {
      if (id >= rows_) {
        // Gemma 3's text models keep the token for an image, which only their larger siblings have a row for.
        if (!is_sentencepiece || id != rows_ || id != added_.rbegin()->first) beyond_embedding(added.text, id);
        session_.warn(concat("left out the added token ", quote(added.text), ", which the embedding has no row for"));
        continue;
      }
      // llama.cpp looks for added tokens in the text as it is, before spaces are marked.
      const bool is_control = added.is_special || looks_special(added.text);
      made_.tokens[id] = {is_sentencepiece && !is_control ? with_replaced(added.text, space_mark, " ") : added.text,
                          is_control ? TokenType::control : TokenType::user_defined, added_score};
      made_.strips_after_special_tokens |= added.strips_right && is_control;
    }
  }

  /// An earlier merge gives its token a higher score.
  void score_by_merges() {
    float score = 0;
    ggml::PackedList::for_each(tokenizer_->merges, [&](const Value& merge) {
      const auto found = ids_.find(with_replaced(merge.text, " ", ""));
      if (found != ids_.end() && made_.tokens[found->second].score == unmerged_score)
        made_.tokens[found->second].score = --score;
    });
  }

  void take_special_ids(const Value& config) {
    const Value older_settings = json("special_tokens_map.json");
    for (const Role& role : roles) {
      const std::string key = concat(role.name, "_token");
      const Value& named = member(settings_.find(key) != nullptr ? settings_ : older_settings, key);
      const std::string& text = named.is(Value::Kind::string) ? named.text : member(named, "content").text;
      const Value& stated = member(config, key + "_id");
      if (const auto found = ids_.find(text); found != ids_.end()) {
        made_.special_ids[role.name] = found->second;
      } else if (const auto id = id_of(stated.items.empty() ? stated : stated.items.front()); id && *id < rows_) {
        made_.special_ids[role.name] = *id;
      }
    }
    if (!tokenizer_ || made_.scheme == Scheme::bpe) return;
    const auto unknown = ids_.find(member(member(tokenizer_->root, "model"), "unk_token").text);
    if (unknown != ids_.end()) made_.special_ids["unk"] = unknown->second;
  }

  void take_added_ends() {
    const auto follows_post_processor = [this] {
      return vocab::take_added_ends(member(tokenizer_->root, "post_processor"), made_);
    };
    if (!tokenizer_ || !in_file(tokenizer_file, follows_post_processor)) {
      made_.adds_bos = flag_of(member(settings_, "add_bos_token")).value_or(!tokenizer_);
      made_.adds_eos = flag_of(member(settings_, "add_eos_token")).value_or(false);
    }
    for (const auto& [is_added, role] : {std::pair{made_.adds_bos, "bos"}, {made_.adds_eos, "eos"}}) {
      const auto id = made_.special_ids.find(role);
      if (!is_added || (id != made_.special_ids.end() && id->second < rows_)) continue;
      throw Error(Errc::not_found, concat("the tokenizer adds a ", role, "_token that the vocabulary does not have"),
                  concat("name it in ", settings_file));
    }
    if (made_.scheme != Scheme::wordpiece) return;
    if (!made_.adds_bos || !made_.adds_eos) {
      throw Error(Errc::unsupported,
                  "llama.cpp's WordPiece always puts [CLS] and [SEP] around a text, and this one does not",
                  "--layout keep writes a plain container");
    }
    made_.special_ids["sep"] = made_.special_ids["eos"];
  }

  void take_chat_templates() {
    if (const auto file = model_.companion("chat_template.jinja")) {
      session_.check_limit(Limit::header_bytes, file->size(), "the chat template's size");
      made_.chat_templates.emplace(default_template, decode_text(file->read_all()));
    }
    const Value own_file = json("chat_template.json");
    for (const Value* given : {&member(own_file, "chat_template"), &member(settings_, "chat_template")}) {
      if (given->is(Value::Kind::string)) made_.chat_templates.emplace(default_template, given->text);
      for (const Value& entry : given->items) {
        if (const std::string& name = member(entry, "name").text; !name.empty())
          made_.chat_templates.emplace(name, member(entry, "template").text);
      }
    }
  }

  /// llama.cpp marks the start of a word, where WordPiece marks the pieces after it.
  void respell_word_pieces() {
    for (Token& token : made_.tokens) {
      if (token.type != TokenType::normal) continue;
      const bool continues = token.text.starts_with(continuation_mark) && token.text != continuation_mark;
      token.text = continues ? token.text.substr(continuation_mark.size()) : concat(space_mark, token.text);
    }
    ids_ = ids_by_text(made_.tokens);
    if (made_.lowercases == false || made_.strips_accents == false)
      session_.warn(
          "this WordPiece keeps case or accents; llama.cpp drops both, unless it is newer than its build 9222");
  }

  const CheckpointView& model_;
  std::uint64_t rows_;
  const Session& session_;
  Value settings_;
  std::optional<TokenizerJson> tokenizer_;
  std::map<std::uint64_t, AddedToken> added_;
  Vocabulary made_;
  IdsByText ids_;  ///< Refers to the text of `made_`.
};

}  // namespace

bool has_tokenizer(const CheckpointView& model) {
  return model.companion(tokenizer_file) || model.companion(sentencepiece_file);
}

Vocabulary from_folder(const CheckpointView& model, const Value& config, std::uint64_t rows,
                       std::string_view chosen_splitter, const Session& session) {
  if (!has_tokenizer(model)) {
    throw Error(
        Errc::not_found,
        concat("llama.cpp needs the model's tokenizer, and there is no ", tokenizer_file, " or ", sentencepiece_file),
        "name a folder that has one, and the config, with --companions; transformers' save_pretrained makes one "
        "from older files; --layout keep writes a plain container");
  }
  session.check_limit(Limit::objects, rows, "the number of tokens");
  return FolderReader{model, rows, session}.read(config, chosen_splitter);
}

}  // namespace ferry::vocab
