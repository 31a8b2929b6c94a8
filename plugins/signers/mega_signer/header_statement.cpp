#include "header_statement.hpp"

#include "crypto.hpp"
#include "mega/metadata.hpp"

namespace ferry::mega {

std::string header_statement(const Source& file, std::uint64_t payload_start, const Value& overlay) {
  Value covered = Value::dict();
  for (std::size_t at = 0; at < overlay.entry_count(); ++at) {
    const std::string& name = overlay.key_at(at).text;
    if (!is_storable(overlay.value_at(at))) malformed("its overlay's ", quote(name), " is not valid MEGA metadata");
    if (name != header_signature_key) covered.append(name, overlay.value_at(at));
  }
  return concat("FERRY-MEGA-HEADER-v1\nheader_sha256=", hex(sha256(file.window(0, payload_start))),
                "\noverlay_sha256=", hex(sha256(footer_block(covered))), '\n');
}

}  // namespace ferry::mega
