// The ranks of MPI_COMM_WORLD, on a communicator of their own.
#include "ferry/plugin.hpp"

#include <mpi.h>

#include <climits>
#include <thread>

#include "ferry/executor.hpp"

namespace ferry {
namespace {

void require(int status, const char* action) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> cause{};
  int length = 0;
  MPI_Error_string(status, cause.data(), &length);
  throw Error(Errc::io, concat("MPI could not ", action, ": ", cause.data()),
              "another rank may have died; nothing was published");
}

class Mpi final : public Executor {
 public:
  Mpi() = default;
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;

  // Finalising waits for every rank, so one that has lost step just leaves, and mpirun ends the others.
  ~Mpi() override {
    int has_ended = 0;
    MPI_Finalized(&has_ended);
    if (has_ended != 0 || !is_in_step_) return;
    if (ranks_ != MPI_COMM_NULL) MPI_Comm_free(&ranks_);
    if (has_started_it_) MPI_Finalize();
  }

  Place join() override {
    if (!is_in_step_) throw Error(Errc::io, "an earlier exchange with the other ranks was cut short");
    if (ranks_ == MPI_COMM_NULL) start();
    int rank = 0;
    require(MPI_Comm_rank(ranks_, &rank), "number this rank");
    require(MPI_Comm_size(ranks_, &rank_count_), "count the ranks");
    return {std::uint32_t(rank), std::uint32_t(rank_count_)};
  }

  std::vector<std::string> exchange(std::string_view message, const std::function<void()>& keep_waiting) override {
    is_in_step_ = false;
    size_ = message.size();
    sizes_.assign(std::size_t(rank_count_), 0);
    MPI_Request request = MPI_REQUEST_NULL;
    require(MPI_Iallgather(&size_, 1, MPI_UINT64_T, sizes_.data(), 1, MPI_UINT64_T, ranks_, &request),
            "reach the other ranks");
    // A blocking call would spin on a processor that the ranks still at work need.
    for (int is_done = 0; is_done == 0; std::this_thread::sleep_for(std::chrono::microseconds{200})) {
      require(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), "wait for the other ranks");
      if (is_done == 0) keep_waiting();
    }
    std::vector<int> counts;
    std::vector<int> starts;
    std::uint64_t total = 0;
    for (const std::uint64_t size : sizes_) {
      starts.push_back(int(total));
      counts.push_back(int(size));
      total = checked_add(total, size);
    }
    if (total > INT_MAX) throw Error(Errc::limit, "the ranks' messages are too large for MPI", "use fewer ranks");
    std::string all(total, '\0');
    require(MPI_Allgatherv(message.data(), int(size_), MPI_BYTE, all.data(), counts.data(), starts.data(), MPI_BYTE,
                           ranks_),
            "exchange messages");
    is_in_step_ = true;
    std::vector<std::string> messages(sizes_.size());
    for (std::size_t rank = 0; rank < messages.size(); ++rank)
      messages[rank] = all.substr(std::size_t(starts[rank]), sizes_[rank]);
    return messages;
  }

 private:
  void start() {
    int has_begun = 0;
    int has_ended = 0;
    MPI_Initialized(&has_begun);
    MPI_Finalized(&has_ended);
    if (has_ended != 0)
      throw Error(Errc::invalid_argument, "MPI has been finalised",
                  "to use it from several contexts, call MPI_Init yourself first");
    if (has_begun == 0) {
      int provided = 0;
      require(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "start");
      has_started_it_ = true;
    }
    require(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_), "join the other ranks");
    require(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN), "set up its errors");
  }

  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_count_ = 0;
  bool has_started_it_ = false;
  bool is_in_step_ = true;
  // Members, because MPI may still write to them after a wait was given up.
  std::uint64_t size_ = 0;
  std::vector<std::uint64_t> sizes_;
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  plugin.add_executor({.name = "mpi", .summary = "Shares a save among the ranks of mpirun", .priority = 100},
                      std::make_shared<ferry::Mpi>());
}
