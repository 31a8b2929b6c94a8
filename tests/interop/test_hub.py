"""Reading from a mock of the Hugging Face Hub on loopback, and from the cache that huggingface_hub fills from it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from harness import convert, ferry, refusal
from remote_site import MIB, assert_converts, save_sharded, serving_a_model, weights
from safetensors.torch import save_file
from web_server import Hub

OLD, NEW = "a" * 40, "b" * 40
SNAPSHOT = Path("hf/hub/models--owner--repo/snapshots", OLD)


@pytest.fixture
def server(in_own_folder, monkeypatch):
    with serving_a_model(monkeypatch) as running:
        yield running


@pytest.fixture
def hub(server, monkeypatch):
    for commit, count in ((OLD, 4), (NEW, 5)):
        save_sharded(f"site/{commit}", weights(count, 16))
        save_file(weights(count, 16), f"{commit}.safetensors")
    with Hub("site", server) as running:
        running.branches = {"main": OLD, "refs/pr/1": NEW}
        monkeypatch.setenv("HF_ENDPOINT", running.url)
        yield running


def download(statement):
    """Have the real client fill the cache. It reads its settings when it is imported, so it gets a process."""
    code = f"from huggingface_hub import hf_hub_download, snapshot_download; {statement}"
    settings = {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True, timeout=120)


def resolved_names(hub):
    return [request.target.rpartition("/")[2] for request in hub.requests if "/resolve/" in request.target]


def test_hub_repositories_revisions_and_paths(hub):
    convert("hf://owner/repo", "folder/")
    assert sorted(os.listdir("folder")) == ["config.json", "model.safetensors"]
    assert_converts("hf://owner/repo", expected=f"{OLD}.safetensors")
    for source in (
        f"hf://owner/repo@{NEW}/",
        "hf://owner/repo@refs/pr/1",
        "hf://owner/repo@refs%2Fpr%2F1/model.safetensors.index.json",
        f"{hub.url}/owner/repo/tree/{NEW}",
        f"{hub.url}/owner/repo/blob/refs%2Fpr%2F1/model.safetensors.index.json?download=true",
    ):
        assert_converts(source, expected=f"{NEW}.safetensors")
    save_sharded(f"site/{OLD}/un et", weights())
    assert_converts("hf://owner/repo/un et")
    for source, cause in {
        "hf://owner": "write it like hf://owner/repo",
        "hf://owner/repo/../other/x": "names no place",
        "hf://owner/other": "no such repository",
        "hf://owner/repo@nope": "no such revision",
        "hf://owner/repo/nope.pt": "no such file",
    }.items():
        assert cause in refusal(source, "x.safetensors")


@pytest.mark.parametrize("digits", [40, 64])
@pytest.mark.parametrize("has_api", [True, False])
def test_all_files_come_from_one_commit(hub, has_api, digits):
    commit = "c" * digits
    shutil.copytree(f"site/{OLD}", f"site/{commit}")
    hub.branches["main"] = commit
    hub.has_api = has_api
    hub.fault = lambda handler: handler.number == (1 if has_api else 2) and hub.branches.update(main=NEW)
    assert_converts("hf://owner/repo/model.safetensors.index.json", expected=f"{OLD}.safetensors")
    assert f"/resolve/{commit}/" in hub.requests[-1].target


def test_the_token_goes_only_to_the_endpoint_and_is_never_shown(hub, server, monkeypatch):
    hub.token = "hf_right"
    assert "set HF_TOKEN" in refusal("hf://owner/repo", "x.safetensors")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    said = refusal("hf://owner/repo", "x.safetensors")
    assert "gated" in said and "hf_wrong" not in said
    monkeypatch.setenv("HF_TOKEN", "hf_right\n")
    assert_converts("hf://owner/repo", expected=f"{OLD}.safetensors")
    assert_converts(server.model)
    server.fault = lambda handler: handler.reply(302, Location=f"{hub.url}/owner/repo/resolve/main/config.json")
    assert "HTTP 401" in refusal(server.model, "x.safetensors")
    assert {request.authorization for request in server.requests} == {None}

    server.fault = lambda _: False
    monkeypatch.delenv("HF_TOKEN")
    Path("hf").mkdir()
    Path("hf/token").write_text("hf_right\n")
    assert_converts("hf://owner/repo", expected=f"{OLD}.safetensors")


@pytest.mark.full
def test_a_real_model_reads_as_the_hub_client_downloads_it(monkeypatch):
    from huggingface_hub import hf_hub_download

    monkeypatch.setenv("HF_HOME", "empty")
    monkeypatch.setenv("HF_HUB_CACHE", "empty")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    assert_converts(f"hf://{name}/model.safetensors", expected=hf_hub_download(name, "model.safetensors", token=False))
    ferry("diff", f"hf://{name}", "out.safetensors")


def test_the_listing_goes_by_pages_and_not_by_siblings(hub, server):
    Path(f"site/{OLD}/tokenizer.json").write_text("{}")
    hub.most_siblings, hub.page_size = 1, 2
    # A mirror may pass on the links of the server behind it.
    for number, origin in enumerate([hub.url, server.url]):
        hub.page_origin = origin
        hub.forget()
        convert("hf://owner/repo", f"out{number}/")
        assert sorted(os.listdir(f"out{number}")) == ["config.json", "model.safetensors", "tokenizer.json"]
        assert sum(f"/tree/{OLD}" in request.target for request in hub.requests) == 3
    ferry("diff", "out0", f"{OLD}.safetensors")

    hub.fault = lambda handler: "cursor=4" in handler.path and handler.reply(404)
    assert "HTTP 404" in refusal("hf://owner/repo", "x/")
    hub.fault = lambda handler: "/tree/" in handler.path and handler.reply(200, b"[]", Link='<?cursor=1>; rel="next"')
    assert "do not end" in refusal("hf://owner/repo", "x/")


def test_only_the_folder_around_a_path_is_listed(hub):
    save_sharded(f"site/{OLD}/a/b c/d", weights())
    assert_converts("hf://owner/repo/a/b c/d")
    assert [urlsplit(one.target).path for one in hub.requests if "/tree/" in one.target] == [
        f"/api/models/owner/repo/tree/{OLD}/a%2Fb%20c"
    ]
    assert "no such file" in refusal("hf://owner/repo/x/y.pt", "x/")


def test_a_mirror_without_the_tree_endpoint_is_asked_for_what_siblings_omit(hub):
    hub.has_tree, hub.most_siblings = False, 2
    assert_converts("hf://owner/repo", expected=f"{OLD}.safetensors")
    hub.most_siblings = None
    for number in range(1000):
        Path(f"site/{OLD}/{number}.txt").touch()
    assert "name the checkpoint's file or index" in refusal("hf://owner/repo", "x/")
    assert_converts("hf://owner/repo/model.safetensors.index.json", expected=f"{OLD}.safetensors")


def test_a_file_is_resolved_once_and_without_a_range(hub, server):
    save_sharded(f"site/{OLD}", weights())
    server.fault = lambda handler: "range" in parse_qs(urlsplit(handler.path).query) and handler.reply(403)
    assert_converts("hf://owner/repo", "--memory", "3MiB")
    assert len(server.requests) > 20 and all(request.range for request in server.requests)
    assert sorted(resolved_names(hub)) == sorted(set(resolved_names(hub)))
    assert not any(request.range for request in hub.requests)


def test_an_address_that_expires_is_renewed_once_for_all_connections(hub, server):
    shutil.copy("site/model.safetensors", f"site/{OLD}/big.safetensors")
    server.latency = 0.02

    def sign(handler):
        signed = f"{server.model}?number={len(resolved_names(hub))}"
        return handler.path.endswith("/big.safetensors") and handler.reply(302, Location=signed)

    hub.fault = sign
    first = []

    def expire(handler):
        first.append(handler.path)
        return handler.number > 10 and handler.path == first[0] and handler.reply(403)

    server.fault = expire
    assert_converts("hf://owner/repo/big.safetensors", "--memory", "3MiB")
    assert resolved_names(hub).count("big.safetensors") == 2
    assert not any(request.range for request in hub.requests)


@pytest.mark.parametrize("has_length", [True, False])
def test_a_mirror_that_serves_weights_itself_is_read_in_parts(hub, has_length):
    shutil.copy("site/model.safetensors", f"site/{OLD}/big.safetensors")

    def serve(handler):
        length = {} if has_length or handler.headers["Range"] else {"Content_Length": None}
        return handler.path.endswith("/big.safetensors") and handler.send_file(
            "site/model.safetensors", ETag=None, **length
        )

    hub.fault = serve
    assert "temporary file" not in assert_converts("hf://owner/repo/big.safetensors")
    assert [one.range for one in hub.requests if one.target.endswith("/big.safetensors")].count(None) == 1


def test_a_rate_limit_is_waited_out(hub):
    used_up = '"pages";r=7;t=900, "api"; r=0; t=1'
    hub.fault = lambda handler: handler.number == 0 and handler.reply(429, RateLimit=used_up, Retry_After=0)
    assert_converts("hf://owner/repo", expected=f"{OLD}.safetensors")
    assert hub.requests[1].time - hub.requests[0].time >= 2
    hub.fault = lambda handler: handler.reply(429, RateLimit='"api";r=0;t=900')
    assert "asks to wait 900 seconds" in refusal("hf://owner/repo", "x/")
    hub.fault = lambda handler: handler.reply(429, RateLimit='"api";r=3;t=900')
    assert "after 2 attempts" in refusal("hf://owner/repo", "x/", "-i", "retries=1")


def test_the_hubs_own_addresses_lead_to_the_endpoint(hub, server, monkeypatch):
    # A request that went astray would end at this proxy, on loopback.
    monkeypatch.setenv("https_proxy", server.url)
    for source in (
        "https://hf.co/owner/repo",
        "https://HF.co/owner/repo/tree/main",
        "https://huggingface.co/owner/repo/blob/main/model.safetensors.index.json",
    ):
        assert_converts(source, expected=f"{OLD}.safetensors")


def test_the_token_is_found_and_withheld_as_the_real_client_does(hub, monkeypatch):
    hub.token = "hf_right"
    Path("home/hf").mkdir(parents=True)
    Path("home/hf/token").write_text("hf_right\n")
    monkeypatch.setenv("HOME", os.path.abspath("home"))
    monkeypatch.setenv("PLACE", "hf")
    for home in ("~/hf", "$HOME/${PLACE}"):
        monkeypatch.setenv("HF_HOME", home)
        assert_converts("hf://owner/repo", expected=f"{OLD}.safetensors")
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("HF_TOKEN", "hf_right")
    hub.forget()
    assert "unset HF_HUB_DISABLE_IMPLICIT_TOKEN" in refusal("hf://owner/repo", "x/")
    assert {request.authorization for request in hub.requests} == {None}


def test_files_come_from_the_cache_at_their_commit(hub, server, monkeypatch):
    download("snapshot_download('owner/repo')")
    hub.forget()
    server.forget()
    assert_converts("hf://owner/repo", expected=f"{OLD}.safetensors")
    assert not resolved_names(hub) and not server.requests

    # What is missing, cut short, or a link to some other file is fetched.
    (SNAPSHOT / "model.safetensors.index.json").unlink()
    os.truncate(SNAPSHOT / "one.safetensors", 100)
    Path("secret").write_text("s" * (SNAPSHOT / "config.json").stat().st_size)
    (SNAPSHOT / "config.json").unlink()
    (SNAPSHOT / "config.json").symlink_to(os.path.abspath("secret"))
    convert("hf://owner/repo", "out/")
    ferry("diff", "out", f"{OLD}.safetensors")
    assert "toy" in Path("out/config.json").read_text()
    assert sorted(resolved_names(hub)) == ["config.json", "model.safetensors.index.json", "one.safetensors"]

    hub.branches["main"] = NEW
    assert_converts("hf://owner/repo", expected=f"{NEW}.safetensors")
    hub.fault = lambda handler: handler.reply(403)
    assert "set HF_HUB_OFFLINE=1" in refusal("hf://owner/repo", "x/")


def test_offline_only_the_cache_is_read(hub, server, monkeypatch):
    Path(f"site/{OLD}/README.md").write_text("A toy.")
    download("snapshot_download('owner/repo', ignore_patterns='*.md')")
    hub.branches["main"] = NEW
    hub.forget()
    server.forget()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "left out: 'README.md'" in convert("hf://owner/repo", "out/")
    assert sorted(os.listdir("out")) == ["config.json", "model.safetensors"]
    ferry("diff", "out", f"{OLD}.safetensors")
    for source in (f"hf://owner/repo@{OLD}", f"{hub.url}/owner/repo/resolve/main/model.safetensors.index.json"):
        assert_converts(source, expected=f"{OLD}.safetensors")
    for source in ("hf://owner/other", f"hf://owner/repo@{NEW}", "hf://owner/repo/README.md"):
        assert "set HF_HUB_OFFLINE=0" in refusal(source, "x/")
    (SNAPSHOT / "two.safetensors").unlink()
    assert "'two.safetensors' is not in the cache" in refusal("hf://owner/repo", "x/")
    # A download of single files leaves no listing.
    shutil.rmtree(SNAPSHOT.parents[1] / "trees")
    assert "two.safetensors" in refusal("hf://owner/repo", "x/")
    assert "set HF_HUB_OFFLINE=0" in refusal("hf://owner/repo/two.safetensors", "x/")
    assert not hub.requests and not server.requests
    assert_converts(server.model)


def test_a_conversion_resumes_from_the_cache_and_after_a_push_of_other_files(hub, server):
    save_sharded(f"site/{OLD}", weights())
    arguments = ["hf://owner/repo", "out/", "--max-shard-size", "2MiB", "--resume", "--memory", "3MiB"]
    server.fault = lambda handler: server.sent > 9 * MIB and handler.reply(403)
    refusal(*arguments)
    server.fault = lambda _: False
    shutil.rmtree(f"site/{NEW}")
    shutil.copytree(f"site/{OLD}", f"site/{NEW}")
    Path(f"site/{NEW}/other.safetensors").write_bytes(Path(f"{OLD}.safetensors").read_bytes())
    hub.branches["main"] = NEW
    download("hf_hub_download('owner/repo', 'one.safetensors')")
    assert "resumed: " in convert(*arguments)
    ferry("diff", "out", "site/model.safetensors")
