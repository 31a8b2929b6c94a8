"""Every example in the docs runs as printed, every link leads somewhere, and the tables fit the product.

Each example gets its own copy of one scene: the files that `make_scene` writes and those in FIXTURES.
"""

import json
import math
import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
import s3_server
import torch
from gguf_families import ROWS, save_family, save_tokenizer
from harness import FERRY, ROOT, ferry
from safetensors.torch import save_file
from test_quantise import write_model as write_gguf_model
from tiny_models import add_adapter, save_dcp, tiny_llama, tiny_pipeline
from web_server import Hub, Server

PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for pattern in ("*.md", "docs/**/*.md", "samples/**/*.md", "models/*.md")
    for path in sorted(ROOT.glob(pattern))
}
FENCED = re.compile(r"^ *```(.*?)\n(.*?)^ *```\n", re.DOTALL | re.MULTILINE)

# By page and tag: how many blocks, from the first on, another test runs.
RUN_ELSEWHERE = {
    ("docs/recipes.md", "sh"): math.inf,  # test_recipes.py
    ("docs/reference/python.md", "python"): math.inf,  # test_python_docs.py
    # tests/install/run.sh
    **{(f"docs/reference/{page}.md", tag): 1 for page in ("plugins", "transforms") for tag in ("cmake", "cpp", "bash")},
}

# A block with one of these commands is not run.
EXEMPT = {
    r"(PYTHON=\S+ )?\./dev": "builds and tests the project, as CI does",
    r"cmake|c\+\+|python3 tests/frozen/freeze\.py": "builds or installs; tests/install and tests/frozen do the like",
    r"pip|sudo": "installs a package; test_python_install.py and tests/install do",
    r"ferry-mergekit": "needs mergekit, which test_mergekit.py installs with --full",
    r"mpirun": "listens on every interface; tests/cli/mpi_test.cpp gives it a network of its own",
}

FIXTURES = {
    "actor": "dtensor/grid",
    "agent.zip": "archives/agent.zip",
    "arrays.npz": "arrays.npz",
    "downloads/namespace.pt": "namespace.pt",
    "flex": "paddlepaddle/flex",
    "model-Q4_K_M.gguf": "quantised.gguf",
    "model.h5": "frameworks/hdf5/plain.h5",
    "model.keras": "frameworks/hdf5/model.keras",
    "model.onnx": "frameworks/onnx/graphs.onnx",
    "model.pdparams": "paddlepaddle/flat.pdparams",
    "model.tar.gz": "archives/model.tar.gz",
    "output": "zero/stage3",
    "program.pt2": "archives/program.pt2",
    "runs_a_command.npy": "runs_a_command.npy",
    "state.msgpack": "frameworks/flax/state.msgpack",
    "tf-run": "frameworks/tensorflow/run",
    **{f"split-0000{part}-of-00003.gguf": f"split-0000{part}-of-00003.gguf" for part in (1, 2, 3)},
}


@dataclass
class Block:
    place: str
    tag: str
    text: str

    def has_command(self, pattern):
        return re.search(rf"^ *(\$ )?({pattern})( |$)", self.text, re.MULTILINE)


def find_blocks():
    for page, text in PAGES.items():
        seen = Counter()
        for found in FENCED.finditer(text):
            seen[found[1]] += 1
            if seen[found[1]] > RUN_ELSEWHERE.get((page, found[1]), 0):
                line = 1 + text.count("\n", 0, found.start())
                yield Block(f"{page}:{line}", found[1], found[2])


BLOCKS = list(find_blocks())


def is_exempt(block):
    return block.tag == "sh" and block.has_command("|".join(EXEMPT))


def each(blocks):
    return pytest.mark.parametrize("block", list(blocks), ids=lambda block: block.place)


def tagged(*tags):
    return [block for block in BLOCKS if block.tag in tags and not is_exempt(block)]


PLUGINS = [block for block in tagged("cpp") if "FERRY_PLUGIN" in block.text]
PROGRAMS = [block for block in tagged("cpp") if block not in PLUGINS]


def compiling(compiler, source, output, *flags):
    library = Path(FERRY).parents[1] / "lib"
    command = [compiler, "-O0", "-Wall", "-Werror", f"-I{ROOT}/sdk/include", "-o", output, source, *flags]
    return subprocess.Popen([*command, f"-L{library}", f"-Wl,-rpath,{library}"])


