#include "ferry/plugin.hpp"

#include <openssl/evp.h>

namespace ferry {
namespace {

constexpr std::uint64_t block_bytes = 128 << 10;

void require(bool succeeded) {
  if (!succeeded) throw Error(Errc::plugin, "OpenSSL cannot compute SHA-256", "check OpenSSL's configuration");
}

class Sha256 final : public Digest {
 public:
  std::uint32_t size() const override { return 32; }

  void compute(const Source& input, std::span<std::byte> digest) const override {
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context{EVP_MD_CTX_new(), EVP_MD_CTX_free};
    require(context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1);
    std::vector<std::byte> block(std::min(input.size(), block_bytes));
    for (std::uint64_t at = 0; at < input.size(); at += block.size()) {
      const std::size_t count = std::min<std::uint64_t>(block.size(), input.size() - at);
      input.read(at, block.data(), count);
      require(EVP_DigestUpdate(context.get(), block.data(), count) == 1);
    }
    require(EVP_DigestFinal_ex(context.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) == 1);
  }
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  plugin.add_digest({.name = "sha256", .summary = "SHA-256, by OpenSSL", .priority = 100},
                    std::make_shared<ferry::Sha256>());
}
