// This is the only file that compiles CLI11.
#include "grammar.hpp"

#include <CLI/CLI.hpp>

#include "batch.hpp"
#include "completion.hpp"
#include "ferry/ferry.h"
#include "ferry/url.hpp"
#include "grammar_examples.hpp"
#include "manual.hpp"
#include "terminal.hpp"

namespace ferry::cli {
namespace {

constexpr const char* source_help = "A file, an index, a folder, a URL, or - for standard input";

Syntax syntax_of(const CLI::App& verb) {
  Syntax syntax{verb.get_name(), verb.get_description(), verb.get_footer()};
  for (const CLI::Option* option : verb.get_options()) {
    if (option->get_group().empty()) continue;  // The help hides it too.
    Syntax::Option described{{},
                             option->get_expected_max() == 0 ? "" : option->get_type_name(),
                             option->get_description(),
                             option->get_required(),
                             option->get_items_expected_max() > 1};
    for (const std::string& name : option->get_snames()) described.names.push_back('-' + name);
    for (const std::string& name : option->get_lnames()) described.names.push_back("--" + name);
    if (option->get_positional()) described.names.push_back(option->get_name(true));
    (option->get_positional() ? syntax.operands : syntax.options).push_back(std::move(described));
  }
  for (const CLI::App* inner : verb.get_subcommands({})) syntax.verbs.push_back(syntax_of(*inner));
  return syntax;
}

class Grammar {
 public:
  explicit Grammar(CommonArguments& common) : common_(common) {
    app_.set_version_flag("--version", concat("ferry ", ferry_version()));
    app_.footer(overview_footer);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(28);
    add_common(app_);

    add_verb("convert", "Convert a checkpoint to another format, dtype or sharding", convert_footer,
             &Grammar::define_convert);
    add_verb("merge", "Merge models, by a mergekit recipe or by their paths", merge_footer, &Grammar::define_merge);
    add_verb("inspect", "List a checkpoint's tensors, from its headers alone", inspect_footer,
             &Grammar::define_inspect);
    add_verb("diff", "Compare the names, shapes, dtypes and values of two checkpoints", diff_footer,
             &Grammar::define_diff);
    add_verb("verify", "Read all of a checkpoint, and check its structure, checksums and signatures", verify_footer,
             &Grammar::define_verify);
    add_verb("sign", "Append a signature to each file of a checkpoint", sign_footer, &Grammar::define_sign);
    add_verb("scan", "List the globals of every pickle in a file or folder, with their verdicts", scan_footer,
             &Grammar::define_scan);
    add_verb("plugins", "List the plugins and their options, or check one", plugins_footer, &Grammar::define_plugins);
    add_verb("completion", "Print the script that completes this command in a shell", completion_footer,
             &Grammar::define_completion);
    add_verb("manual", "Print the manual page, as roff", manual_footer, &Grammar::define_manual);
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      throw usage_error(error.what(), whole_syntax(), app_.remaining(true), chosen_verbs());
    }
    if (chosen_) return chosen_();
    print_to_error_stream(app_.help());
    return exit_error;
  }

 private:
  using Definition = void (Grammar::*)(CLI::App&);

  std::vector<std::string> chosen_verbs() const {
    std::vector<std::string> names;
    for (auto verbs = app_.get_subcommands(); !verbs.empty(); verbs = verbs.front()->get_subcommands())
      names.push_back(verbs.front()->get_name());
    return names;
  }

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

  /// Defining every verb's options would take a tenth of the start-up, so `define` runs only when they are needed.
  void add_verb(const char* name, const char* summary, const char* footer, Definition define) {
    CLI::App& verb = *app_.add_subcommand(name, summary);
    verb.footer(footer);
    undefined_verbs_.emplace(&verb, define);
    verb.preparse_callback([this, &verb](std::size_t /*arguments_left*/) { define_once(verb); });
  }

  void define_once(CLI::App& verb) {
    const auto undefined = undefined_verbs_.extract(&verb);
    if (!undefined) return;
    add_common(verb);
    (this->*undefined.mapped())(verb);
  }

  Syntax whole_syntax() {
    while (!undefined_verbs_.empty()) define_once(*undefined_verbs_.begin()->first);
    return syntax_of(app_);
  }

