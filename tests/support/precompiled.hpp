// The headers that nearly every test includes, so that a suite parses them once.
#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <set>
#include <thread>

#include "ferry/ferry.hpp"
#include "ferry/plugin.hpp"
