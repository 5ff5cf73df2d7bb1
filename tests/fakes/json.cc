#include "tests/fakes/json.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace perch::fakes {

std::string Dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json ParseOrDiscard(std::string_view text) {
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

const Json& At(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(std::string(key));
  return found == object.end() ? kNull : *found;
}

std::string Text(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

std::string Variable(const std::string& name) {
  const char* value = secure_getenv(name.c_str());
  return value == nullptr ? "" : value;
}

Json Environment() {
  Json environment = Json::object();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    environment[variable.first] = variable.second;
  }
  return environment;
}

Json ReadJsonOrDiscard(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return ParseOrDiscard(text.str());
}

absl::StatusOr<Json> ReadJsonList(const std::string& path) {
  std::ifstream file(path);
  if (!file) return absl::ErrnoToStatus(errno, "cannot read " + path);
  try {
    Json list = Json::parse(file);
    if (list.is_array()) return list;
    return absl::InvalidArgumentError(path + ": a script is a JSON list");
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(absl::StrCat(path, ": ", error.what()));
  }
}

absl::Status AppendJsonLine(const std::string& path, const Json& value) {
  const std::string line = Dump(value) + "\n";
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot open " + path);
  const ssize_t written = write(fd, line.data(), line.size());
  const int error = written < 0 ? errno : ENOSPC;
  close(fd);
  if (std::cmp_equal(written, line.size())) return absl::OkStatus();
  return absl::ErrnoToStatus(error, "cannot write " + path);
}

Fields::Fields(Json object) : object_(std::move(object)) {
  if (!object_.is_object()) Fail("expected an object");
}

std::optional<Json> Fields::Any(const std::string& name) {
  known_.insert(name);
  if (!object_.contains(name)) return std::nullopt;
  return std::make_optional(object_.at(name));
}

std::optional<std::string> Fields::String(const std::string& name) {
  const std::optional<Json> value = Any(name);
  if (!value) return std::nullopt;
  if (value->is_string()) return value->get<std::string>();
  Fail(absl::StrCat("\"", name, "\" must be a string"));
  return std::nullopt;
}

std::optional<bool> Fields::Bool(const std::string& name) {
  const std::optional<Json> value = Any(name);
  if (!value) return std::nullopt;
  if (value->is_boolean()) return value->get<bool>();
  Fail(absl::StrCat("\"", name, "\" must be true or false"));
  return std::nullopt;
}

std::optional<uint64_t> Fields::Integer(const std::string& name, uint64_t min, uint64_t max) {
  const std::optional<Json> value = Any(name);
  if (!value) return std::nullopt;
  if (value->is_number_unsigned()) {
    const auto number = value->get<uint64_t>();
    if (number >= min && number <= max) return number;
  }
  Fail(absl::StrCat("\"", name, "\" must be an integer from ", min, " to ", max));
  return std::nullopt;
}

std::optional<double> Fields::Seconds(const std::string& name) {
  constexpr double kDay = 86400;
  const std::optional<Json> value = Any(name);
  if (!value) return std::nullopt;
  if (value->is_number()) {
    const auto seconds = value->get<double>();
    if (seconds >= 0 && seconds <= kDay) return seconds;
  }
  Fail(absl::StrCat("\"", name, "\" must be a number from 0 to ", kDay));
  return std::nullopt;
}

std::string Fields::RequiredString(const std::string& name) {
  Require(name);
  return String(name).value_or("");
}

void Fields::Require(const std::string& name) {
  if (!object_.contains(name)) Fail(absl::StrCat("\"", name, "\" is missing"));
}

void Fields::Fail(std::string_view problem) {
  status_.Update(absl::InvalidArgumentError(std::string(problem)));
}

absl::Status Fields::Finish() const {
  if (!object_.is_object()) return status_;
  // A misspelt field explains a missing one, so it is reported first.
  for (const auto& field : object_.items()) {
    if (!known_.contains(field.key())) {
      return absl::InvalidArgumentError(absl::StrCat(
          "unknown field ", Dump(field.key()),
          "; the fields are: ", known_.empty() ? "none" : absl::StrJoin(known_, ", ")));
    }
  }
  return status_;
}

}  // namespace perch::fakes