  void set_action(CLI::App& verb, const std::function<int()>& action) {
    verb.callback([this, action] { chosen_ = action; });
  }

  static void add_path(CLI::App& verb, const char* name, std::string& path, const char* help) {
    verb.add_option(name, path, help)->required()->type_name("");
  }

  /// The options that are added from now on stand under this heading in the help.
  static void begin_group(CLI::App& verb, const char* heading) { verb.option_defaults()->group(heading); }

  void add_source(CLI::App& verb) {
    add_path(verb, "SRC", source_.path, source_help);
    add_source_format(verb);
  }

  void add_sources(CLI::App& verb) {
    verb.add_option("SRC", paths_, concat(source_help, "; or several"))->required()->type_name("");
    add_source_format(verb);
  }

  void add_source_format(CLI::App& verb) {
    verb.add_option("--from", source_.format, "Its format, if the content is not to decide")->type_name("FORMAT");
    add_reading(verb);
  }

  void add_globs(CLI::App& verb) {
    add_list(verb, "--include", source_.includes, "GLOB", "Take only the tensors that match");
    add_list(verb, "--exclude", source_.excludes, "GLOB", "Leave out the tensors that match");
  }

  void add_reading(CLI::App& verb) {
    add_list(verb, "-i", source_.settings, "KEY=VALUE", "A reading option; 'ferry plugins' lists them");
    verb.add_flag("--follow-links", source_.follows_links, "Follow symbolic links out of a model's folder");
    add_list(verb, "--allow", common_.allowed, "MODULE.NAME", "Treat this pickle global as a known data type");
    verb.add_flag("--strict", common_.strict, "Refuse unknown pickle globals too");
    add_list(verb, "--limit", common_.limits, "NAME=N", "Set header-bytes, tensors, rank, depth, objects or expansion");
  }

  void add_selection(CLI::App& verb) {
    verb.add_option("--root", source_.root, "Take only this subtree, such as state_dict")->type_name("KEY");
    add_list(verb, "--map-location", source_.location_map, "[FROM=]TO", "Retag devices: cpu, or cuda:1=cuda:0");
    verb.add_flag("--no-verify", source_.no_verify, "Do not check checksums");
  }

  void add_budget(CLI::App& verb) {
    verb.add_option("--threads", common_.threads, "Threads (by default one per processor, up to 8)")
        ->type_name("N")
        ->check(CLI::Range(1, 1024).description(""));
    verb.add_option("--memory", common_.memory, "Memory for data in flight (48MiB by default)")->type_name("SIZE");
  }

  void add_writing(CLI::App& verb) {
    begin_group(verb, "Writing");
    verb.add_option("--to", destination_.format, "The format to write (in a folder, safetensors by default)")
        ->type_name("FORMAT");
    add_list(verb, "-o", destination_.settings, "KEY=VALUE", "A writing option; 'ferry plugins' lists them");
    verb.add_option("--max-shard-size", destination_.max_shard_size,
                    "Tensor bytes per file (in a folder, 5GB by default)")
        ->type_name("SIZE");
    verb.add_flag("-f,--force", destination_.force, "Replace an existing checkpoint");
    verb.add_flag("--with-values", destination_.with_values,
                  "Carry a file's plain values, such as a trainer's settings, in the output's metadata");
    add_list(verb, "--metadata", destination_.edits.metadata, "KEY=VALUE", "Set a metadata key");

    begin_group(verb, "Model folders");
    verb.add_option("--companions", source_.companions, "Take config and tokenizer files from this model")
        ->type_name("DIR");
    add_list(verb, "--config", destination_.config_edits, "KEY=VALUE", "Set a key of the model folder's config");
    verb.add_flag("--partial", destination_.is_partial, "Write a model folder whose weights do not fit its config");

    begin_group(verb, "Distributed checkpoints");
    verb.add_option("--ranks", destination_.ranks, "Cut the tensors among this many ranks")->type_name("N");
    add_list(verb, "--split", destination_.splits, "GLOB=AXIS",
             "With --ranks: cut these tensors along this axis, or 'none'");
    verb.add_option("--layout-like", destination_.layout_like, "Put each tensor in the shard that this index names")
        ->type_name("INDEX");

    begin_group(verb, "Running");
    verb.add_flag("--dry-run", destination_.dry_run, "Print the files, sizes and names, and write nothing");
    verb.add_option("--report", destination_.report_file, "Account in JSON for every input tensor")->type_name("FILE");
    verb.add_flag("--resume", destination_.resume,
                  "Continue an interrupted conversion, or start one that can be continued");
    verb.add_flag("--sync", destination_.sync, "Return only once the output would survive a power loss");
    add_budget(verb);
    verb.add_option("--executor", destination_.executor, "Share the work among processes, as under mpirun with 'mpi'")
        ->type_name("NAME");
  }

