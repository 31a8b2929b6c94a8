#include "from_folder.hpp"

#include <unordered_map>
#include <unordered_set>

#include "added_tokens.hpp"
#include "ggml/packed_list.hpp"
#include "metadata.hpp"
#include "models/files.hpp"
#include "schemes.hpp"
#include "sentencepiece.hpp"
#include "word_lists.hpp"

namespace ferry::vocab {
namespace {

// The scores that llama.cpp's converter gives to tokens that no merge should make.
constexpr float added_score = -1000;
constexpr float padding_score = -10000;
/// Below the score of any merge.
constexpr float unmerged_score = -1e9F;

constexpr std::array generic_classes{"PreTrainedTokenizerFast", "TokenizersBackend"};

const std::string& text_of_token(const Value& named) {
  return named.is(Value::Kind::string) ? named.text : member(named, "content").text;
}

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
      : model_(model),
        rows_(rows),
        session_(session),
        settings_(json(settings_file)),
        older_settings_(json("special_tokens_map.json")) {}

  Vocabulary read(const Value& config, std::string_view chosen_splitter) && {
    if (const auto file = model_.companion(tokenizer_file)) {
      in_file(tokenizer_file, [&] {
        tokenizer_ = read_tokenizer_json(*file, session_);
        made_ = scheme_of(*tokenizer_, chosen_splitter);
      });
    } else if (!model_.companion(sentencepiece_file)) {
      take_word_lists(config, chosen_splitter);
    }
    take_settings_of_class();
    gather_named_tokens();
    added_ = added_tokens_in(json(added_tokens_file), settings_, tokenizer_ ? tokenizer_->root : Value{});
    take_tokens();
    take_special_ids(config);
    take_added_ends();
    take_chat_templates();
    warn_of_matching();
    made_.cleans_spaces = flag_of(member(settings_, "clean_up_tokenization_spaces"));
    if (made_.scheme == Scheme::wordpiece) respell_word_pieces();
    return std::move(made_);
  }

 private:
  template <class Work>
  static std::invoke_result_t<Work> in_file(std::string_view name, const Work& work) {
    return within([name] { return "in " + quote(name); }, work);
  }

  Value json(std::string_view name) const { return companion_json(model_, name, session_); }

  [[noreturn]] void beyond_embedding(std::string_view text, std::uint64_t id) const {
    throw Error(Errc::malformed,
                concat("the vocabulary is larger than the embedding: the token ", quote(text), " has the id ", id,
                       ", and there are ", count_of(rows_, "row")),
                "name the folder of this model's own tokenizer with --companions, or resize the embedding");
  }

  void take_word_lists(const Value& config, std::string_view chosen_splitter) {
    WordLists lists = read_word_lists(model_, settings_, config, session_);
    tokenizer_ = std::move(lists.tokenizer);
    made_ = std::move(lists.scheme);
    defaults_of_class_ = std::move(lists.special_tokens);
    if (made_.scheme == Scheme::bpe && !chosen_splitter.empty()) made_.splitter = chosen_splitter;
  }

  /// What the settings have under a key such as "pad_token". transformers lets special_tokens_map.json override them,
  /// unless they are new enough to list the added tokens.
  const Value& named(std::string_view key) const {
    const bool are_new = settings_.find("added_tokens_decoder") != nullptr;
    for (const Value* file : {are_new ? &settings_ : &older_settings_, are_new ? &older_settings_ : &settings_}) {
      if (const Value* found = file->find(key)) return *found;
    }
    return member(defaults_of_class_, key);
  }

  /// The special tokens that the settings name, in the order in which transformers adds them.
  void gather_named_tokens() {
    const auto add = [this](const Value& entry) {
      if (text_of_token(entry).empty()) return;
      named_.emplace_back(AddedToken::of(text_of_token(entry), entry)).is_special = true;
    };
    for (const char* role : {"bos", "eos", "unk", "sep", "pad", "cls", "mask"}) add(named(concat(role, "_token")));
    // Those of a model's own, such as image_token.
    for (std::size_t at = 0; settings_.is(Value::Kind::dict) && at < settings_.entry_count(); ++at) {
      if (const std::string& key = settings_.key_at(at).text; key.ends_with("_token"))
        add(older_settings_.find(key) != nullptr ? named(key) : settings_.value_at(at));
    }
    for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
      const Value& others = named(key);
      const bool has_names = others.is(Value::Kind::dict);
      for (std::size_t at = 0; at < (has_names ? others.entry_count() : others.items.size()); ++at)
        add(has_names ? others.value_at(at) : others.items[at]);
    }
  }

