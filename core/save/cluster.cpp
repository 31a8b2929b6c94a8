#include "save/cluster.hpp"

#include "publish/shared_files.hpp"
#include "publish/staging.hpp"
#include "save/fingerprint.hpp"
#include "save/group.hpp"

namespace ferry::core {
namespace {

std::uint64_t number_in(std::string_view text) { return parse_number<std::uint64_t>(text).value_or(0); }

class ClusterSave {
 public:
  ClusterSave(const Checkpoint& source, const SaveRequest& request)
      : source_(source),
        request_(request),
        budget_(source.context().budget),
        workers_(budget_, request.on_progress),
        group_(source.context(), request.executor, workers_) {}

  ferry_save_result run() {
    const std::vector<std::string> plans = group_.together([this] { return lay_out(); });
    for (std::size_t rank = 1; rank < plans.size(); ++rank) {
      if (plans[rank] == plans.front()) continue;
      throw Error(Errc::invalid_argument, concat("rank ", rank, " would write other bytes than rank 0"),
                  "give every rank the same source, options and plugins");
    }
    if (request_.dry_run) return finished(saving_->account());
    const std::string site = group_.together([this] { return group_.leads() ? stage() : ""; }).front();
    const std::vector<std::string> sums = group_.together([&] { return fill(site); });
    auto result = sized<ferry_save_result>();
    const std::string size = group_
                                 .together([&] {
                                   if (group_.leads()) result = publish(sums);
                                   return std::to_string(result.byte_count);
                                 })
                                 .front();
    if (!group_.leads()) result = saving_->account();
    result.byte_count = number_in(size);
    return finished(result);
  }

 private:
  ferry_save_result finished(ferry_save_result result) const {
    result.rank = group_.share().rank;
    return result;
  }

  std::string lay_out() {
    if (!request_.is_on_disk()) throw Error(Errc::invalid_argument, "an executor needs a path to write to");
    if (request_.resume)
      throw Error(Errc::invalid_argument, "a save on an executor cannot be resumed", "leave out --resume");
    Saving::Overrides overrides;
    if (!group_.leads()) {
      overrides.mode = Session::Mode::quiet;
      overrides.destination = [this] {
        auto files = std::make_unique<SharedFiles>();
        shared_files_ = files.get();
        return files;
      };
    }
    saving_.emplace(source_, request_, workers_, overrides);
    return fingerprint_of(*saving_).text;
  }

  /// Tasks must be cut alike everywhere, so the leader's budget for a thread goes with the folder.
  std::string stage() {
    if (saving_->has_encodings())
      saving_->session().note(
          "compressed output is written by rank 0 alone, because each offset depends on the sizes before it");
    workers_.expect(saving_->planned_size() / working_share().rank_count);
    saving_->place(workers_);
    return concat(budget_.block_bytes, '\0', budget_.tile_bytes, '\0', budget_.memory_bytes / budget_.threads, '\0',
                  budget_.waiting_blocks, '\0', saving_->destination().staging()->files().native());
  }

  Share working_share() const { return saving_->has_encodings() ? Share{} : group_.share(); }

  std::string fill(std::string_view site) {
    if (!group_.leads()) {
      if (saving_->has_encodings()) return {};
      const std::vector<std::string_view> fields = split(site, '\0');
      budget_.block_bytes = number_in(fields.at(0));
      budget_.tile_bytes = number_in(fields.at(1));
      budget_.memory_bytes = number_in(fields.at(2)) * budget_.threads;
      budget_.waiting_blocks = number_in(fields.at(3));
      shared_files_->attach(fields.at(4));
      workers_.expect(saving_->planned_size() / group_.share().rank_count);
    }
    workers_.report_now();
    targets_ = saving_->targets();
    execution_.emplace(targets_, workers_);
    execution_->run(working_share());
    if (group_.leads()) return {};
    shared_files_->hand_over(request_.sync || request_.force);
    for (const FilePool::Member* file : source_.arena().files()) file->require_unchanged();
    std::string sums;
    for (const Crc32Sum* sum : execution_->sums()) sums += sum->digest();
    return sums;
  }

  ferry_save_result publish(const std::vector<std::string>& their_sums) {
    const std::vector<Crc32Sum*> sums = execution_->sums();
    for (std::size_t rank = 1; rank < working_share().rank_count; ++rank) {
      std::vector<std::uint32_t> theirs(sums.size());
      if (their_sums[rank].size() != sizeof(std::uint32_t) * sums.size())
        throw Error(Errc::invalid_argument, concat("rank ", rank, " verified other checksums than rank 0"),
                    "give every rank the same options");
      std::copy(their_sums[rank].begin(), their_sums[rank].end(), reinterpret_cast<char*>(theirs.data()));
      for (std::size_t index = 0; index < sums.size(); ++index) sums[index]->merge(theirs[index]);
    }
    execution_->judge();
    return saving_->publish(workers_);
  }

  const Checkpoint& source_;
  const SaveRequest& request_;
  Budget budget_;
  Workers workers_;
  Group group_;
  std::optional<Saving> saving_;
  SharedFiles* shared_files_ = nullptr;
  std::vector<Target> targets_;
  std::optional<Execution> execution_;
};

}  // namespace

ferry_save_result save_on_cluster(const Checkpoint& source, const SaveRequest& request) {
  return ClusterSave{source, request}.run();
}

}  // namespace ferry::core
