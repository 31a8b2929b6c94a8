// Writing a vocabulary as the files that transformers loads.
#pragma once

#include "vocabulary.hpp"

namespace ferry::vocab {

/// The text of each file, by its name.
std::map<std::string, std::string> to_folder(Vocabulary vocabulary);

}  // namespace ferry::vocab