  /// transformers gives the next free id to each of those that the vocabulary lacks. A model whose embedding was not
  /// enlarged for one has never seen it.
  void add_named_tokens() {
    std::unordered_set<std::string_view> lacking;
    for (const AddedToken& token : named_) lacking.insert(token.text);
    std::uint64_t next = 0;
    const auto count = [&](std::uint64_t id, const std::string& text) {
      lacking.erase(text);
      if (!text.empty()) next = std::max(next, std::min(id, rows_) + 1);
    };
    for (std::size_t id = 0; id < rows_; ++id) count(id, made_.tokens[id].text);
    for (const auto& [id, added] : added_) count(id, added.text);
    std::vector<std::string_view> without_row;
    for (const AddedToken& token : named_) {
      if (lacking.erase(token.text) == 0) continue;
      if (next < rows_) {
        added_[next++] = token;
      } else {
        without_row.push_back(token.text);
      }
    }
    if (!without_row.empty())
      session_.warn("left out special tokens that the embedding has no row for: " + quote_some(without_row));
  }

  void take_tokens() {
    const bool has_scores = (!tokenizer_ || made_.scheme == Scheme::sentencepiece) && take_sentencepiece_model();
    if (!has_scores) take_tokens_of_json();
    if (made_.tokens.size() > rows_) beyond_embedding(made_.tokens.back().text, made_.tokens.size() - 1);
    made_.tokens.resize(rows_);
    if (tokenizer_) close_gaps_in_added_ids();
    add_named_tokens();
    place_added_tokens();
    for (std::size_t id = 0; id < rows_; ++id) {
      if (made_.tokens[id].text.empty()) made_.tokens[id] = {concat("[PAD", id, ']'), TokenType::unused, padding_score};
    }
    ids_ = ids_by_text(made_.tokens);
    if (made_.scheme == Scheme::bpe) made_.merges = std::move(tokenizer_->merges);
    if (made_.scheme != Scheme::sentencepiece) return;
    made_.splitter = "default";
    require_byte_tokens();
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
    if (tokenizer_->ids.empty()) malformed("the tokenizer has no tokens");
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

  /// transformers gives each added token after the vocabulary the next free id, whichever id the files state.
  void close_gaps_in_added_ids() {
    std::uint64_t next = made_.tokens.size();
    while (next > 0 && made_.tokens[next - 1].text.empty()) --next;
    AddedTokens renumbered;
    const std::uint64_t first_new = next;
    for (auto& [id, token] : added_) renumbered.emplace(id < first_new ? id : next++, std::move(token));
    added_ = std::move(renumbered);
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
                          is_control ? TokenType::control : TokenType::user_defined, added_score, added.matching};
      // Byte-level BPE has no normalizer but NFC, so there the flag tells nothing.
      made_.tokens[id].matching.is_normalised &= made_.scheme != Scheme::bpe;
      made_.strips_after_special_tokens |= added.matching.strips_right && is_control;
    }
  }

  /// llama.cpp looks for an added token as it is written, anywhere in the text.
  void warn_of_matching() const {
    const bool has_prefix_in_normalizer = made_.adds_space_prefix && made_.prepend_scheme.empty();
    const bool is_like_phi_3 = is_treated_as_phi_3(made_);
    std::vector<std::string_view> texts;
    for (const Token& token : made_.tokens) {
      const Matching& how = token.matching;
      const bool normalising_matters =
          token.type == TokenType::user_defined && (has_prefix_in_normalizer || made_.lowercases == true);
      if (how.strips_left || how.is_whole_word || (how.strips_right && !is_like_phi_3) ||
          (how.is_normalised && normalising_matters))
        texts.push_back(token.text);
    }
    if (texts.empty()) return;
    session_.warn(
        "llama.cpp has no lstrip, rstrip, single_word or normalized, so it may give other ids for text with " +
        quote_some(texts));
  }

  /// llama.cpp aborts on a character that has no token, unless each of its bytes has one.
  void require_byte_tokens() const {
    constexpr unsigned last_in_utf8 = 0xF4;
    for (unsigned byte = 1; byte <= last_in_utf8; ++byte) {
      constexpr std::string_view digits = "0123456789ABCDEF";
      const std::string name = concat("<0x", digits[byte / 16], digits[byte % 16], '>');
      if (ids_.contains(name) || ids_.contains(std::string(1, char(byte))) || byte == 0xC0 || byte == 0xC1) continue;
      throw Error(Errc::unsupported,
                  concat("the tokenizer falls back to bytes, but has no token ", name,
                         ", so llama.cpp would abort on some texts"),
                  "--layout keep writes a plain container");
    }
  }

  /// transformers' classes for particular models put some of tokenizer_config.json's settings before tokenizer.json's.
  void take_settings_of_class() {
    const std::string& kind = member(settings_, "tokenizer_class").text;
    const auto adds_space = flag_of(member(settings_, "add_prefix_space"));
    if (kind.starts_with("LlamaTokenizer") && made_.scheme == Scheme::sentencepiece && adds_space == false) {
      made_.adds_space_prefix = false;
      made_.prepend_scheme.clear();
    }
    if (kind.starts_with("GPT2Tokenizer") && adds_space == true) refuse_prefix_space();
    if (const auto lowercases = flag_of(member(settings_, "do_lower_case"));
        lowercases && kind.starts_with("BertTokenizer") && made_.scheme == Scheme::wordpiece)
      made_.lowercases = lowercases;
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
    for (const AddedToken& token : named_) {
      const auto found = ids_.find(token.text);
      if (found == ids_.end()) continue;
      // transformers makes it an added token. An ordinary word that stands in as padding must still be shown.
      TokenType& type = made_.tokens[found->second].type;
      if (type == TokenType::normal && token.text.size() > 2 && token.text.find_first_of("<[") == 0)
        type = TokenType::control;
    }
    for (const Role& role : roles) {
      const std::string key = concat(role.name, "_token");
      const Value& stated = member(config, key + "_id");
      if (const auto found = ids_.find(text_of_token(named(key))); found != ids_.end()) {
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
    if (made_.scheme == Scheme::wordpiece && !model_.companion(tokenizer_file)) {
      // BERT's class makes its own post-processor.
      made_.adds_bos = made_.adds_eos = true;
      for (const auto& [role, key] : {std::pair{"bos", "cls_token"}, {"eos", "sep_token"}}) {
        const auto found = ids_.find(text_of_token(named(key)));
        made_.special_ids[role] = found != ids_.end() ? found->second : rows_;
      }
    } else if (!tokenizer_ || !in_file(tokenizer_file, follows_post_processor)) {
      // The classes for any model take tokenizer.json as it is.
      const bool is_generic =
          tokenizer_ && models::is_among(member(settings_, "tokenizer_class").text, generic_classes);
      made_.adds_bos = !is_generic && flag_of(member(settings_, "add_bos_token")).value_or(!tokenizer_);
      made_.adds_eos = !is_generic && flag_of(member(settings_, "add_eos_token")).value_or(false);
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

  /// As Python reads a text file, whatever its line ends.
  void take_template_file(std::string_view name, std::string_view path) {
    const auto file = model_.companion(path);
    if (!file) return;
    session_.check_limit(Limit::header_bytes, file->size(), "the chat template's size");
    const std::string text = in_file(path, [&] { return decode_text(file->read_all()); });
    made_.chat_templates.emplace(name, with_replaced(with_replaced(text, "\r\n", "\n"), "\r", "\n"));
  }

  void take_chat_templates() {
    take_template_file(default_template, "chat_template.jinja");
    constexpr std::string_view folder = "additional_chat_templates/";
    constexpr std::string_view suffix = ".jinja";
    for (const std::string& path : model_.companions()) {
      if (path.starts_with(folder) && path.ends_with(suffix))
        take_template_file(path.substr(folder.size(), path.size() - folder.size() - suffix.size()), path);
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
  Value older_settings_;
  Value defaults_of_class_;
  std::vector<AddedToken> named_;
  std::optional<TokenizerJson> tokenizer_;
  AddedTokens added_;
  Vocabulary made_;
  IdsByText ids_;  ///< Refers to the text of `made_`.
};

}  // namespace

bool has_tokenizer(const CheckpointView& model) {
  return model.companion(tokenizer_file) || model.companion(sentencepiece_file) || has_word_lists(model);
}

Vocabulary from_folder(const CheckpointView& model, const Value& config, std::uint64_t rows,
                       std::string_view chosen_splitter, const Session& session) {
  if (!has_tokenizer(model)) {
    throw Error(
        Errc::not_found,
        concat("llama.cpp needs the model's tokenizer, and there is no ", tokenizer_file, ", ", sentencepiece_file,
               ", vocab.txt, or vocab.json with merges.txt"),
        "name a folder that has one, and the config, with --companions; --layout keep writes a plain container");
  }
  session.check_limit(Limit::objects, rows, "the number of tokens");
  return FolderReader{model, rows, session}.read(config, chosen_splitter);
}

}  // namespace ferry::vocab
