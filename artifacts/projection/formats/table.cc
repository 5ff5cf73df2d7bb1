// Tables: CSV, TSV, aligned columns, Markdown and box-drawn.

#include <optional>

#include "absl/strings/ascii.h"
#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/projectors.h"
#include "artifacts/projection/formats/records.h"

namespace perch::formats {
namespace {

constexpr size_t kMaxColumns = 256;
constexpr size_t kMaxTitleLines = 6;
constexpr size_t kMinRows = 12;
// As separators: any run of blanks, and a run of two or more.
constexpr absl::string_view kBlanks = " ";
constexpr absl::string_view kGutter = "  ";

using Cells = std::vector<absl::string_view>;

// The last of `most` cells takes the rest of the row.
void Split(absl::string_view row, absl::string_view separator, size_t most, Cells& cells) {
  cells.clear();
  const bool is_aligned = separator[0] == ' ';
  const bool has_quotes = separator == "," || separator == ";";
  if (is_aligned) row = Trim(row);
  size_t begin = 0;
  bool quoted = false;
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i] == '"' && has_quotes) quoted = !quoted;
    if (row[i] != separator[0] || quoted) continue;
    if (separator.size() > 1 && !absl::StartsWith(row.substr(i), separator)) continue;
    if (cells.size() + 1 == most) break;
    cells.push_back(Trim(row.substr(begin, i - begin)));
    begin = i + (is_aligned ? Indent(row.substr(i)) : separator.size());
    i = begin - 1;
  }
  cells.push_back(Trim(row.substr(begin)));
}

// A border, or the line under the header.
bool IsRule(absl::string_view row) {
  return std::ranges::none_of(row, IsNameByte) && ContainsAny(row, {"--", "==", "──", "━━", "══"});
}

bool IsHeader(const Cells& cells) {
  size_t names = 0;
  for (const absl::string_view cell : cells) {
    if (cell.empty()) continue;
    if (cell.size() > 48 || IsDigit(cell[0]) || ContainsAny(cell, {": ", "::", "=", ";", "{"})) {
      return false;
    }
    ++names;
  }
  return names >= 2;
}

// Whether most `cells` of `row` start or end where their `names` do in `header`.
bool LinesUp(absl::string_view row, const Cells& cells, absl::string_view header,
             const Cells& names) {
  size_t aligned = 0;
  for (size_t i = 0; i < cells.size(); ++i) {
    const size_t cell = cells[i].data() - row.data();
    const size_t name = names[i].data() - header.data();
    if (cell == name || cell + cells[i].size() == name + names[i].size()) ++aligned;
  }
  return aligned * 2 > cells.size();
}

struct Layout {
  absl::string_view separator;
  size_t columns = 0;
  // Counted among the lines that are not blank.
  size_t header = 0;
};

std::optional<Layout> FindLayout(const Specimen& specimen, absl::string_view separator,
                                 size_t header) {
  const auto& lines = specimen.lines;
  Cells cells;
  Split(lines[header], separator, kMaxColumns, cells);
  if (!IsHeader(cells)) return std::nullopt;
  const size_t columns = cells.size();
  const bool is_aligned = separator[0] == ' ';
  const bool is_underlined = IsRule(lines[header + 1]);
  // Any sentence splits at blanks or commas, so those need a surer sign of a header.
  if (is_aligned && !is_underlined &&
      (columns < 3 || std::ranges::any_of(
                          cells,
                          [](absl::string_view cell) {
                            return std::ranges::none_of(cell, IsUpper) ||
                                   std::ranges::any_of(cell, absl::ascii_islower);
                          }))) {
    return std::nullopt;
  }
  if (!is_aligned && !is_underlined && header > 0) return std::nullopt;

  const Cells names = cells;
  size_t rows = 0;
  size_t regular = 0;
  size_t like_header = 0;
  size_t askew = 0;
  for (size_t i = header + 1; i < lines.size(); ++i) {
    if (IsRule(lines[i])) continue;
    Split(lines[i], separator, separator == kBlanks ? columns : kMaxColumns, cells);
    ++rows;
    if (cells.size() == columns ||
        (separator == kGutter && cells.size() + 1 == columns && columns > 4)) {
      ++regular;
    }
    if (is_aligned && cells.size() == columns && !LinesUp(lines[i], cells, lines[header], names))
      ++askew;
    if (!names[0].empty() && cells[0] == names[0]) ++like_header;
    if (rows == 64 && regular < 32) return std::nullopt;
  }
  const size_t percent = specimen.window.failed || separator == kBlanks ? 98 : 92;
  if (rows < kMinRows || regular * 100 < rows * percent || like_header * 10 > rows ||
      askew * 3 > rows) {
    return std::nullopt;
  }
  return Layout{separator, columns, header};
}

