// Makes calls out of arbitrary bytes. The test feeds it seeded ones; libFuzzer can feed it its own.
#include <cfloat>
#include <cstring>

#include "lib/stats/random.h"
#include "tests/server/core_fixture.h"

namespace optatlas {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Fills messages of any type, leaning towards values that get past validation.
class Chooser {
 public:
  explicit Chooser(absl::string_view bytes) : bytes_(bytes) {}

  bool exhausted() const { return bytes_.empty(); }

  uint8_t Byte() { return Raw<uint8_t>(); }

  template <typename T>
  T Make() {
    T message;
    Fill(message, 0);
    return message;
  }

  double Real() {
    const uint8_t kind = Byte();
    if (kind < 32) return Raw<double>();
    return kind < 96 ? OneOf<double>({0, -1, 1e308, 1e99, DBL_TRUE_MIN, NAN, INFINITY})
                     : Byte() / 256.0;
  }

  int64_t Integer() {
    const uint8_t kind = Byte();
    if (kind < 16) return Raw<int64_t>();
    return kind < 64 ? OneOf<int64_t>({-1, INT32_MAX, INT64_MAX, INT64_MIN, 100'000}) : Byte() % 8;
  }

  std::string Text() {
    return OneOf<const char*>({"a", "a", "b", "id-a", "", "sgd", "adam", "gd", "lr_up", "lr_down",
                               "lr_cooldown", "batch_double", "switch_adam", "no_action",
                               "rollback", "'\"%s\n"});
  }

 private:
  template <typename T>
  T Raw() {
    T value{};
    const size_t size = std::min(sizeof value, bytes_.size());
    if (size > 0) std::memcpy(&value, bytes_.data(), size);
    bytes_.remove_prefix(size);
    return value;
  }

  template <typename T>
  T OneOf(std::initializer_list<T> values) {
    return values.begin()[Byte() % values.size()];
  }

  void Fill(Message& message, int depth) {
    const auto* type = message.GetDescriptor();
    for (int count = Byte() % 5; count > 0 && depth < 5 && type->field_count() > 0; --count) {
      Set(message, type->field(Byte() % type->field_count()), depth);
    }
  }

  void Set(Message& message, const FieldDescriptor* field, int depth) {
    using R = google::protobuf::Reflection;
    const R& reflection = *message.GetReflection();
    const auto put = [&]<typename T>(void (R::*set)(Message*, const FieldDescriptor*, T) const,
                                     void (R::*add)(Message*, const FieldDescriptor*, T) const,
                                     auto value) {
      (reflection.*(field->is_repeated() ? add : set))(&message, field, static_cast<T>(value));
    };
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return put(&R::SetInt32, &R::AddInt32, Integer());
      case FieldDescriptor::CPPTYPE_INT64:
        return put(&R::SetInt64, &R::AddInt64, Integer());
      case FieldDescriptor::CPPTYPE_UINT32:
        return put(&R::SetUInt32, &R::AddUInt32, Integer());
      case FieldDescriptor::CPPTYPE_UINT64:
        return put(&R::SetUInt64, &R::AddUInt64, Integer());
      case FieldDescriptor::CPPTYPE_ENUM:
        return put(&R::SetEnumValue, &R::AddEnumValue, Integer());
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return put(&R::SetDouble, &R::AddDouble, Real());
      case FieldDescriptor::CPPTYPE_BOOL:
        return put(&R::SetBool, &R::AddBool, Byte() % 2);
      case FieldDescriptor::CPPTYPE_STRING:
        return field->is_repeated() ? reflection.AddString(&message, field, Text())
                                    : reflection.SetString(&message, field, Text());
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return Fill(field->is_repeated() ? *reflection.AddMessage(&message, field)
                                         : *reflection.MutableMessage(&message, field),
                    depth + 1);
      default:
        return;
    }
  }

  absl::string_view bytes_;
};

// A stretch of a plausible run with a few wild values.
v1::StreamRequest MakeBatch(Chooser& choose, int64_t& step) {
  std::vector<Point> points = SamplePoints(choose.Byte(), 1 + choose.Byte());
  if (choose.Byte() < 40) step = choose.Integer();
  const auto column = static_cast<v1::Column>(1 + choose.Byte() % kColumnCount);
  const double value = choose.Real();
  const size_t first_wild = choose.Byte();
  for (size_t i = 0; i < points.size(); ++i) {
    points[i].step = step += step < INT64_MAX ? 1 : 0;
    if (i >= first_wild) points[i].Set(column, value);
  }
  return BatchRequest(0, points);
}

void Query(Core& core, Chooser& choose) {
  const auto about_a_run = [&](auto request) {
    if (choose.Byte() > 20) request.set_run("a");
    return request;
  };
  const auto about_both = [&](auto request) {
    for (const char* run : {"a", "b"}) request.add_runs(run);
    return request;
  };
  switch (choose.Byte() % 12) {
    case 0:
      return queries::Compare(core, about_both(choose.Make<v1::CompareRequest>())).IgnoreError();
    case 1:
      return queries::Portfolio(core, about_both(choose.Make<v1::PortfolioRequest>()))
          .IgnoreError();
    case 2:
      return queries::ListRuns(core, choose.Make<v1::ListRunsRequest>()).IgnoreError();
    case 3:
      return queries::DeleteRun(core, choose.Make<v1::RunRequest>()).IgnoreError();
    case 4:
      return queries::ListAuditRecords(core, choose.Make<v1::ListAuditRecordsRequest>())
          .IgnoreError();
    case 5:
      return queries::GetAuditRecord(core, choose.Make<v1::AuditRecordRequest>()).IgnoreError();
    case 6:
      return queries::ReadTrace(core, about_a_run(choose.Make<v1::ReadTraceRequest>()),
                                [](const v1::Batch&) { return true; })
          .IgnoreError();
    default:
      return queries::Recommend(core, about_a_run(choose.Make<v1::DiagnoseRequest>()))
          .IgnoreError();
  }
}

// Whatever is asked, the server must stay healthy, and its whole audit log verify and replay.
// Returns how many records there were.
uint64_t Exercise(absl::string_view bytes) {
  const ScratchFolder folder = Must(ScratchFolder::Create());
  const auto core = Must(Core::Start({.data = folder.path()}));
  Chooser choose(bytes);
  std::shared_ptr<FakeStream> streams[3];
  int64_t steps[3] = {};
  for (int calls = 0; calls < 24 && !choose.exhausted(); ++calls) {
    const int action = choose.Byte() % 8, w = choose.Byte() % 3;
    if (!streams[w] || action == 0) {
      v1::StreamRequest open = OpenRequest(w == 2 ? "b" : "a", std::to_string(choose.Byte() % 4));
      open.mutable_open()->set_rank(w % 2);
      open.mutable_open()->set_ranks(w == 1 ? 2 : 1 + choose.Byte() / 200);
      open.mutable_open()->MergeFrom(choose.Make<v1::Open>());
      (streams[w] = std::make_shared<FakeStream>(*core))->Post(open);
    } else if (action <= 4) {
      v1::StreamRequest request =
          action <= 2 ? MakeBatch(choose, steps[w]) : choose.Make<v1::StreamRequest>();
      if (choose.Byte() > 10) request.set_offset(streams[w]->acknowledged());
      streams[w]->Post(request);
    } else {
      Query(*core, choose);
    }
    Must(core->recorder().Do([](Ingest&, absl::Time) { return absl::OkStatus(); }));
  }
  const v1::Verification chain = Must(queries::VerifyAudit(*core, {}));
  if (!chain.intact()) throw std::runtime_error(chain.problem());
  for (uint64_t id = 1; id <= chain.records(); ++id) {
    const v1::Replay replay = Must(core->reporter().Replay(id));
    if (replay.verdict() == v1::REPLAY_DIFFERS) throw std::runtime_error(replay.detail());
  }
  return chain.records();
}

TEST(Handlers, SurviveArbitraryCalls) {
  uint64_t records = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    std::string bytes(600, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random.Next());
    EXPECT_NO_THROW(records += Exercise(bytes)) << "seed " << seed;
  }
  EXPECT_GT(records, 60);
}

}  // namespace
}  // namespace optatlas

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  optatlas::Exercise({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
