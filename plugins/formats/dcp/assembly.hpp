// Putting the state together from one .metadata file, or from each rank's.
#pragma once

#include <unordered_map>

#include "data_files.hpp"
#include "pieces/cuts.hpp"

namespace ferry::dcp {

class Assembly {
 public:
  /// `folder` is empty, or ends in a slash.
  Assembly(Catalog& catalog, std::string folder, pieces::Repeats repeats)
      : catalog_(catalog), folder_(std::move(folder)), has_replicas_(repeats == pieces::Repeats::replicas) {}

  /// Of a box or value that several files list, the first counts. The others must equal it, unless the first file is
  /// that of the rank which the user chose.
  void add(Metadata metadata, const Source& file, bool is_chosen = false);
  bool has(std::string_view name) const { return by_name_.contains(name); }
  /// Adds what another file holds, as if an item of that name had it in a list.
  void add_listed_value(std::string_view name, ChildCheckpoint value, const Source& file);
  void finish();

  /// How the tensors are cut, if each rank has its own metadata.
  const pieces::Cuts& cuts() const { return cuts_; }

 private:
  /// A value that is no tensor, and the checkpoint with any tensors inside it.
  struct PlainValue {
    Value tree;
    std::optional<ChildCheckpoint> holder = {};
  };

  struct HeldBox {
    std::optional<pieces::Replica> replica;  ///< Empty if --root leaves its tensor out.
    bool is_chosen;
  };

  /// What the first file that lists a name says of it.
  struct Known {
    Entry entry;
    Source file;
    bool is_chosen;
    bool is_uncut;  ///< It is a value, or a tensor of which that rank holds all.
    std::optional<PlainValue> value = {};
    std::map<std::pair<Shape, Shape>, HeldBox> boxes = {};  ///< By origin and extent, if there are replicas.
  };

  /// Null if the entry is something other than the first file says, so that its items are of no use.
  Known* admit(const Entry& entry, bool is_uncut, const Source& file, bool is_chosen);
  void add_piece(Known& known, const Item& item, DataFiles& files, bool is_chosen);
  void add_value(Known& known, const Place& place, DataFiles& files, const Source& file);
  PlainValue read_value(const std::string& name, const Place& place, DataFiles& files);
  /// Gives the catalog the tensors inside a value. Returns what the tree gains, which is nothing outside the root.
  std::optional<Value> take_leaf(Known& known);

  Catalog& catalog_;
  std::string folder_;
  bool has_replicas_;
  pieces::Collector collector_{pieces::Repeats::overlap};
  pieces::Cuts cuts_;
  pieces::Differences differences_;
  std::deque<Known> known_;
  std::unordered_map<std::string_view, Known*> by_name_;
};

}  // namespace ferry::dcp
