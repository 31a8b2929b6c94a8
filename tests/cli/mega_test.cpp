#include <cstdlib>

#include "support/command.hpp"

namespace ferry::test {
namespace {

/// A folder with a root, an intermediate under it, and "model.mega".
class Publisher : public TempDir {
 public:
  Publisher() {
    issue("root", "", elliptic, authority);
    issue("middle", "root", elliptic, authority);
    ferry_ok({"convert", fixture("small.safetensors"), *this / "model.mega", "-o", "checksum=none"});
  }

  static constexpr const char* elliptic = "ec -pkeyopt ec_paramgen_curve:P-256";
  static constexpr const char* authority = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign";
  static constexpr const char* code_signing = "-addext keyUsage=digitalSignature -addext extendedKeyUsage=codeSigning";

  /// Makes NAME.key and NAME.pem.
  void issue(const std::string& name, const std::string& issuer, const std::string& key,
             const std::string& uses) const {
    openssl("req -config /dev/null -x509 -noenc -days 2 -subj /CN=" + name + " -newkey " + key + " -keyout " + name +
            ".key -out " + name + ".pem " + uses +
            (issuer.empty() ? "" : " -CA " + issuer + ".pem -CAkey " + issuer + ".key"));
  }

  void openssl(const std::string& arguments) const {
    const int status = std::system(("cd '" + path() + "' && openssl " + arguments + " 2>openssl.log").c_str());
    REQUIRE_MESSAGE(status == 0, read_file(*this / "openssl.log"));
  }

  Outcome run(const Names& arguments) const { return run_ferry(arguments, {.folder = path()}); }

