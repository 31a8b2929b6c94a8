// Sources for a MEGA file's payload and for the values in it, with every checksum that the file records.
#pragma once

#include "ferry/catalog.hpp"
#include "mega/header.hpp"

namespace ferry::mega {

Source open_payload(const Source& file, const Header& header);

/// The tensor's decoded bytes. `listed` is a checksum of its stored bytes from outside the directory.
Source open_values(const Source& payload, const Entry& entry, const std::optional<Checksum>& listed, Catalog& catalog);

}  // namespace ferry::mega
