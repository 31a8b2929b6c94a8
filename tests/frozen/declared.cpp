// Compiled once with the kept headers and once with the current ones. DECLARED names the function.
#include "declared.hpp"

#include <cstddef>
#include <typeinfo>

#include "ferry/executor.h"
#include "ferry/ferry.h"
#include "ferry/store.h"

#define FIXED(Struct) {#Struct, sizeof(Struct)},
#define GROWING(Struct) {#Struct, sizeof(Struct), "", true},
#define MEMBER(Struct, member) {#Struct "." #member, offsetof(Struct, member), typeid(decltype(Struct::member)).name()},
#define CONSTANT(name) {#name, name},
#define TEXT(name) {#name, 0, name},
#define FUNCTION(function) {#function, 0, typeid(function).name()},

std::vector<ferry::test::Declared> ferry::test::DECLARED() {
  return {
#include "declarations.def"
  };
}
