#include "supervisor/telemetry/family.h"

#include <google/protobuf/descriptor.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace perch {
namespace {

// The labels of each series, by the numbers of their values.
using Combinations = std::map<std::vector<int>, prometheus::Labels>;

Combinations Combine(const std::vector<LabelValues>& labels) {
  Combinations all;
  all.try_emplace({});
  for (const LabelValues& label : labels) {
    Combinations longer;
    for (const auto& [numbers, texts] : all) {
      for (const auto& [number, text] : label.texts()) {
        std::vector<int> key = numbers;
        key.push_back(number);
        (longer[key] = texts)[label.name()] = text;
      }
    }
    all = std::move(longer);
  }
  return all;
}

}  // namespace

std::string LabelValues::TextOf(const google::protobuf::EnumDescriptor& type, int number) {
  if (number == 0) return "none";
  const absl::string_view prefix = absl::StripSuffix(type.value(0)->name(), "UNSPECIFIED");
  return absl::AsciiStrToLower(absl::StripPrefix(type.FindValueByNumber(number)->name(), prefix));
}

struct MetricRegistry::State {
  prometheus::Registry registry;
};

MetricRegistry::MetricRegistry() : state_(std::make_unique<State>()) {}

MetricRegistry::~MetricRegistry() = default;

std::string MetricRegistry::Text() const {
  return prometheus::TextSerializer().Serialize(state_->registry.Collect());
}

struct SeriesTable::State {
  std::map<std::vector<int>, std::function<void(double)>> recorders;
};

SeriesTable::SeriesTable(MetricRegistry& registry, Kind kind, Literal name, Literal help,
                         const std::vector<LabelValues>& labels,
                         const std::vector<double>& bounds) {
  auto state = std::make_shared<State>();
  const auto add_all = [&](auto builder, auto record, const auto&... arguments) {
    auto& family = builder.Name(name.text).Help(help.text).Register(registry.state_->registry);
    for (const auto& [numbers, texts] : Combine(labels)) {
      state->recorders[numbers] = std::bind_front(record, &family.Add(texts, arguments...));
    }
  };
  switch (kind) {
    case Kind::kCounter:
      add_all(prometheus::BuildCounter(),
              [](prometheus::Counter* counter, double amount) { counter->Increment(amount); });
      break;
    case Kind::kGauge:
      add_all(prometheus::BuildGauge(), &prometheus::Gauge::Set);
      break;
    case Kind::kHistogram:
      add_all(prometheus::BuildHistogram(), &prometheus::Histogram::Observe, bounds);
      break;
  }
  state_ = std::move(state);
}

void SeriesTable::Record(const std::vector<int>& values, double amount) const {
  const auto found = state_->recorders.find(values);
  if (found != state_->recorders.end()) found->second(amount);
}

void SeriesTable::RecordAll(const std::map<std::vector<int>, double>& amounts) const {
  for (const auto& [values, record] : state_->recorders) {
    const auto found = amounts.find(values);
    record(found == amounts.end() ? 0 : found->second);
  }
}

}  // namespace perch
