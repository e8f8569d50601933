#include "client/readers/json_source.h"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/readers/number.h"

namespace optatlas {
namespace {

// Python writes NaN and Infinity bare.
constexpr unsigned kParseFlags = rapidjson::kParseNanAndInfFlag |
                                 rapidjson::kParseNumbersAsStringsFlag |
                                 rapidjson::kParseTrailingCommasFlag;

// A string such as "3/10", or a padded number.
bool ParseRatio(absl::string_view text, Field& field) {
  const std::pair<absl::string_view, absl::string_view> ratio =
      absl::StrSplit(text, absl::MaxSplits('/', 1));
  if (!ParseNumber(absl::StripAsciiWhitespace(ratio.first), field)) return false;
  if (!ratio.second.empty() && !absl::SimpleAtoi(ratio.second, &field.total)) return false;
  field.total = std::max<int64_t>(field.total, 0);
  return true;
}

// RapidJSON's stream over a line, or over all of an input.
class Stream {
 public:
  using Ch = char;

  explicit Stream(absl::string_view line) : window_(line) {}
  explicit Stream(Input& input) : input_(&input), line_(input.line_number() + 1) {}

  char Peek() {
    if (window_.empty() && input_ != nullptr && !too_long()) {
      window_ = input_->Peek(1);
      input_->Skip(window_.size());
    }
    return window_.empty() ? '\0' : window_.front();
  }
  char Take() {
    const char c = Peek();
    if (window_.empty()) return c;
    window_.remove_prefix(1);
    ++offset_;
    line_ += c == '\n' ? 1 : 0;
    if (c == 'I') negative_ = last_ == '-';
    last_ = c;
    return c;
  }
  size_t Tell() const { return offset_; }

  // Required, but only for parsing in place.
  char* PutBegin() { return nullptr; }
  void Put(char) {}
  size_t PutEnd(char*) { return 0; }

  void EndToken() { token_offset_ = offset_; }
  bool too_long() const { return offset_ - token_offset_ > kMaxLineBytes; }
  int64_t line() const { return line_; }

  // The value of a bare NaN or Infinity that was just taken, whose text RapidJSON does not keep.
  absl::string_view NonFinite() const {
    if (last_ == 'N') return "nan";
    if (last_ == 'f' || last_ == 'y') return negative_ ? "-inf" : "inf";
    return "";
  }

 private:
  Input* input_ = nullptr;
  absl::string_view window_;
  size_t offset_ = 0;
  size_t token_offset_ = 0;
  int64_t line_ = 1;
  char last_ = 0;
  bool negative_ = false;
};

// Flattens JSON into records, with {"a": {"b": 1}} as "a/b". In a document, each item of an
// outermost list is a record, and what lies outside the lists is a last one, of settings.
class RecordBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, RecordBuilder> {
 public:
  using Emit = std::function<void(const Record&)>;

  // `emit` is null for a single line.
  RecordBuilder(Names& names, Emit emit) : names_(names), emit_(std::move(emit)) {}

  // Returns the cause of a failure, or "". `outer` gets what is in no list.
  std::string Parse(Stream& stream, Record& outer) {
    stream_ = &stream;
    outer_ = &outer;
    outer.clear();
    levels_.clear();
    path_.clear();
    item_depth_ = 0;
    evaluation_ = lists_losses_ = false;
    const rapidjson::ParseResult result = reader_.Parse<kParseFlags>(stream, *this);
    error_ = result.Code();
    if (stream.too_long()) {
      return absl::StrCat("a value is longer than the limit of ", kMaxLineBytes >> 20, " MiB");
    }
    if (levels_.size() > kMaxJsonDepth) {
      return absl::StrCat("the JSON nests deeper than the limit of ", kMaxJsonDepth);
    }
    if (lists_losses_) return "the loss is a list; write one record for each step";
    if (result.IsError()) {
      return absl::StrCat("the JSON is ", stream.Peek() == '\0' ? "cut off" : "damaged", " (",
                          absl::StripSuffix(rapidjson::GetParseError_En(error_), "."), ")");
    }
    Close(outer);
    return "";
  }

