// The table's regular expressions, which are compiled only for a name that could match.
#include "../../models/classes/pattern.hpp"
#include "support/files.hpp"

namespace ferry::test {
namespace {

TEST_CASE("patterns: no word is required that a match can do without") {
  // Each text lacks the longest word that its pattern spells.
  const std::vector<std::pair<std::string_view, std::string_view>> matches{
      {"attention|mlp", "a.mlp"},     {"(attention|mlp)\\.w", "mlp.w"}, {"weights?", "weight"},
      {"weights*$", "weight"},        {"weights{0,1}", "weight"},       {"(?i)WEIGHT", "weight"},
      {"[attention]\\.w", "t.w"},     {"(?!attention)mlp", "mlp"},      {"(?<!attention)mlp", "mlp"},
      {R"(\dlayer)", "3layer"},       {R"(\x41lpha)", "Alpha"},         {R"([\]attention]w)", "tw"},
      {"(?:language_model.)?w", "w"}, {R"(\battn.bias)", "h.attn.bias"}};
  for (const auto& match : matches)
    CHECK_MESSAGE(models::Pattern{match.first}.search(match.second), std::string{match.first});
}

TEST_CASE("patterns: having the required word is not yet a match") {
  const models::Pattern pattern{R"((?<!text_)model\.(\d+))"};
  CHECK_FALSE(pattern.search("text_model.3"));
  CHECK_FALSE(pattern.search("model.x"));
  CHECK(pattern.search("a.model.31").value().first_group == "31");
}

}  // namespace
}  // namespace ferry::test
