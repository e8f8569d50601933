// The answers of the atlas, for a terminal.
#pragma once

#include <string>

#include "optatlas/v1/atlas.pb.h"

namespace optatlas {

std::string AtlasText(const v1::Ledger& ledger);
std::string AtlasText(const v1::World& world);
std::string AtlasText(const v1::Frontiers& frontiers);
std::string AtlasText(const v1::MinimalSets& sets);
std::string AtlasText(const v1::WorldClasses& classes);
std::string AtlasText(const v1::WhiteSpaces& spaces);
std::string AtlasText(const v1::Modes& modes);
std::string AtlasText(const v1::Rates& rates);

}  // namespace optatlas
