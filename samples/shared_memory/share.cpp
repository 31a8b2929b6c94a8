// Puts a checkpoint's tensors into shared memory through the embedding API, lists them, and keeps them there until
// standard input gives a line or ends.
#include <iostream>

#include "ferry/ferry.hpp"

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: share PATH/TO/shm.so CHECKPOINT PREFIX\n";
    return 2;
  }
  ferry::Context context;
  context.load_plugins(argv[1]);
  ferry::Checkpoint checkpoint = context.open(argv[2]);

  std::size_t count = 0;
  checkpoint.map_locations([&](const ferry::TensorInfo&) { return ferry::concat("shm:/", argv[3], '-', count++); });

  std::vector<ferry::Buffer> buffers;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    buffers.push_back(checkpoint.load(index));
    const ferry::TensorInfo tensor = checkpoint.tensor(index);
    std::cout << tensor.location << ' ' << ferry::printable(tensor.name) << ' ' << ferry::printable(tensor.dtype.name)
              << ferry::shape_text(tensor.shape) << '\n';
  }
  std::cout << "press Enter to release them\n" << std::flush;
  std::cin.get();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