  void add_edits(CLI::App& verb) {
    EditArguments& edits = destination_.edits;
    begin_group(verb, "Selecting and renaming");
    add_list(verb, "--include", edits.includes, "GLOB", "Take only the tensors and plain values that match");
    add_list(verb, "--exclude", edits.excludes, "GLOB", "Leave out the tensors and plain values that match");
    add_list(verb, "--strip-prefix", edits.stripped_prefixes, "PREFIX", "Take this off the front of names");
    add_list(verb, "--rename", edits.renames, "REGEX=TEXT", "Replace matches in names");
    verb.add_option("--add-prefix", edits.added_prefix, "Put this before every name")->type_name("PREFIX");
    verb.add_option("--tied", edits.tied, "Keep every name of a tied tensor (the default), or one")
        ->type_name("keep|drop");

    begin_group(verb, "Layouts");
    verb.add_option("--layout", edits.layout, "Name, fuse and order the weights as another library does")
        ->type_name("NAME");
    verb.add_option("--from-layout", edits.from_layout, "The source's layout, if it is not to be detected")
        ->type_name("NAME");
    verb.add_option("--map", edits.map, "Rearrange the weights by a map of your own")->type_name("FILE");
    verb.add_option("--from-map", edits.from_map, "Apply a map in reverse")->type_name("FILE");

    begin_group(verb, "Adapters and transforms");
    add_list(verb, "--lora", edits.adapters, "PATH[:STRENGTH]", "Fold in a LoRA adapter");
    verb.add_flag("--skip-unmatched", edits.skips_unmatched, "Leave out adapter tensors that cannot be folded");
    add_list(verb, "--transform", edits.transforms, "NAME[:KEY=VALUE,...]", "Run a transform plugin");

    begin_group(verb, "Casting and quantising");
    verb.add_option("--dtype", destination_.dtype, "Cast floating-point tensors to this")
        ->type_name("f64|f32|f16|bf16");
    add_list(verb, "--quantize,--quantise", destination_.quantised_types, "[GLOB=]TYPE",
             "Quantise a model, as to Q4_K_M for GGUF or to fp8; or these tensors of it");
    verb.add_option("--imatrix", destination_.importance_matrix, "With --quantize: weigh the errors by this matrix")
        ->type_name("FILE");
    add_list(verb, "--keep", edits.kept, "GLOB", "Do not cast the tensors that match, or quantise them to FP8");
    verb.add_flag("--cast-all", edits.casts_all, "Also narrow scales, and F32 tensors among 16-bit ones");
    verb.add_option("--on-overflow", edits.on_overflow, "For a value too large for the dtype (error by default)")
        ->type_name("error|saturate|inf");
  }

  void define_convert(CLI::App& verb) {
    set_action(verb, [this] { return run_convert(); });
    add_path(verb, "SRC", source_.path, source_help);
    verb.add_option("DST", paths_, "A file, whose suffix picks the format; a folder; or - for standard output")
        ->type_name("");
    verb.add_option("--into", output_folder_, "Take every path for a source, and convert each into this folder")
        ->type_name("DIR");
    begin_group(verb, "Reading");
    add_source_format(verb);
    add_selection(verb);
    add_edits(verb);
    add_writing(verb);
  }

  int run_convert() {
    if (!output_folder_.empty()) {
      paths_.insert(paths_.begin(), source_.path);
      return convert_into(common_, source_, paths_, output_folder_, destination_);
    }
    if (paths_.empty()) throw Error(Errc::invalid_argument, "DST is required", "see 'ferry convert --help'");
    if (paths_.size() > 1) {
      throw Error(Errc::invalid_argument, quote(without_secrets(paths_[1])) + " is one argument too many",
                  "to convert several sources, pass --into DIR; see 'ferry convert --help'");
    }
    destination_.path = paths_.front();
    return convert(common_, source_, destination_);
  }

