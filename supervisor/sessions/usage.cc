#include "supervisor/sessions/usage.h"

namespace perch {
namespace {

// Applies `combine` to each bucket.
template <typename Combine>
v1::Usage Combined(const v1::Usage& a, const v1::Usage& b, Combine combine) {
  v1::Usage usage;
  usage.set_input_tokens(combine(a.input_tokens(), b.input_tokens()));
  usage.set_cache_read_tokens(combine(a.cache_read_tokens(), b.cache_read_tokens()));
  usage.set_cache_write_tokens(combine(a.cache_write_tokens(), b.cache_write_tokens()));
  usage.set_output_tokens(combine(a.output_tokens(), b.output_tokens()));
  usage.set_basis(v1::USAGE_BASIS_REPORTED);
  return usage;
}

// A count that went down was started afresh, and then all of `total` is new.
v1::Usage Since(const v1::Usage& total, const v1::Usage& earlier) {
  bool went_down = false;
  const v1::Usage added = Combined(total, earlier, [&went_down](uint64_t now, uint64_t before) {
    went_down |= now < before;
    return now - before;
  });
  return went_down ? total : added;
}

}  // namespace

UsageByModel OwnUsage(const Transcript& transcript, const UsageByModel& earlier,
                      const std::string& model) {
  UsageByModel own;
  for (const auto& [name, reported] : transcript.usage) {
    const auto before = earlier.find(name);
    const bool includes_earlier = transcript.usage_is_cumulative && before != earlier.end();
    v1::Usage& sum = own[name.empty() ? model : name];
    sum = Combined(sum, includes_earlier ? Since(reported, before->second) : reported, std::plus());
  }
  return own;
}

v1::Usage TotalUsage(const UsageByModel& usage) {
  v1::Usage total;
  for (const auto& [model, tokens] : usage) total = Combined(total, tokens, std::plus());
  return total;
}

}  // namespace perch
