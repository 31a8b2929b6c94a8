#include "chat_templates.hpp"

#include <array>

#include "ferry/error.hpp"
#include "ferry/spelling.hpp"

namespace ferry::merge {
namespace {

struct NamedTemplate {
  std::string_view name;
  std::string_view text;
};

constexpr auto named_templates = std::to_array<NamedTemplate>({
    {"alpaca", R"({%- for turn in messages %}
  {%- if turn.role == 'system' %}{{- turn.content | trim + '\n\n' }}
  {%- elif turn.role == 'assistant' %}{{- '### Response:\n' + turn.content | trim + eos_token + '\n\n' }}
  {%- else %}{{- '### Instruction:\n' + turn.content | trim + '\n\n' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{- '### Response:\n' }}{%- endif %})"},
    {"chatml", R"({%- for turn in messages %}
  {{- '<|im_start|>' + turn.role + '\n' + turn.content + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{- '<|im_start|>assistant\n' }}{%- endif %})"},
    {"exaone", R"({%- if messages[0].role != 'system' %}{{- '[|system|][|endofturn|]\n' }}{%- endif %}
{%- for turn in messages %}
  {{- '[|' + turn.role + '|]' + turn.content + ('\n' if turn.role == 'user' else '[|endofturn|]\n') }}
{%- endfor %}
{%- if add_generation_prompt %}{{- '[|assistant|]' }}{%- endif %})"},
    {"llama3", R"({{- bos_token }}
{%- for turn in messages %}
  {{- '<|start_header_id|>' + turn.role + '<|end_header_id|>\n\n' + turn.content | trim + '<|eot_id|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{- '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{%- endif %})"},
    {"mistral", R"({%- set has_system = messages[0].role == 'system' %}
{{- bos_token }}
{%- for turn in (messages[1:] if has_system else messages) %}
  {%- if turn.role == 'assistant' %}{{- ' ' + turn.content + eos_token }}
  {%- else %}
    {{- ' [INST] ' + (messages[0].content + '\n\n' if has_system and loop.first else '') + turn.content + ' [/INST]' }}
  {%- endif %}
{%- endfor %})"},
});

}  // namespace

std::string chat_template_for(std::string_view name) {
  if (name.find('{') != std::string_view::npos) return std::string{name};
  std::vector<std::string> names{"auto"};
  for (const NamedTemplate& known : named_templates) {
    if (known.name == name) return std::string{known.text};
    names.emplace_back(known.name);
  }
  throw Error(Errc::invalid_argument, "there is no chat_template " + quote(name), choice_hint(name, names));
}

}  // namespace ferry::merge