  void define_merge(CLI::App& verb) {
    set_action(verb, [this] { return merge(common_, source_, merging_, destination_); });
    verb.add_option("PATHS", merging_.paths, "A recipe, or models as PATH[:WEIGHT]; then the destination")
        ->type_name("")
        ->required()
        ->expected(2, -1);
    verb.add_option("--method", merging_.method, "Without a recipe: the method (linear by default)")->type_name("NAME");
    verb.add_option("--base", merging_.base, "Without a recipe: the base model")->type_name("PATH");
    add_list(verb, "--set", merging_.parameters, "KEY=VALUE", "Without a recipe: a parameter of the method");
    verb.add_option("--random-seed", merging_.random_seed, "For methods that drop values at random (0 by default)")
        ->type_name("N");
    verb.add_flag("--unsafe-truncate-embeddings", merging_.truncates_embeddings,
                  "Cut embeddings and heads to the smallest vocabulary");
    begin_group(verb, "Reading");
    add_reading(verb);
    add_selection(verb);
    add_edits(verb);
    add_writing(verb);
    add_mergekit_flags(verb);
  }

  /// These let a command line for mergekit-yaml work as it is. The help leaves them out.
  void add_mergekit_flags(CLI::App& verb) {
    verb.add_option("--out-shard-size", destination_.max_shard_size)->group("");
    verb.add_flag("--allow-crimes,!--no-allow-crimes", merging_.mixes_architectures)->group("");
    verb.add_flag("--copy-tokenizer,!--no-copy-tokenizer", merging_.copies_tokenizer)->group("");
    verb.add_flag("--write-model-card,!--no-write-model-card", merging_.writes_model_card)->group("");
    verb.add_flag("--safe-serialization,!--no-safe-serialization", merging_.is_safe_serialization)->group("");
    for (const std::string_view name : split("cuda low-cpu-memory lazy-unpickle read-to-gpu multi-gpu gpu-rich "
                                             "clone-tensors trust-remote-code async-write",
                                             ' ')) {
      const auto ignore = [this, name](std::int64_t /*count*/) { merging_.idle_flags.push_back(concat("--", name)); };
      verb.add_flag_function(concat("--", name, ",--no-", name), ignore)->group("");
    }
    for (const char* flag : {"--device", "--num-threads", "--write-threads", "--lora-merge-cache", "--lora-merge-dtype",
                             "--transformers-cache"}) {
      const auto ignore = [this, flag](const std::string& /*value*/) { merging_.idle_flags.emplace_back(flag); };
      verb.add_option_function<std::string>(flag, ignore)->group("");
    }
  }

  void define_inspect(CLI::App& verb) {
    set_action(verb, [this] { return inspect(common_, source_, listing_); });
    add_source(verb);
    add_selection(verb);
    add_globs(verb);
    verb.add_flag("--tree", listing_.tree, "Nest the names, and fold repeated layers");
    verb.add_flag("--pieces", listing_.pieces, "List every piece of every tensor, with its file");
    verb.add_flag("--stats", listing_.statistics, "Read all tensors, for their range, mean, deviation and histogram");
    verb.add_flag("--hash", listing_.hash, "Read all tensors, for a digest that does not depend on format or sharding");
    add_budget(verb);
  }

  void define_diff(CLI::App& verb) {
    set_action(verb, [this] { return diff(common_, source_, comparing_); });
    add_path(verb, "A", source_.path, source_help);
    add_path(verb, "B", comparing_.second_path, "Another, which relative errors refer to");
    verb.add_option("--atol", comparing_.atol, "The absolute tolerance (0 by default)")->type_name("NUMBER");
    verb.add_option("--rtol", comparing_.rtol, "The relative tolerance (0 by default)")->type_name("NUMBER");
    verb.add_flag("--by-layer", comparing_.by_layer, "Print the size of the difference by layer and module");
    verb.add_option("--plot", comparing_.plot_file, "Draw that table as a heat map")->type_name("FILE.svg");
    add_globs(verb);
    verb.add_option("--root", source_.root, "Take only this subtree of both")->type_name("KEY");
    verb.add_option("--root-a", comparing_.first_root, "Take only this subtree of A")->type_name("KEY");
    verb.add_option("--root-b", comparing_.second_root, "Take only this subtree of B")->type_name("KEY");
    verb.add_flag("--no-verify", source_.no_verify, "Do not check checksums");
    add_reading(verb);
    add_budget(verb);
  }

