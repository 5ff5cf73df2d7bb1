// List prices as of 2026-12-25, from three sources:
//   - the price table in LiteLLM 1.114.2,
//   - the model catalogue in OpenCode 1.19.5 (`opencode models --verbose`),
//   - the cost that Claude Code 2.1.358 reports for scripted usage.
// At least two of them agree on each row, unless its comment says otherwise.
//
// The table has the standard rate only. It leaves out the dearer long-context tiers, one-hour cache
// writes, fast and priority modes and fees for server-side tools, and the cheaper batch and flex
// modes. No source has a price for gpt-6.3-astra, the default model of Codex 0.177.3.

#include "policy/prices.h"

namespace perch {

PriceTable DefaultPrices() {
  // Input, cache read, cache write, output.
  return {
      {"claude-fable-5", {10, 1, 12.5, 50}},
      {"claude-fable-5-1", {10, 0.25, 12.5, 50}},
      {"claude-fable-5-2", {8, 0.2, 10, 40}},
      {"claude-haiku-4-5", {1, 0.1, 1.25, 5}},
      {"claude-haiku-5-5", {0.1, 0.01, 0.125, 0.5}},
      {"claude-opus-4-5", {5, 0.5, 6.25, 25}},
      {"claude-opus-4-6", {5, 0.5, 6.25, 25}},
      {"claude-opus-4-7", {5, 0.5, 6.25, 25}},
      {"claude-opus-4-8", {5, 0.5, 6.25, 25}},
      {"claude-opus-5", {5, 0.5, 6.25, 25}},
      {"claude-opus-5-5", {4, 0.2, 5, 20}},
      {"claude-sonnet-4-5", {3, 0.3, 3.75, 15}},
      {"claude-sonnet-4-6", {3, 0.3, 3.75, 15}},
      {"claude-sonnet-5", {2, 0.2, 2.5, 10}},
      {"claude-sonnet-5-5", {2, 0.1, 2.5, 10}},
      // From Claude Code alone. The first is its default.
      {"claude-opus-5-6", {4, 0.2, 5, 20}},
      {"claude-sonnet-5-6", {2, 0.1, 2.5, 10}},

      {"gpt-5.6-luna", {0.2, 0.02, 0.25, 1.2}},
      {"gpt-5.6-terra", {2, 0.2, 2.5, 12}},
      {"gpt-6-astra", {10, 1, 12.5, 50}},
      {"gpt-6-luna", {0.1, 0.01, 0.125, 0.5}},
      {"gpt-6-sol", {2, 0.2, 2.5, 10}},
      {"gpt-6.1-sol", {2, 0.1, 2.5, 10}},
      {"gpt-6.1-terra", {1, 0.05, 1.25, 5}},
      // From LiteLLM alone.
      {"gpt-6.2-astra", {8, 0.4, 10, 40}},
      {"gpt-6.2-sol", {2, 0.1, 2.5, 10}},
      // LiteLLM's figures. OpenCode has 4, 0.4, 5 and 20, and a budget is safer with the higher.
      {"gpt-5.6", {5, 0.5, 6.25, 30}},
      {"gpt-5.6-sol", {5, 0.5, 6.25, 30}},
      // These have no price for a cache write, so one counts as input.
      {"gpt-5.2", {1.75, 0.175, 1.75, 14}},
      {"gpt-5.3-codex", {1.75, 0.175, 1.75, 14}},
      {"gpt-5.4", {2.5, 0.25, 2.5, 15}},
      {"gpt-5.4-mini", {0.75, 0.075, 0.75, 4.5}},
      {"gpt-5.4-nano", {0.2, 0.02, 0.2, 1.25}},
      {"gpt-5.5", {5, 0.5, 5, 30}},
  };
}

}  // namespace perch