  bool text_follows() const { return error_ == rapidjson::kParseErrorDocumentRootNotSingular; }

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON dispatches by name.
  bool Default() { return Value(""); }
  bool RawNumber(const char* text, rapidjson::SizeType size, bool) {
    const absl::string_view special = stream_->NonFinite();
    return Value(special.empty() ? absl::string_view(text, size) : special);
  }
  bool String(const char* text, rapidjson::SizeType size, bool) {
    if (NamesTheSplit(path_) && IsEvaluationWord({text, size})) evaluation_ = true;
    return Value({text, size});
  }
  bool Key(const char* text, rapidjson::SizeType size, bool) {
    stream_->EndToken();
    path_.resize(levels_.back().path_size);
    if (!path_.empty()) path_ += '/';
    path_.append(text, std::min<size_t>(size, Names::kMaxLength + 1));
    return true;
  }
  bool StartObject() { return Start(false); }
  bool StartArray() { return Start(true); }
  bool EndObject(rapidjson::SizeType) { return End(); }
  bool EndArray(rapidjson::SizeType) { return End(); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  struct Level {
    bool is_list = false;
    size_t path_size = 0;
    size_t items = 0;
  };

  bool Start(bool is_list) {
    stream_->EndToken();
    if (emit_ && item_depth_ == 0 && !levels_.empty() && levels_.back().is_list) {
      item_depth_ = levels_.size() + 1;
      item_.clear();
      list_path_ = std::exchange(path_, "");
      evaluation_ = false;
    }
    levels_.push_back({is_list, path_.size()});
    return levels_.size() <= kMaxJsonDepth;
  }

  bool End() {
    stream_->EndToken();
    path_.resize(levels_.back().path_size);
    if (levels_.size() == item_depth_) {
      item_depth_ = 0;
      path_ = list_path_;
      Close(item_);
      emit_(item_);
    }
    levels_.pop_back();
    if (!levels_.empty()) ++levels_.back().items;
    return true;
  }

  bool Value(absl::string_view text) {
    stream_->EndToken();
    if (levels_.empty()) return true;
    const size_t position = levels_.back().items++;
    absl::string_view name = path_;
    if (levels_.back().is_list && levels_.size() == 2 && item_depth_ == 2) {
      static constexpr absl::string_view kTensorBoardExport[] = {"wall time", "step", "value"};
      name = position < 3 ? kTensorBoardExport[position] : "";
    } else if (levels_.back().is_list && position > 0) {
      // Of a list, such as a rate for each group, the first value counts. Losses must not be lost.
      const Name& list = names_[names_.Find(name)];
      lists_losses_ = list.meaning.role == Role::kLoss && list.meaning.rank < kLossPart;
      return !lists_losses_;
    }
    Field field;
    if (!ParseNumber(text, field) && !ParseRatio(text, field)) return true;
    field.name = names_.Find(name);
    const Name& known = names_[field.name];
    const bool is_setting =
        known.meaning.role == Role::kPlannedSteps || known.meaning.role == Role::kStepsAveraged;
    if (emit_ && item_depth_ == 0 && !is_setting) return true;
    Record& record = item_depth_ == 0 ? *outer_ : item_;
    // The split may be named later in the record, and with it this may become a wanted name.
    if (field.name != 0 && record.size() < Names::kMaxNames) record.push_back(field);
    return true;
  }

  // In a record such as {"mode": "val", "iter": 250, "loss": 1}, the loss is not the training loss,
  // and "iter" counts the batches of the evaluation.
  void Close(Record& record) {
    if (std::exchange(evaluation_, false)) {
      for (Field& field : record) {
        const Name& name = names_[field.name];
        const bool is_counter = name.meaning.role == Role::kEpoch ||
                                (name.meaning.role == Role::kStep && name.meaning.rank <= 2);
        if (is_counter || name.asked_as_objective) continue;
        field.name = name.meaning.role == Role::kStep
                         ? 0
                         : names_.Find(absl::StrCat(kEvaluationPrefix, name.text));
      }
    }
    std::erase_if(record, [&](const Field& field) { return !names_[field.name].wanted; });
  }

  Names& names_;
  Emit emit_;
  rapidjson::Reader reader_;
  rapidjson::ParseErrorCode error_ = rapidjson::kParseErrorNone;
  Stream* stream_ = nullptr;
  Record* outer_ = nullptr;
  Record item_;
  size_t item_depth_ = 0;  // The number of levels in the open item and around it, or 0.
  std::vector<Level> levels_;
  std::string path_;
  std::string list_path_;
  bool evaluation_ = false;
  bool lists_losses_ = false;
};

class JsonLinesSource : public FileSource {
 public:
  JsonLinesSource(std::unique_ptr<Input> file, Names& names)
      : FileSource(std::move(file)), builder_(names, nullptr) {}

