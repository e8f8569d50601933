#include "server/store/run_log.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/build_id.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

// Large enough to compress well, and small enough to pack in a millisecond.
constexpr uint64_t kEntriesToPack = 4096;
constexpr int64_t kChunksToPack = 256;

absl::Status InsertChunk(Database& database, RunKey run, uint64_t position, bool packed,
                         ChunkBuilder& builder) {
  const std::string bytes = packed ? Compress(builder.Encode()) : builder.Encode();
  return database.Run("INSERT INTO chunks VALUES (?, ?, ?, ?)",
                      {run, position, packed, Blob{bytes}});
}

}  // namespace

absl::StatusOr<LogAppender> LogAppender::Open(Database& database, RunKey run, uint64_t position) {
  LogAppender appender(run, position);
  static constexpr char kSql[] = R"sql(
    SELECT position FROM chunks WHERE run = ?1 AND position > coalesce(
      (SELECT position FROM chunks WHERE run = ?1 AND packed ORDER BY position DESC LIMIT 1), -1)
    ORDER BY position DESC)sql";
  RETURN_IF_ERROR(database.Query(kSql, {run}, [&](const Row& row) {
    appender.packed_ = row.Integer(0);
    ++appender.loose_chunks_;
    return absl::OkStatus();
  }));
  return appender;
}

EntrySink& LogAppender::sink() {
  if (!unstored_) unstored_ = std::make_unique<ChunkBuilder>();
  return *unstored_;
}

absl::Status LogAppender::Flush(Database& database, uint64_t position) {
  if (position == stored_) return absl::OkStatus();
  const std::unique_ptr<ChunkBuilder> builder = std::move(unstored_);
  const bool large = position - stored_ >= kEntriesToPack / 4;
  if (large) RETURN_IF_ERROR(Pack(database));
  RETURN_IF_ERROR(InsertChunk(database, run_, stored_, large, *builder));
  stored_ = position;
  if (large) {
    packed_ = position;
  } else if (++loose_chunks_ >= kChunksToPack || stored_ - packed_ >= kEntriesToPack) {
    return Pack(database);
  }
  return absl::OkStatus();
}

absl::Status LogAppender::Pack(Database& database) {
  if (loose_chunks_ == 0) return absl::OkStatus();
  ChunkBuilder builder;
  const absl::Status read = ScanLog(database, run_, packed_, stored_, builder);
  const uint64_t first = std::exchange(packed_, stored_);
  loose_chunks_ = 0;
  // Damaged chunks stay as they are, for readers to report, and must not stop other runs' commits.
  if (!read.ok()) return absl::OkStatus();
  RETURN_IF_ERROR(
      database.Run("DELETE FROM chunks WHERE run = ? AND position >= ?", {run_, first}));
  return InsertChunk(database, run_, first, /*packed=*/true, builder);
}

absl::Status ScanLog(Database& database, RunKey run, uint64_t first, uint64_t end,
                     EntrySink& sink) {
  // Chunks may be packed between reads, so each read finds its place by position.
  static constexpr char kSql[] = R"sql(
    SELECT position, packed, chunk FROM chunks
    WHERE run = ?1 AND position < ?3
      AND position >= (SELECT max(position) FROM chunks WHERE run = ?1 AND position <= ?2)
    ORDER BY position LIMIT 32)sql";
  struct Stored {
    uint64_t position;
    bool packed;
    std::string bytes;
  };
  while (first < end) {
    // Copied out, so that a slow sink does not keep the read open.
    std::vector<Stored> chunks;
    RETURN_IF_ERROR(database.Query(kSql, {run, first, end}, [&](const Row& row) {
      chunks.push_back({static_cast<uint64_t>(row.Integer(0)), row.Integer(1) != 0, row.Text(2)});
      return absl::OkStatus();
    }));
    if (chunks.empty()) return absl::NotFoundError("the run's points have been deleted");
    for (Stored& chunk : chunks) {
      uint64_t count = 0;
      if (chunk.packed) {
        ASSIGN_OR_RETURN(chunk.bytes, Decompress(chunk.bytes));
      }
      if (chunk.position <= first) {
        ASSIGN_OR_RETURN(
            count, DecodeChunk(chunk.bytes, first - chunk.position, end - chunk.position, sink));
      }
      if (count == 0 || chunk.position + count <= first) {
        return absl::DataLossError(absl::StrCat("the run's stored log lacks entry ", first));
      }
      first = chunk.position + count;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<FoldedRun> FoldedRun::Saved(Database& database, RunKey run, uint64_t position) {
  FoldedRun folded;
  RETURN_IF_ERROR(database.Query(
      "SELECT position, saved FROM saved_runs WHERE run = ? AND build = ? AND position <= ?",
      {run, absl::string_view(BuildId()), position}, [&](const Row& row) {
        // It is only a cache: if it is damaged, the log is read from its start.
        storage::SavedRun saved;
        const absl::StatusOr<std::string> bytes = Decompress(row.Bytes(1));
        if (bytes.ok() && saved.ParseFromString(*bytes) &&
            folded.state_
                .Restore(saved.state(), saved.settings(),
                         {saved.marks().begin(), saved.marks().end()})
                .ok()) {
          folded.sealer_ = Sealer::Restore(saved.sealer());
          folded.position_ = folded.saved_position_ = row.Integer(0);
        }
        return absl::OkStatus();
      }));
  return folded;
}

absl::Status FoldedRun::Save(Database& database, RunKey run) {
  storage::SavedRun saved;
  saved.set_state(std::string(state_.Bytes()));
  *saved.mutable_settings() = state_.settings();
  saved.mutable_marks()->Add(state_.marks().begin(), state_.marks().end());
  *saved.mutable_sealer() = sealer_.Save();
  saved_position_ = position_;
  return database.Run(
      "REPLACE INTO saved_runs VALUES (?, ?, ?, ?)",
      {run, absl::string_view(BuildId()), position_, Blob{Compress(saved.SerializeAsString())}});
}

void FoldedRun::Add(const Origin& origin, const Point& point) {
  ++position_;
  sealer_.Add(origin, point, *this);
}

bool FoldedRun::Repeats(const storage::Span& entry) const {
  const v1::Mark& mark = entry.mark();
  const auto& marks = state_.marks();
  return entry.ranks() > 1 && std::any_of(marks.begin(), marks.end(), [&](const v1::Mark& made) {
           return made.step() == mark.step() &&
                  made.SerializeAsString() == mark.SerializeAsString();
         });
}

void FoldedRun::Add(const storage::Span& entry) {
  ++position_;
  if (entry.has_seal_through()) return sealer_.SealThrough(entry.seal_through(), *this);
  if (sealer_.Superseded(OriginOf(entry))) return;
  if (entry.has_settings()) state_.Update(entry.settings());
  if (entry.has_mark() && !Repeats(entry)) state_.Add(entry.mark());
}

}  // namespace optatlas
