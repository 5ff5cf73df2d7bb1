// One parser for each CLI's stream. `event` is the JSON object on one line.
#pragma once

#include "executors/agents/json_line.h"
#include "executors/agents/line_builder.h"

namespace perch {

void ParseClaudeEvent(JsonValue event, LineBuilder& line);
void ParseCodexEvent(JsonValue event, LineBuilder& line);
void ParseOpenCodeEvent(JsonValue event, LineBuilder& line);

}  // namespace perch