class TableProjector final : public Projector {
 public:
  explicit TableProjector(Layout layout) : layout_(layout) {}

  absl::string_view format() const override { return "table"; }

  void Choose(const Window& window, std::vector<Pick>& picks) override {
    records_.Start(window, picks);
    Cells cells;
    for (size_t i = 0; i < window.lines.size(); ++i) {
      const Line& line = window.lines[i];
      const absl::string_view text = TextOf(window, i);
      if (Trim(text).empty()) continue;
      const size_t number = lines_++;
      if (IsRule(text)) continue;
      Split(text, layout_.separator, layout_.separator == kBlanks ? layout_.columns : kMaxColumns,
            cells);
      if (number < layout_.header) {
        PickLine(window, i, 0.1F, picks);
      } else if (number == layout_.header) {
        PickLine(window, i, 4, picks);
        for (const absl::string_view name : cells) keys_.push_back(KeyFor(name));
      } else if (cells.size() == layout_.columns) {
        records_.Open(Records::Kind::kObject, {}, line.begin, line.begin);
        for (size_t column = 0; column < cells.size(); ++column) {
          AddCell(keys_[column], cells[column], line, window);
        }
        records_.Close(line.end);
      } else {
        // A broken row, a total or a message.
        const float value = Fading(misfits_++, 2) * (SoundsAlarming(text) ? 2.0F : 0.8F);
        if (value > 0.005F) PickLine(window, i, value, picks);
      }
    }
    records_.Finish();
    if (window.is_last()) PickLine(window, window.lines.size() - 1, 0.1F, picks);
  }

 private:
  // Two columns may have one name.
  Key KeyFor(absl::string_view name) const {
    Key key = Key::Named(name);
    key.hash = keys_.size() + 1;
    return key;
  }

  void AddCell(Key key, absl::string_view cell, const Line& line, const Window& window) {
    if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"') {
      cell = cell.substr(1, cell.size() - 2);
    }
    // A row is shown whole unless it is long, and its cells can be placed in the raw bytes.
    if (line.text.size() <= window.budget / 4 || line.end - line.begin > line.text.size() + 2) {
      records_.Add(key, cell, line.begin, line.end);
    } else {
      const size_t begin = line.begin + (cell.data() - line.text.data());
      records_.Add(key, cell, begin, begin + cell.size());
    }
  }

  const Layout layout_;
  std::vector<Key> keys_;
  Records records_;
  size_t lines_ = 0;
  size_t misfits_ = 0;
};

}  // namespace

std::unique_ptr<Projector> RecogniseTable(const Specimen& specimen) {
  if (specimen.lines.size() < kMaxTitleLines + kMinRows) return nullptr;
  if (specimen.looks_like_log && specimen.window.failed) return nullptr;
  for (size_t header = 0; header < kMaxTitleLines; ++header) {
    for (const absl::string_view separator :
         Words{"│", "┃", "|", "\t", ",", ";", kGutter, kBlanks}) {
      if (const std::optional<Layout> layout = FindLayout(specimen, separator, header)) {
        return std::make_unique<TableProjector>(*layout);
      }
    }
  }
  return nullptr;
}

}  // namespace perch::formats
