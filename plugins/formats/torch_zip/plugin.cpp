#include "ferry/plugin.hpp"

#include "loader.hpp"
#include "torch/dump.hpp"
#include "writer.hpp"

FERRY_PLUGIN(plugin) {
  plugin.add_format<ferry::torch_zip::Loader, ferry::torch_zip::Writer>(
      {.name = "torch-zip",
       .summary = "torch.save since 1.6, and TorchScript",
       .priority = 110,
       .options = {{"byteorder", "little|big|native", "The byte order of a file that records none (default little)",
                    FERRY_OPTION_READ},
                   ferry::torch::protocol_option,
                   {"crc", "true|false", "Compute each record's CRC-32 (default true)", FERRY_OPTION_WRITE},
                   {"byteorder-record", "true|false", "Record the byte order (default true)", FERRY_OPTION_WRITE},
                   {"alignment", "BYTES", "Start each storage on a multiple of this (default 64)",
                    FERRY_OPTION_WRITE}}},
      {.suffixes = ".pt .pth .bin .ckpt .pth.tar .pt.tar",
       .traits = ferry::torch::torch_traits | FERRY_HOLDS_METADATA,
       .folder_file_name = "pytorch_model.bin"});
}