  void define_verify(CLI::App& verb) {
    set_action(verb, [this] {
      return for_each_source(common_, source_, paths_,
                             [this](const auto& one) { return verify(common_, one, checks_); });
    });
    add_sources(verb);
    verb.add_option("--root", source_.root, "Take only this subtree, such as state_dict")->type_name("KEY");
    add_globs(verb);
    verb.add_flag("--finite", checks_.finite, "Also look for NaN and infinity");
    verb.add_option("--trust", checks_.trust_file, "Require a signature under one of these root certificates")
        ->type_name("ROOTS.pem");
  }

  void define_sign(CLI::App& verb) {
    set_action(verb, [this] { return sign(common_, source_, signer_); });
    add_source(verb);
    verb.add_option("--key", signer_.key_file, "The private key")->type_name("KEY.pem")->required();
    verb.add_option("--cert", signer_.certificate_file, "Its certificate, which intermediates may follow")
        ->type_name("CERT.pem")
        ->required();
    verb.add_option("--chain", signer_.chain_file, "Intermediate certificates")->type_name("CHAIN.pem");
    add_list(verb, "-o", signer_.settings, "KEY=VALUE", "A signing option; 'ferry plugins' lists them");
  }

  void define_scan(CLI::App& verb) {
    set_action(verb, [this] {
      return for_each_source(common_, source_, paths_, [this](const auto& one) { return scan(common_, one); });
    });
    add_sources(verb);
  }

  void define_completion(CLI::App& verb) {
    set_action(verb, [this] { return print_completion(common_, shell_, whole_syntax()); });
    verb.add_option("SHELL", shell_, "The shell")->type_name("bash|zsh|fish")->required();
  }

  void define_manual(CLI::App& verb) {
    set_action(verb, [this] { return print_manual(common_, whole_syntax()); });
  }

  void define_plugins(CLI::App& listing) {
    set_action(listing, [this] {
      const bool is_check = app_.get_subcommand("plugins")->got_subcommand("check");
      return is_check ? check_plugin(common_, conformance_) : list_plugins(common_);
    });
    CLI::App& verb = *listing.add_subcommand("check", "Run the conformance suite on a plugin");
    verb.footer(check_footer);
    add_common(verb);
    add_path(verb, "PLUGIN", conformance_.plugin, "A shared object's path, or an installed plugin's name");
    verb.add_option("SAMPLE", conformance_.samples, "Small, sound files or folders in its format")->type_name("");
    add_list(verb, "-i", conformance_.read_settings, "KEY=VALUE", "A reading option to check it with");
    add_list(verb, "-o", conformance_.write_settings, "KEY=VALUE", "A writing option to check it with");
    add_list(verb, "--operand", conformance_.operands, "PATH[:STRENGTH]", "A second checkpoint to give a transform");
    add_list(verb, "--set", conformance_.merge_parameters, "KEY=VALUE", "A parameter to give a merge method");
    verb.add_option("--timeout", conformance_.timeout_seconds, "When one step counts as hung (30 by default)")
        ->type_name("SECONDS")
        ->check(CLI::Range(1, 86400).description(""));
  }

  CLI::App app_{"Converts model checkpoints, without running any code in them.", "ferry"};
  std::map<CLI::App*, Definition> undefined_verbs_;
  CommonArguments& common_;
  SourceArguments source_;
  std::vector<std::string> paths_;  ///< Of a verb that takes any number.
  std::string output_folder_;
  DestinationArguments destination_;
  MergeArguments merging_;
  InspectArguments listing_;
  DiffArguments comparing_;
  VerifyArguments checks_;
  SignArguments signer_;
  CheckArguments conformance_;
  std::string shell_;
  std::function<int()> chosen_;
};

}  // namespace

int parse_and_run(int argc, char** argv, CommonArguments& common) { return Grammar{common}.run(argc, argv); }

}  // namespace ferry::cli