def as_one_program(blocks):
    """Its argument picks a block, of which it calls `main` or each function that takes only a context."""
    includes, bodies, cases = set(), "", ""
    for number, block in enumerate(blocks):
        assert "#include <ferry/ferry.hpp>" in block.text, block.place
        includes |= set(re.findall(r"#include.*\n", block.text))
        body = re.sub(r"#include.*", "", block.text).replace("int main()", "void run(const ferry::Context&)")
        functions = re.findall(r"^void (\w+)\(const ferry::Context&(?: context)?\)", body, re.MULTILINE)
        assert functions, f"{block.place} has nothing to call"
        page, line = block.place.split(":")
        bodies += f'namespace example{number} {{\n#line {int(line) + 1} "{page}"\n{body}}}\n'
        cases += "".join(f"if (chosen == {number}) example{number}::{name}(ferry::Context{{}});" for name in functions)
    return "".join(includes) + bodies + f"int main(int, char** argv) {{ int chosen = std::stoi(argv[1]); {cases} }}"


def language_model():
    """It has a row for each token of the tokenizer that `save_language_model` gives it."""
    return tiny_llama(vocab_size=ROWS)


def fine_tune(seed):
    model = language_model()
    torch.manual_seed(seed)
    for parameter in model.parameters():
        parameter.data += 0.002 * torch.randn_like(parameter)
    return model


def save_language_model(model, folder):
    model.save_pretrained(folder, max_shard_size="100KB")
    save_tokenizer("smollm", folder)


def save_kohya_style(module, size, path):
    save_file(
        {f"{module}.lora_down.weight": torch.randn(2, size), f"{module}.lora_up.weight": torch.randn(size, 2)}, path
    )


def save_yaml_blocks(folder):
    """Each starts with a comment that names its file, which a command of the docs must use."""
    for block in tagged("yaml"):
        name = re.match(r"# (\S+)\n", block.text)[1]
        assert any(name in script.text for script in tagged("sh")), f"{block.place} is never run"
        (folder / name).write_text(block.text)


def make_scene(folder):
    model = language_model()
    weights = model.state_dict()
    save_language_model(model, folder / "base")
    save_language_model(fine_tune(1), folder / "maths")
    save_language_model(fine_tune(2), folder / "code")
    torch.save(weights, folder / "model.pt")
    wrapped = {"module." + name: tensor for name, tensor in (weights | dict(model.named_buffers())).items()}
    torch.save({"epoch": 3, "state_dict": wrapped}, folder / "last.ckpt")
    save_dcp({"model": weights, "step": 1000}, folder / "step-1000")
    save_dcp({"model": fine_tune(3).state_dict(), "step": 900}, folder / "step-900")
    ferry("convert", folder / "base", f"{folder}/megatron-run/", "--layout", "megatron")
    ferry("convert", folder / "base", f"{folder}/llama/", "--layout", "meta")
    ferry("convert", folder / "base", f"{folder}/quantised/", "--quantize", "fp8")
    add_adapter(language_model(), folder / "adapter")
    save_kohya_style("diffusion_model.layers.1.self_attn.q_proj", 32, folder / "style.safetensors")
    tiny_pipeline().save_pretrained(folder / "pipeline")
    attention = "lora_unet_mid_block_attentions_0_transformer_blocks_0_attn1_to_q"
    save_kohya_style(attention, 8, folder / "watercolour.safetensors")
    save_yaml_blocks(folder)
    save_family("llama", folder / "chat")
    (folder / "downloads").mkdir()
    write_gguf_model(folder / "model-F32.gguf")
    for name, fixture in FIXTURES.items():
        source = ROOT / "tests/fixtures" / fixture
        (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / name)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """With the C++ examples as the program `examples`, and each plugin under its extension's name."""
    folder = tmp_path_factory.mktemp("scene")
    source = folder / "examples.cpp"
    source.write_text(as_one_program(PROGRAMS))
    compilers = [compiling("c++", source, folder / "examples", "-std=c++20", "-lferry")]
    for block in PLUGINS:
        source = folder / (re.search(r'\.name = "(\w+)"', block.text)[1] + ".cpp")
        source.write_text(block.text)
        compilers.append(compiling("c++", source, source.with_suffix(".so"), "-std=c++20", "-shared", "-fPIC"))
    make_scene(folder)
    assert not any([compiler.wait() for compiler in compilers])
    return folder


@pytest.fixture(scope="module")
def hub(scene, tmp_path_factory):
    site, commit = tmp_path_factory.mktemp("site"), "a" * 40
    shutil.copytree(scene / "base", site / commit)
    shutil.copy(scene / "model.pt", site)
    with Server(site) as store, Hub(site, store) as hub:
        hub.branches = {"main": commit, "v2": commit}
        yield hub


@pytest.fixture
def s3():
    with s3_server.Server() as server:
        yield server