  Outcome sign(const Names& more = {}, const std::string& key = "leaf.key") const {
    Names arguments{"sign", "model.mega", "--key", key, "--cert", "leaf.pem", "--chain", "middle.pem"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return run(arguments);
  }

  /// What verify says. The test fails unless it ends with this status.
  std::string verify(int status, const std::string& roots = "root.pem") const {
    const Outcome outcome = run({"verify", "model.mega", "--trust", roots});
    CHECK_MESSAGE(outcome.status == status, (outcome.out + outcome.err));
    return outcome.out + outcome.err;
  }

  void edit_model(std::string_view from, std::string_view to) const {
    write("model.mega", replaced(read_file(*this / "model.mega"), from, to));
  }
};

TEST_CASE("mega: each algorithm signs and is trusted under its root alone") {
  const Publisher dir;
  CHECK_CONTAINS(dir.verify(1), "is unsigned");
  dir.issue("stranger", "", Publisher::elliptic, Publisher::authority);
  for (const std::string algorithm : {"ecdsa", "rsa-pss", "rsa-pkcs1"}) {
    dir.issue("leaf", "middle", algorithm == "ecdsa" ? Publisher::elliptic : "rsa:2048", Publisher::code_signing);
    CHECK(dir.sign({"-o", "algorithm=" + algorithm, "-o", "model-id=" + algorithm}).status == 0);
    CHECK_CONTAINS(dir.verify(0), "trusted: 'CN=leaf' signed the header and the payload as model '" + algorithm + "'");
    CHECK_CONTAINS(dir.verify(1, "stranger.pem"), "is not trusted");
  }
  CHECK_CONTAINS(dir.run({"verify", "model.mega"}).out, "unchecked without --trust");
  CHECK_CONTAINS(dir.verify(2, "leaf.key"), "hold no certificate");
}

TEST_CASE("mega: a signature covers the header and the payload") {
  const Publisher dir;
  dir.issue("leaf", "middle", Publisher::elliptic, Publisher::code_signing);
  REQUIRE(dir.sign().status == 0);
  const std::string sound = read_file(dir / "model.mega");
  const auto extents = bytes_of<std::uint64_t>;
  const std::string name_length = bytes_of<std::uint32_t>({1});
  const std::vector<std::pair<std::string, std::string>> edits{{name_length + 'a', name_length + 'z'},
                                                               {"F32", "I32"},
                                                               {extents({3, 2}), extents({2, 3})},
                                                               {"unknown", "another"}};
  for (const auto& [from, to] : edits) {
    dir.edit_model(from, to);
    CHECK_CONTAINS(dir.verify(1), "names, shapes, dtypes, offsets or metadata have changed since it was signed");
    dir.write("model.mega", sound);
  }
  dir.verify(0);
  dir.edit_model(bytes_of<float>({4, 5}), bytes_of<float>({5, 4}));
  CHECK_CONTAINS(dir.verify(1), "the payload has changed since it was signed");
}

TEST_CASE("mega: the verdict on a signature of release 1.0 says that it covers only the payload") {
  const std::string stored = fixture("../frozen/1.0/stored/");
  const Outcome outcome = ferry_ok({"verify", stored + "signed.mega", "--trust", stored + "signer.pem"});
  CHECK_CONTAINS(outcome.out, "signed only the payload");
  CHECK_CONTAINS(outcome.out, "names, shapes, dtypes, offsets and metadata are unsigned");
}

TEST_CASE("mega: a signature holds only in its time and a conversion drops it") {
  const Publisher dir;
  dir.issue("leaf", "middle", Publisher::elliptic, Publisher::code_signing);
  REQUIRE(dir.sign({"-o", "valid-from=0", "-o", "valid-days=31"}).status == 0);
  CHECK_CONTAINS(dir.verify(1), "expired on 1970-02-01 00:00 UTC");
  REQUIRE(dir.sign({"-o", "valid-from=32503680000"}).status == 0);
  CHECK_CONTAINS(dir.verify(1), "not valid before 3000-01-01");
  CHECK_CONTAINS(dir.run({"convert", "model.mega", "copy.mega"}).err, "a conversion drops it");
  CHECK_CONTAINS(dir.run({"verify", "copy.mega", "--trust", "root.pem"}).out, "is unsigned");
}

TEST_CASE("mega: a refused signing leaves the file as it was") {
  const Publisher dir;
  const std::string before = read_file(dir / "model.mega");
  dir.issue("leaf", "middle", Publisher::elliptic, "-addext keyUsage=digitalSignature");
  CHECK_CONTAINS(dir.sign().err, "not meant for code signing");
  dir.issue("leaf", "middle", Publisher::elliptic, Publisher::code_signing);
  CHECK_CONTAINS(dir.sign({}, "root.key").err, "does not belong to the certificate of 'CN=leaf'");
  CHECK_CONTAINS(dir.sign({}, "leaf.pem").err, "cannot read the private key");
  CHECK_CONTAINS(dir.sign({"-o", "algorithm=rsa-pss"}).err, "needs an RSA key");
  CHECK_CONTAINS(dir.sign({"-o", "model-id=two\nlines"}).err, "is not one line");
  CHECK(read_file(dir / "model.mega") == before);
}

TEST_CASE("mega: an encrypted key takes its password from the environment") {
  const Publisher dir;
  dir.issue("leaf", "middle", Publisher::elliptic, Publisher::code_signing);
  dir.openssl("pkey -in leaf.key -aes256 -passout pass:sesame -out locked.key");
  CHECK_CONTAINS(dir.sign({}, "locked.key").err, "-o password-env=NAME");
  ferry_ok({"sign", "model.mega", "--key", "locked.key", "--cert", "leaf.pem", "--chain", "middle.pem", "-o",
            "password-env=WORD"},
           {.folder = dir.path(), .before_exec = [] { ::setenv("WORD", "sesame", 1); }});
  dir.verify(0);
}

TEST_CASE("mega: a model folder becomes shards with an index that describes the model") {
  const TempDir dir;
  dir.write("tiny/model.safetensors", read_file(fixture("small.safetensors")));
  dir.write("tiny/config.json", R"({"model_type": "demo", "text_config": {"hidden_size": 3}})");
  dir.write("tiny/tokenizer.json", R"({"model": {"type": "BPE", "vocab": {"b": 1, "a": 0}, "merges": [["a", "b"]]}})");
  ferry_ok({"convert", dir / "tiny", dir / "out/", "--to", "mega", "--max-shard-size", "32"});
  CHECK(dir.names("out") == Names{"config.json", "model-00001-of-00002.mega", "model-00002-of-00002.mega",
                                  "model.mega.index.json", "tokenizer.json"});
  const std::string index = read_file(dir / "out/model.mega.index.json");
  for (const char* part :
       {R"("general.name":"tiny")", R"("demo.embedding_length":3)", R"("tokenizer.tokens":["a","b"])",
        R"("tokenizer.merges":["a b"])", R"("model-00002-of-00002.mega":"model-00002-of-00002.mega")"})
    CHECK_CONTAINS(index, part);

  const Outcome inspected = ferry_ok({"inspect", "--json", dir / "out"});
  CHECK_CONTAINS(inspected.out, R"("warnings":[])");
  CHECK_CONTAINS(inspected.out, "tokenizer.merges");
  CHECK(inspected.out.find("mega.") == std::string::npos);

  dir.write("out/model.mega.index.json", replaced(index, R"("shards":{)", R"("shards":{"extra.mega":"extra.mega",)"));
  CHECK_CONTAINS(run_ferry({"verify", dir / "out"}).out, "lists shard 'extra.mega' but puts no tensor there");
}

TEST_CASE("mega: a folder always gets an index and a damaged tokenizer does not stop it") {
  const TempDir dir;
  dir.write("tiny/model.safetensors", read_file(fixture("small.safetensors")));
  dir.write("tiny/tokenizer.json", R"({"model": {"vocab": {"a": 5}}})");
  CHECK_CONTAINS(ferry_ok({"convert", dir / "tiny", dir / "out/", "--to", "mega"}).err,
                 "left out the tokenizer metadata");
  CHECK(dir.names("out") == Names{"model-00001-of-00001.mega", "model.mega.index.json", "tokenizer.json"});
}

TEST_CASE("mega: a nested checkpoint comes back whole from shards") {
  const TempDir dir;
  ferry_ok({"convert", fixture("checkpoint.pt"), dir / "direct/out.pt"});
  ferry_ok({"convert", fixture("checkpoint.pt"), dir / "shards/", "--to", "mega", "--max-shard-size", "64",
            "--with-values"});
  ferry_ok({"convert", dir / "shards", dir / "back/out.pt"});
  CHECK(read_file(dir / "back/out.pt") == read_file(dir / "direct/out.pt"));
}

}  // namespace
}  // namespace ferry::test
