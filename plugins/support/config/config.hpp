#pragma once

#include "models/config.hpp"