@pytest.fixture
def run(scene, hub, s3):
    """Runs a script in a copy of the scene, with every address on loopback, and returns what it printed."""
    shutil.copytree(scene, ".", dirs_exist_ok=True)
    environment = {"PATH": f"{Path(FERRY).parent}:{os.environ['PATH']}", "HOME": os.getcwd(), "HF_ENDPOINT": hub.url}
    environment |= {
        name: value for name, value in s3_server.own_environment(os.getcwd(), s3.url).items() if "AWS_" in name
    }

    def run(script, statuses=(0,)):
        script = re.sub(r"https?://[^/\s]+", hub.store.url, script)
        script = re.sub(r"hf://[\w.-]+/[\w.-]+", "hf://owner/repo", script)
        command = ["bash", "-euo", "pipefail", "-c", script]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
        assert result.returncode in statuses, script + result.stdout + result.stderr
        assert "warning:" not in result.stderr, script + result.stderr
        return result.stdout

    return run


@each(tagged("sh"))
def test_commands_succeed_without_a_warning(block, run):
    run(block.text)


@each(tagged("console"))
def test_commands_print_what_is_shown(block, run):
    before, *exchanges = re.split(r"^\$ ", block.text, flags=re.MULTILINE)
    assert not before
    for exchange in exchanges:
        command, shown = exchange.split("\n", 1)
        assert run(command, statuses=(0, 1)) == shown


@each(PROGRAMS)
def test_cpp_runs(block, run):
    run(f"./examples {PROGRAMS.index(block)}")


@each(tagged("c"))
def test_c_runs(block, run):
    Path("example.c").write_text(block.text)
    assert compiling("cc", "example.c", "example", "-std=c99", "-lferry").wait() == 0
    run("./example")


@each(tagged("python"))
@pytest.mark.usefixtures("run")
@pytest.mark.filterwarnings("error::tensorferry.FerryWarning")
def test_python_runs(block):
    exec(block.text, {})


def test_no_block_escapes():
    for block in BLOCKS:
        assert block.tag in ("sh", "console", "c", "cpp", "python", "json", "text", "yaml"), (
            f"{block.place}: unknown tag"
        )
        if block.tag == "json":
            json.loads(block.text)
        if block.tag == "text" or is_exempt(block):
            # A synopsis has a placeholder in capitals.
            assert not block.has_command(r"ferry(?!.* [A-Z]{3,}\b)"), f"{block.place} hides a command"
    for page, text in PAGES.items():
        assert not re.search("```|~~~", FENCED.sub("", text)), f"{page} has a block that was not found"


def links_of(page):
    """Each relative link, as a path from the root and an anchor."""
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", PAGES[page]))
    for target in re.findall(r"\]\(([^)]+)\)", prose):
        path, _, anchor = target.partition("#")
        if "://" not in path:
            yield os.path.normpath(Path(page).parent / path) if path else page, anchor


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", PAGES[page]), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{page}: {path}#{anchor}"
        for page in PAGES
        for path, anchor in links_of(page)
        if not (ROOT / path).exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    reached = ["README.md"]
    for page in reached:
        reached += {path for path, _ in links_of(page) if path in PAGES and path not in reached}
    assert set(reached) == set(PAGES)


def test_each_page_of_the_guide_starts_with_an_example():
    guide = [page for page in PAGES if page.startswith("docs/guide/")]
    assert guide
    for page in guide:
        assert FENCED.search(PAGES[page].split("\n## ")[0]), page


def extensions():
    return json.loads(ferry("plugins", "--json").stdout)["plugins"]


def test_the_table_of_formats_is_the_products():
    rows = re.findall(
        r"^\| \[`(.+?)`\].*?\|.*?\|(.*?)\| (yes|no) \| (yes|no) \|", PAGES["docs/reference/formats.md"], re.MULTILINE
    )
    documented = {
        name: (suffixes.replace("`", "").split(), reads == "yes", writes == "yes")
        for name, suffixes, reads, writes in rows
    }
    formats = [one for one in extensions() if one["kind"] == "format"]
    assert documented == {one["name"]: (one["suffixes"], one["reads"], one["writes"]) for one in formats}


@pytest.mark.parametrize(
    "line", ["convert base x.pt", "inspect base", "diff base base", "verify base", "scan model.pt"]
)
def test_the_members_of_the_json_are_as_listed(line, run):
    members = []
    for name, value in json.loads(run(f"ferry {line} --json")).items():
        members += [name, *(value[0] if name in ("tensors", "files") else [])]
    row = re.search(rf"^\| `{line.split()[0]}` \|(.*)", PAGES["docs/reference/cli.md"], re.MULTILINE)[1]
    assert re.findall(r"\w+", row) == members


def test_every_flag_and_option_is_documented():
    verbs = ["", "convert", "merge", "inspect", "diff", "verify", "scan", "sign", "plugins check"]
    flags = {flag for verb in verbs for flag in re.findall(r"--[a-z-]+", ferry(*verb.split(), "--help").stdout)}
    options = {option["name"] for one in extensions() for option in one["options"]}
    words = set(re.findall(r"--[a-z-]+|(?<=-[io] )[\w-]+", "".join(PAGES.values())))
    assert flags <= words
    # A planner's options are flags too.
    assert not {name for name in options if name not in words and f"--{name}" not in flags}
