// Families of series whose label values are enums, by type. prometheus-cpp stays behind this
// header.
#pragma once

#include <google/protobuf/generated_enum_reflection.h>

#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "supervisor/telemetry/literal.h"

namespace perch {

template <typename T>
concept Enumeration = std::is_enum_v<T>;

// A label's name, and the text of each value that it can have.
class LabelValues {
 public:
  const char* name() const { return name_; }
  const std::map<int, std::string>& texts() const { return texts_; }

 private:
  template <Enumeration>
  friend class Label;

  explicit LabelValues(Literal name) : name_(name.text) {}
  // "rate_limited" for EXIT_REASON_RATE_LIMITED, and "none" for EXIT_REASON_UNSPECIFIED.
  static std::string TextOf(const google::protobuf::EnumDescriptor& type, int number);

  const char* name_;
  std::map<int, std::string> texts_;
};

// The text of a C++ enum's value is what NameOf gives.
template <Enumeration Enum>
class Label : public LabelValues {
 public:
  Label(Literal name, const std::vector<Enum>& values) : LabelValues(name) {
    for (const Enum value : values) {
      const int number = static_cast<int>(value);
      if constexpr (google::protobuf::is_proto_enum<Enum>::value) {
        texts_[number] = TextOf(*google::protobuf::GetEnumDescriptor<Enum>(), number);
      } else {
        texts_[number] = std::string(NameOf(value));
      }
    }
  }
};

// Owns families, which must not outlive it. Once they are made, all is safe to call from any
// thread.
class MetricRegistry {
 public:
  MetricRegistry();
  ~MetricRegistry();

  // In Prometheus's text format.
  std::string Text() const;

 private:
  friend class SeriesTable;
  struct State;
  std::unique_ptr<State> state_;
};

// One series for each combination of its labels' values, all made at once. A value that a label
// does not list records nothing.
class SeriesTable {
 protected:
  enum class Kind { kCounter, kGauge, kHistogram };
  SeriesTable(MetricRegistry& registry, Kind kind, Literal name, Literal help,
              const std::vector<LabelValues>& labels, const std::vector<double>& bounds = {});

  void Record(const std::vector<int>& values, double amount) const;
  // Records zero in the series that `amounts` lacks.
  void RecordAll(const std::map<std::vector<int>, double>& amounts) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

template <Enumeration... Enums>
class Counter : SeriesTable {
 public:
  Counter(MetricRegistry& registry, Literal name, Literal help, const Label<Enums>&... labels)
      : SeriesTable(registry, Kind::kCounter, name, help, {labels...}) {}

  void Add(double amount, Enums... values) { Record({static_cast<int>(values)...}, amount); }
};

template <Enumeration... Enums>
class Gauge : SeriesTable {
 public:
  // The next values of all its series, from zero.
  class Tally {
   public:
    double& At(Enums... values) { return amounts_[{static_cast<int>(values)...}]; }

   private:
    friend class Gauge;
    std::map<std::vector<int>, double> amounts_;
  };

  Gauge(MetricRegistry& registry, Literal name, Literal help, const Label<Enums>&... labels)
      : SeriesTable(registry, Kind::kGauge, name, help, {labels...}) {}

  void Set(double amount, Enums... values) { Record({static_cast<int>(values)...}, amount); }
  void SetAll(const Tally& tally) { RecordAll(tally.amounts_); }
};

template <Enumeration... Enums>
class Histogram : SeriesTable {
 public:
  Histogram(MetricRegistry& registry, Literal name, Literal help, const std::vector<double>& bounds,
            const Label<Enums>&... labels)
      : SeriesTable(registry, Kind::kHistogram, name, help, {labels...}, bounds) {}

  void Observe(double amount, Enums... values) { Record({static_cast<int>(values)...}, amount); }
};

}  // namespace perch