  Format format() const override { return Format::kJson; }

  absl::StatusOr<bool> Next(Record& record) override {
    while (const std::optional<absl::string_view> line = input().NextLine()) {
      if (absl::StripAsciiWhitespace(*line).empty()) continue;
      Stream stream(*line);
      const std::string failure = builder_.Parse(stream, record);
      if (failure.empty()) return true;
      // The last line of a job that was killed may be cut off.
      if (input().line_has_end() || stream.Peek() != '\0') {
        return ErrorHere(failure);
      }
    }
    return End();
  }

 private:
  RecordBuilder builder_;
};

// RapidJSON cannot pause, so the records wait in a temporary file.
class JsonDocumentSource : public FileSource {
 public:
  struct Heading {
    int64_t line = 0;
    size_t fields = 0;
  };

  JsonDocumentSource(std::unique_ptr<Input> file, ScratchFile records, Record settings)
      : FileSource(std::move(file)), records_(std::move(records)), settings_(std::move(settings)) {
    std::fseek(records_.get(), 0, SEEK_SET);
  }

  Format format() const override { return Format::kJson; }

  absl::StatusOr<bool> Next(Record& record) override {
    if (!std::exchange(gave_settings_, true)) {
      record = settings_;
      return true;
    }
    if (std::fread(&heading_, sizeof(heading_), 1, records_.get()) != 1) return false;
    record.resize(heading_.fields);
    if (std::fread(record.data(), sizeof(Field), record.size(), records_.get()) != record.size()) {
      return ErrorHere("cannot read a temporary file");
    }
    return true;
  }

  void Rewind() override {
    std::fseek(records_.get(), 0, SEEK_SET);
    gave_settings_ = false;
  }

  absl::Status ErrorHere(absl::string_view cause) const override {
    return absl::InvalidArgumentError(
        absl::StrCat(input().name(), ", line ", heading_.line, ": ", cause));
  }

  bool Outdated() const override {
    return input().Rewritten() || (!input().is_pipe() && input().size() != input().bytes_read());
  }

 private:
  ScratchFile records_;
  Record settings_;
  bool gave_settings_ = false;
  Heading heading_;
};

}  // namespace

std::unique_ptr<Source> MakeJsonLinesSource(std::unique_ptr<Input> input, Names& names) {
  return std::make_unique<JsonLinesSource>(std::move(input), names);
}

absl::StatusOr<std::unique_ptr<Source>> MakeJsonDocumentSource(std::unique_ptr<Input>& input,
                                                               Names& names) {
  ScratchFile records(std::tmpfile(), &std::fclose);
  if (!records) return absl::ErrnoToStatus(errno, "cannot make a temporary file");
  Stream stream(*input);
  RecordBuilder builder(names, [&](const Record& record) {
    if (record.empty()) return;
    const JsonDocumentSource::Heading heading{stream.line(), record.size()};
    std::fwrite(&heading, sizeof(heading), 1, records.get());
    std::fwrite(record.data(), sizeof(Field), record.size(), records.get());
  });
  Record settings;
  const std::string failure = builder.Parse(stream, settings);
  if (!input->status().ok()) return input->status();
  if (builder.text_follows()) {
    if (stream.Peek() != '`') return nullptr;  // Otherwise it is the end of a Markdown fence.
  } else if (!failure.empty()) {
    const bool unfinished = input->may_grow() && stream.Peek() == '\0' && !stream.too_long();
    return absl::Status(
        unfinished ? absl::StatusCode::kUnavailable : absl::StatusCode::kInvalidArgument,
        absl::StrCat(input->name(), ", line ", stream.line(), ": ", failure));
  }
  if (std::fflush(records.get()) != 0 || std::ferror(records.get()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write a temporary file");
  }
  return std::make_unique<JsonDocumentSource>(std::move(input), std::move(records),
                                              std::move(settings));
}

}  // namespace optatlas
