// JSON that is read in place, so that one value can be replaced and every other byte kept.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace perch {

// A value inside a JsonDocument, or nothing. One of another type than asked for reads as missing.
class JsonSpan {
 public:
  // Values lie in the order of the text, so each is followed by all that it contains.
  struct Node {
    absl::string_view key;
    absl::string_view raw;
    // Itself, and those inside it.
    uint32_t count = 1;
  };

  class Iterator {
   public:
    Iterator(const Node* node, bool descends) : node_(node), descends_(descends) {}
    JsonSpan operator*() const { return JsonSpan(node_); }
    void operator++() { node_ += descends_ ? 1 : node_->count; }
    bool operator!=(const Iterator& other) const { return node_ != other.node_; }

   private:
    const Node* node_;
    bool descends_;
  };
  struct Range {
    Iterator begin() const { return {first, descends}; }
    Iterator end() const { return {last, descends}; }

    const Node* first;
    const Node* last;
    bool descends;
  };

  JsonSpan() = default;
  explicit JsonSpan(const Node* node) : node_(node) {}

  // Neither missing nor null.
  explicit operator bool() const { return node_ != nullptr && node_->raw != "null"; }
  bool is_string() const { return Starts('"'); }
  bool is_array() const { return Starts('['); }
  bool is_object() const { return Starts('{'); }
  bool is_true() const { return raw() == "true"; }

  // Of several members with one name, the last.
  JsonSpan operator[](absl::string_view key) const;
  // An array's items or an object's members.
  Range children() const { return {node_ + (node_ != nullptr ? 1 : 0), after(), false}; }
  // Itself and everything inside it.
  Range all() const { return {node_, after(), true}; }

  // Its name in its object.
  absl::string_view key() const { return node_ != nullptr ? node_->key : ""; }
  // Its part of the document's text.
  absl::string_view raw() const { return node_ != nullptr ? node_->raw : ""; }
  // A string between its quotes, escapes and all. For names and keywords, which have none.
  absl::string_view word() const { return is_string() ? raw().substr(1, raw().size() - 2) : ""; }
  // A string, decoded. One with half a surrogate pair is returned with its escapes.
  std::string Text() const;
  // Whether a string has NUL, U+FFFD or half a surrogate pair, as output that was not text does.
  bool LooksBinary() const;
  // Zero unless it is a whole number that could count something.
  uint64_t Count() const;

  // Equal for values that mean the same, however they are spaced, escaped or ordered. Members that
  // are named `ignored` do not count. It guards against faults, not against an adversary.
  uint64_t Fingerprint(absl::string_view ignored = {}) const;

 private:
  bool Starts(char first) const { return node_ != nullptr && node_->raw[0] == first; }
  const Node* after() const { return node_ != nullptr ? node_ + node_->count : nullptr; }

  const Node* node_ = nullptr;
};

// Owns a text and the values in it. Safe to read from any thread.
class JsonDocument {
 public:
  explicit JsonDocument(std::string text);
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;

  const std::string& text() const { return text_; }
  // Missing unless the text is one JSON object in UTF-8, at most 200 deep and of at most a million
  // values.
  JsonSpan root() const { return JsonSpan(nodes_.empty() ? nullptr : nodes_.data()); }
  // The string that the byte at `offset` lies in, if any.
  JsonSpan StringAt(size_t offset) const;

 private:
  class Reader;

  std::string text_;
  std::vector<JsonSpan::Node> nodes_;
  std::deque<std::string> decoded_keys_;
};

// `text` as a JSON string. Invalid UTF-8 becomes U+FFFD.
std::string JsonQuote(absl::string_view text);

// Mixes a further value into a fingerprint. The order matters.
uint64_t MixFingerprint(uint64_t fingerprint, uint64_t value);
uint64_t FingerprintOf(absl::string_view bytes);

}  // namespace perch
