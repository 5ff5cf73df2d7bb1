// Given a price per byte, one pass finds the runs whose value most exceeds the price of their text
// and markers. The lowest price at which those fit decides most of an excerpt. Single choices, and
// then neighbours, take up the rest.
#include "artifacts/projection/engine/selection.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <queue>
#include <utility>

namespace perch {
namespace {

constexpr double kLowestPrice = 1e-12;
constexpr double kHighestPrice = 1e6;
constexpr int kPriceSearchSteps = 14;

struct Run {
  size_t from = 0;
  size_t to = 0;
};

// The cuts at which the run that is being extended might have begun, each with the profit that it
// would have made. Only those that beat every earlier one are kept, since value that reaches a run
// reaches the longer ones too.
class Starts {
 public:
  struct Start {
    size_t cut = 0;
    double profit = 0;
  };

  Start best() const { return {starts_.back().cut, starts_.back().profit + common_}; }
  bool empty() const { return starts_.empty(); }
  void Clear() { starts_.clear(); }
  void Charge(double cost) { common_ -= cost; }

  void Add(size_t cut, double profit) {
    if (empty() || profit > best().profit) starts_.push_back({cut, profit - common_});
  }

  // Credits the runs that hold all of `choice`.
  void Credit(const Choice& choice) {
    common_ += choice.value;
    auto inside = starts_.end();
    while (inside != starts_.begin() && inside[-1].cut > choice.from)
      (--inside)->profit -= choice.value;
    if (inside == starts_.begin()) return;
    auto kept = inside;
    while (kept != starts_.end() && kept->profit <= inside[-1].profit) ++kept;
    starts_.erase(inside, kept);
  }

 private:
  std::vector<Start> starts_;
  // Belongs to every profit in `starts_`.
  double common_ = 0;
};

// The most profitable runs, last first. Each cut but the text's ends costs its half of a marker.
std::vector<Run> BestRuns(const Material& material, const std::vector<double>& half_markers,
                          double price) {
  const std::vector<Cut>& cuts = material.cuts;
  // For each cut, the last run of the best solution that ends no later.
  std::vector<Run> last_run(cuts.size());
  double best_profit = 0;
  Starts starts;
  auto choice = material.choices.begin();
  for (size_t to = 1; to < cuts.size(); ++to) {
    last_run[to] = last_run[to - 1];
    if (!cuts[to - 1].is_loaded) {
      starts.Clear();
      continue;
    }
    starts.Add(to - 1, best_profit - price * half_markers[to - 1]);
    starts.Charge(price * (cuts[to].text_at - cuts[to - 1].text_at));
    for (; choice != material.choices.end() && choice->to == to; ++choice) starts.Credit(*choice);
    if (const double profit = starts.best().profit - price * half_markers[to];
        profit > best_profit) {
      best_profit = profit;
      last_run[to] = {starts.best().cut, to};
    }
  }
  std::vector<Run> runs;
  for (Run run = last_run.back(); run.to != 0; run = last_run[run.from]) runs.push_back(run);
  return runs;
}

void ShowBestRuns(const Material& material, int64_t budget, Layout& layout) {
  std::vector<double> half_markers(material.cuts.size());
  for (size_t cut = 1; cut + 1 < material.cuts.size(); ++cut) {
    half_markers[cut] = layout.MarkerSize(cut, cut + 1) / 2.0;
  }
  const Layout empty = layout;
  double low = kLowestPrice;
  double high = kHighestPrice;
  for (int step = 0; step < kPriceSearchSteps; ++step) {
    const double price = std::sqrt(low * high);
    Layout trial = empty;
    for (const Run& run : BestRuns(material, half_markers, price)) {
      trial.Show(run.from, run.to);
      if (trial.size() > 2 * budget) break;
    }
    if (trial.size() <= budget) {
      layout = std::move(trial);
      high = price;
    } else {
      low = price;
    }
  }
}

// Takes choices by value per added byte, while they fit.
void ShowBestChoices(const Material& material, int64_t budget, Layout& layout) {
  const std::vector<Choice>& choices = material.choices;
  const auto density = [&](size_t index) {
    const Choice& choice = choices[index];
    return choice.value / std::max<double>(0.5, layout.CostOfShowing(choice.from, choice.to));
  };
  std::priority_queue<std::pair<double, size_t>> queue;
  std::vector<std::pair<size_t, size_t>> by_bound;
  for (size_t index = 0; index < choices.size(); ++index) {
    if (layout.IsShown(choices[index].from, choices[index].to)) continue;
    queue.emplace(density(index), index);
    by_bound.emplace_back(choices[index].from, index);
    by_bound.emplace_back(choices[index].to, index);
  }
  std::ranges::sort(by_bound);
  while (!queue.empty()) {
    const Choice& choice = choices[queue.top().second];
    queue.pop();
    if (layout.IsShown(choice.from, choice.to)) continue;
    if (layout.size() + layout.CostOfShowing(choice.from, choice.to) > budget) continue;
    layout.Show(choice.from, choice.to);
    // What touches it has become cheaper.
    auto touching = std::ranges::lower_bound(by_bound, std::pair<size_t, size_t>(choice.from, 0));
    for (; touching != by_bound.end() && touching->first <= choice.to; ++touching) {
      queue.emplace(density(touching->second), touching->second);
    }
  }
}

void FillSmallGaps(const Material& material, Layout& layout) {
  const std::vector<std::pair<size_t, size_t>> gaps(layout.gaps().begin(), layout.gaps().end());
  for (const auto& [from, to] : gaps) {
    if (layout.CostOfShowing(from, to) <= 0 &&
        std::all_of(&material.cuts[from], &material.cuts[to],
                    [](const Cut& cut) { return cut.is_loaded; })) {
      layout.Show(from, to);
    }
  }
}

// Narrows every gap from both ends in turn, starting at the ends of the text if nothing is shown.
// It stops at a progress bar.
void ShowNeighbours(const Material& material, int64_t budget, Layout& layout) {
  struct Edge {
    // The step starts at this cut.
    size_t from = 0;
    int direction = 0;
  };
  const std::vector<Cut>& cuts = material.cuts;
  std::deque<Edge> edges;
  for (const auto& [from, to] : layout.gaps()) {
    edges.push_back({from, 1});
    edges.push_back({to - 1, -1});
  }
  for (; !edges.empty(); edges.pop_front()) {
    const auto [from, direction] = edges.front();
    if (from >= cuts.size() || !cuts[from].is_loaded || layout.IsShown(from, from + 1)) continue;
    if (cuts[from].is_progress) continue;
    // A line is cut only if there is room for a useful part of it.
    constexpr int64_t kUsefulBytes = 256;
    const bool cuts_line = cuts[direction > 0 ? from : from + 1].starts_line &&
                           !cuts[direction > 0 ? from + 1 : from].starts_line;
    const int64_t reserve = cuts_line ? std::min(kUsefulBytes, budget / 8) : 0;
    if (layout.size() + layout.CostOfShowing(from, from + 1) + reserve > budget) continue;
    layout.Show(from, from + 1);
    edges.push_back({from + direction, direction});
  }
}

}  // namespace

void Select(const Material& material, int64_t budget, Layout& layout) {
  ShowBestRuns(material, budget, layout);
  ShowBestChoices(material, budget, layout);
  FillSmallGaps(material, layout);
  ShowNeighbours(material, budget, layout);
  FillSmallGaps(material, layout);
}

}  // namespace perch
