// The command line's grammar. This is the only file that compiles CLI11.
#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "ferry/ferry.h"
#include "terminal.hpp"

namespace ferry::cli {
namespace {

constexpr const char* overview_footer = R"(Examples:
  ferry convert model.pt model.safetensors
  ferry inspect model.safetensors
  ferry convert --help

Exit status: 0 success, 1 a finding, 2 an error.)";

constexpr const char* convert_footer = R"(Examples:
  ferry convert model.pt model.safetensors
  ferry convert last.ckpt model.safetensors --root state_dict --dtype bf16
  ferry convert old-model/ new-model/ --max-shard-size 2GB
  ferry convert model.safetensors bin-model/ --to pt
  cat model.pt | ferry convert - - --to safetensors > model.safetensors)";

constexpr const char* inspect_footer = R"(Examples:
  ferry inspect model.safetensors
  ferry inspect last.ckpt --root state_dict
  ferry inspect my-model/ --json)";

constexpr const char* verify_footer = R"(Examples:
  ferry verify model.pt
  ferry verify my-model/ --finite
  ferry verify model.mega --trust roots.pem

Exit status: 0 nothing is wrong, 1 a finding, 2 it could not be examined.)";

constexpr const char* sign_footer = R"(Examples:
  ferry sign model.mega --key key.pem --cert cert.pem
  ferry sign my-model/ --key key.pem --cert cert.pem --chain intermediates.pem)";

constexpr const char* scan_footer = R"(Examples:
  ferry scan model.pt
  ferry scan downloads/ --strict --allow argparse.Namespace

Exit status: 0 clean, 1 a global is denied (or inert, with --strict), 2 a file could not be read to its end.)";

constexpr const char* plugins_footer = R"(Examples:
  ferry plugins
  ferry plugins --plugin ./my_format.so --json
  ferry plugins check ./my_format.so)";

constexpr const char* check_footer = R"(Examples:
  ferry plugins check ./my_format.so
  ferry plugins check ./my_reader.so small.my other.my
  ferry plugins check torch-zip -o protocol=4 --json

Exit status: 0 it conforms, 1 a check failed, 2 it could not be checked.)";

class Grammar {
 public:
  Grammar() {
    app_.set_version_flag("--version", concat("ferry ", ferry_version()));
    app_.footer(overview_footer);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(28);
    add_common(app_);

    CLI::App& converting = add_verb("convert", "Convert a checkpoint to another format, dtype or sharding",
                                    convert_footer, [this] { return convert(common_, source_, destination_); });
    add_source(converting);
    add_selection(converting);
    add_destination(converting);
    add_edits(converting);

    CLI::App& inspecting = add_verb("inspect", "List a checkpoint's tensors, from its headers alone", inspect_footer,
                                    [this] { return inspect(common_, source_); });
    add_source(inspecting);
    add_selection(inspecting);

    add_verify();
    add_sign();
    add_source(add_verb("scan", "List the globals of every pickle in a file or folder, with their verdicts",
                        scan_footer, [this] { return scan(common_, source_); }));
    add_plugins();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      std::string command = "ferry";
      for (auto verbs = app_.get_subcommands(); !verbs.empty(); verbs = verbs.front()->get_subcommands())
        command += ' ' + verbs.front()->get_name();
      throw Error(Errc::invalid_argument, error.what(), concat("see '", command, " --help'"));
    }
    if (chosen_) return chosen_();
    print_to_error_stream(app_.help());
    return exit_error;
  }

  bool wants_json() const { return common_.json; }

 private:
  static CLI::Option* add_list(CLI::App& verb, const char* name, std::vector<std::string>& values, const char* type,
                               const char* help) {
    return verb.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
  }

  void add_common(CLI::App& verb) {
    verb.add_flag("--json", common_.json, "Print the result as JSON");
    verb.add_flag("-q,--quiet", common_.quiet, "Print no progress, summary or notes");
    verb.add_option_function<std::vector<std::string>>(
            "--plugin",
            [this](const auto& paths) { common_.plugins.insert(common_.plugins.end(), paths.begin(), paths.end()); },
            "Also load this plugin, or those in this folder")
        ->type_name("PATH")
        ->allow_extra_args(false);
  }

  CLI::App& add_verb(const char* name, const char* summary, const char* footer, const std::function<int()>& action) {
    CLI::App& verb = *app_.add_subcommand(name, summary);
    verb.footer(footer);
    verb.callback([this, action] { chosen_ = action; });
    add_common(verb);
    return verb;
  }

  void add_source(CLI::App& verb) {
    verb.add_option("SRC", source_.path, "A file, an index, a folder, or - for standard input")
        ->required()
        ->type_name("");
    verb.add_option("--from", source_.format, "Its format, if the content is not to decide")->type_name("FORMAT");
    add_list(verb, "-i", source_.settings, "KEY=VALUE", "A reading option; 'ferry plugins' lists them");
    add_list(verb, "--allow", common_.allowed, "MODULE.NAME", "Treat this pickle global as a known data type");
    verb.add_flag("--strict", common_.strict, "Refuse unknown pickle globals too");
    add_list(verb, "--limit", common_.limits, "NAME=N", "Set header-bytes, tensors, rank, depth, objects or expansion");
  }

  void add_selection(CLI::App& verb) {
    verb.add_option("--root", source_.root, "Take only this subtree, such as state_dict")->type_name("KEY");
    add_list(verb, "--map-location", source_.location_map, "[FROM=]TO", "Retag devices: cpu, or cuda:1=cuda:0");
    verb.add_flag("--no-verify", source_.no_verify, "Do not check checksums");
  }

  void add_destination(CLI::App& verb) {
    verb.add_option("DST", destination_.path,
                    "A file, whose suffix picks the format; a folder; or - for standard output")
        ->required()
        ->type_name("");
    verb.add_option("--to", destination_.format, "The format to write (in a folder, safetensors by default)")
        ->type_name("FORMAT");
    add_list(verb, "-o", destination_.settings, "KEY=VALUE", "A writing option; 'ferry plugins' lists them");
    verb.add_option("--dtype", destination_.dtype, "Cast floating-point tensors to f64, f32, f16 or bf16")
        ->type_name("TYPE");
    verb.add_option("--max-shard-size", destination_.max_shard_size,
                    "Tensor bytes per file (in a folder, 5GB by default)")
        ->type_name("SIZE");
    verb.add_option("--threads", common_.threads, "Threads (by default one per processor, up to 8)")
        ->type_name("N")
        ->check(CLI::Range(1, 1024).description(""));
    verb.add_option("--memory", common_.memory, "Memory for data in flight (48MiB by default)")->type_name("SIZE");
    verb.add_flag("-f,--force", destination_.force, "Replace an existing checkpoint");
    verb.add_flag("--sync", destination_.sync, "Return only once the output would survive a power loss");
    verb.add_flag("--dry-run", destination_.dry_run, "Print the files, sizes and names, and write nothing");
    verb.add_option("--report", destination_.report_file, "Account in JSON for every input tensor")->type_name("FILE");
    verb.add_flag("--resume", destination_.resume,
                  "Continue an interrupted conversion, and keep this one's work if it is");
    verb.add_option("--companions", source_.companions, "Take config and tokenizer files from this model")
        ->type_name("DIR");
    verb.add_option("--layout-like", destination_.layout_like, "Put each tensor in the shard that this index names")
        ->type_name("INDEX");
    verb.add_option("--ranks", destination_.ranks, "Cut the tensors among this many ranks")->type_name("N");
    add_list(verb, "--split", destination_.splits, "GLOB=AXIS",
             "With --ranks: cut these tensors along this axis, or 'none'");
    verb.add_option("--executor", destination_.executor, "Share the work among processes, as under mpirun with 'mpi'")
        ->type_name("NAME");
  }

  void add_edits(CLI::App& verb) {
    EditArguments& edits = destination_.edits;
    add_list(verb, "--include", edits.includes, "GLOB", "Take only the tensors that match");
    add_list(verb, "--exclude", edits.excludes, "GLOB", "Leave out the tensors that match");
    add_list(verb, "--strip-prefix", edits.stripped_prefixes, "PREFIX", "Take this off the front of names");
    add_list(verb, "--rename", edits.renames, "REGEX=TEXT", "Replace matches in names");
    verb.add_option("--add-prefix", edits.added_prefix, "Put this before every name")->type_name("PREFIX");
    add_list(verb, "--lora", edits.adapters, "PATH[:STRENGTH]", "Fold in a LoRA adapter");
    verb.add_flag("--skip-unmatched", edits.skips_unmatched, "Leave out adapter tensors that cannot be folded");
    verb.add_option("--tied", edits.tied, "Keep every name of a tied tensor (the default), or one")
        ->type_name("keep|drop");
    add_list(verb, "--keep", edits.kept, "GLOB", "Do not cast the tensors that match");
    verb.add_flag("--cast-all", edits.casts_all, "Also narrow scales, and F32 tensors among 16-bit ones");
    verb.add_option("--on-overflow", edits.on_overflow, "For a value too large for the dtype (error by default)")
        ->type_name("error|saturate|inf");
    add_list(verb, "--metadata", edits.metadata, "KEY=VALUE", "Set a metadata key");
  }

  void add_verify() {
    CLI::App& verb = add_verb("verify", "Read all of a checkpoint, and check its structure, checksums and signatures",
                              verify_footer, [this] { return verify(common_, source_, checks_); });
    add_source(verb);
    verb.add_flag("--finite", checks_.finite, "Also look for NaN and infinity");
    verb.add_option("--trust", checks_.trust_file, "Require a signature under one of these root certificates")
        ->type_name("ROOTS.pem");
  }

  void add_sign() {
    CLI::App& verb = add_verb("sign", "Append a signature to each file of a checkpoint", sign_footer,
                              [this] { return sign(common_, source_, signer_); });
    add_source(verb);
    verb.add_option("--key", signer_.key_file, "The private key")->type_name("KEY.pem")->required();
    verb.add_option("--cert", signer_.certificate_file, "Its certificate, which intermediates may follow")
        ->type_name("CERT.pem")
        ->required();
    verb.add_option("--chain", signer_.chain_file, "Intermediate certificates")->type_name("CHAIN.pem");
    add_list(verb, "-o", signer_.settings, "KEY=VALUE", "A signing option; 'ferry plugins' lists them");
  }

  void add_plugins() {
    CLI::App& listing = add_verb("plugins", "List the plugins and their options, or check one", plugins_footer, [this] {
      const bool is_check = app_.get_subcommand("plugins")->got_subcommand("check");
      return is_check ? check_plugin(common_, conformance_) : list_plugins(common_);
    });
    CLI::App& verb = *listing.add_subcommand("check", "Run the conformance suite on a plugin");
    verb.footer(check_footer);
    add_common(verb);
    verb.add_option("PLUGIN", conformance_.plugin, "A shared object's path, or an installed plugin's name")
        ->required()
        ->type_name("");
    verb.add_option("SAMPLE", conformance_.samples, "Small, sound files or folders in its format")->type_name("");
    add_list(verb, "-i", conformance_.read_settings, "KEY=VALUE", "A reading option to check it with");
    add_list(verb, "-o", conformance_.write_settings, "KEY=VALUE", "A writing option to check it with");
    verb.add_option("--timeout", conformance_.timeout_seconds, "When one step counts as hung (30 by default)")
        ->type_name("SECONDS")
        ->check(CLI::Range(1, 86400).description(""));
  }

  CLI::App app_{"Converts model checkpoints, without running any code in them.", "ferry"};
  CommonArguments common_;
  SourceArguments source_;
  DestinationArguments destination_;
  VerifyArguments checks_;
  SignArguments signer_;
  CheckArguments conformance_;
  std::function<int()> chosen_;
};

int run(int argc, char** argv) {
  Grammar grammar;
  int status = exit_error;
  try {
    check(guard([&] {
      status = grammar.run(argc, argv);
      flush_output();
    }));
  } catch (const Error& error) {
    print_error(error, grammar.wants_json());
    return exit_error;
  }
  return status;
}

}  // namespace
}  // namespace ferry::cli

int main(int argc, char** argv) try { return ferry::cli::run(argc, argv); } catch (...) {
  return ferry::cli::exit_error;
}
