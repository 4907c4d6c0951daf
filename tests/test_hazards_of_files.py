"""Files as they really arrive: in shards, cut short, saved by other programs, or with labels that look like code."""

import re
import warnings

import numpy as np
import pytest
from gguf_files import DENSE, Q8_K, UP, write
from saving import AS_TEXT, ENCODINGS, REAL, ROWS, by_a_spreadsheet
from support import ROOT, edited, read_text

import lab
from benchmarks import made_up_logs as made
from lab.cli import main
from lab.quants.models import load_model


@pytest.fixture
def dense(tmp_path):
    return write(tmp_path / "tiny.gguf", DENSE)


def test_split_gguf(tmp_path, dense):
    write(tmp_path / "split.gguf", DENSE, split_max_tensors=3)
    first, second = sorted(tmp_path.glob("split-*"))
    assert load_model(second) == load_model(dense)
    assert np.array_equal(lab.Weights.from_gguf(first, "blk.1.ffn_up.weight").blocks, UP.blocks)
    second.unlink()
    with pytest.raises(lab.FileError, match=r"00002-of-00002\.gguf is missing"):
        load_model(first)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda whole: whole[:-100], "ends before blk.1.ffn_up.weight"),
        (lambda whole: whole[:60], "header is damaged"),
        (lambda whole: b"", "not a GGUF file"),
        (lambda whole: b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (lambda whole: b"\n<!DOCTYPE html><title>404</title>", "a web page"),
        (lambda whole: b"GGUF\0\0\0\3" + whole[8:], "big-endian"),
        (lambda whole: b"GGUF\x09\0\0\0" + whole[8:], "version 9"),
    ],
)
def test_truncated_or_big_endian_gguf_a_web_page_or_lfs_pointer(dense, damage, cause):
    dense.write_bytes(damage(dense.read_bytes()))
    with pytest.raises(lab.FileError, match=cause):
        lab.model(dense)


@pytest.mark.parametrize(("type_id", "named"), [(int(Q8_K), "q8_K"), (9, "q8_1"), (250, "type 250")])
def test_a_tensor_type_that_the_lab_lacks(tmp_path, type_id, named):
    file = write(tmp_path / "odd.gguf", DENSE | {"odd": (np.zeros((16, 292), np.uint8), Q8_K)})
    content = bytearray(file.read_bytes())
    content[content.index(b"odd\2") + len("odd") + 4 + 2 * 8] = type_id  # after its name, rank and shape
    file.write_bytes(content + bytes(16 * (8 * 36 - 54)))  # room for it as q8_1, and no more
    with pytest.raises(lab.UnsupportedError, match=f"odd is {named}, which the lab lacks"):
        lab.Weights.from_gguf(file, "odd")
    assert np.array_equal(lab.Weights.from_gguf(file, "blk.0.ffn_up.weight").blocks, UP.blocks)


def outcome(content):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lab.LabWarning)
        try:
            results = read_text(content)
        except lab.FileError as error:
            return str(error)
    return results._records, results.notes


@pytest.mark.parametrize("file", REAL, ids=lambda file: file.name)
def test_logs_in_utf_16_powershell_with_a_bom_crlf_colour_codes_quoting_or_code_fences(file):
    text = file.read_text(encoding="utf-8")
    clean = outcome(text)
    for name, save in AS_TEXT.items():
        assert outcome(save(text)) == clean, name
    for encoding in ENCODINGS:
        assert outcome(text.encode(encoding, errors="replace")) == clean, encoding


@pytest.mark.parametrize("write", [made.markdown, made.csv, made.compared, made.spreadsheet])
@pytest.mark.parametrize(
    "way", [(";", ","), (";", ",", "."), ("\t", ",", " "), (",", ","), (",", ".", ","), (";", ".")]
)
def test_a_table_saved_by_a_spreadsheet(write, way):
    columns = ["label", "model", "test", "tokens_per_s", "stddev_tokens_per_s"]
    saved, clean = (read_text(text).to_frame()[columns] for text in (by_a_spreadsheet(write(ROWS), *way), write(ROWS)))
    assert saved.equals(clean)


@pytest.mark.parametrize(
    ("format", "label", "shown"),
    [("csv", "=1+1", "'=1+1"), ("markdown", "a|b <i>", r"a\|b \<i\>"), ("table", "a\x1b[2J\nb", r"a\x1b[2J\nb")],
)
def test_labels_such_as_script_stay_text_in_tables(capsys, results, tmp_path, format, label, shown):
    lab.Results([edited(results, label=label)]).save(tmp_path / "odd.jsonl")
    assert main(["show", str(tmp_path / "odd.jsonl"), "--format", format]) == 0
    assert shown in capsys.readouterr().out


def test_labels_such_as_script_stay_text_in_pages_and_plots(tab, tmp_path, results):
    label = "</script><img src=x onerror='window.hit=1'><b>$x$"
    lab.Results([edited(results, label=label)]).save(tmp_path / "<i>odd.jsonl")
    page = tab.page
    page.goto(lab.report(tmp_path / "<i>odd.jsonl", out=tmp_path / "report.html").as_uri())
    page.locator(".js-plotly-plot .point").last.wait_for()
    assert page.locator(".legendtext").text_content() == page.locator("td").first.text_content() == label
    assert page.locator("h2").first.text_content() == "<i>odd.jsonl"
    assert page.evaluate("window.hit") is None


@pytest.mark.parametrize(
    ("name", "start", "limit", "reader"),
    [
        ("run.jsonl", b'{"format":1', "a results file is 16 GiB", lab.read),
        ("run.jsonl", b"", "a results file is 16 GiB", lambda file: lab.sweep(weights=UP, n=1, out=file, resume=True)),
        ("mine.ipynb", b"{", "a notebook is 1 GiB", lambda file: lab.report(file, out=file.with_suffix(".html"))),
    ],
)
def test_a_file_over_its_limit_is_refused_unread(tmp_path, name, start, limit, reader):
    with (tmp_path / name).open("wb") as file:
        file.write(start)
        file.truncate(2**36)  # a hole, which takes no room
    with pytest.raises(lab.FileError, match=f"too large: the limit for {limit}"):
        reader(tmp_path / name)


def test_every_listed_hazard_has_a_test_named_after_it():
    listing = ROOT.parent / "shared" / "hazards.md"
    if not listing.exists():
        pytest.skip("the list of hazards is not beside this checkout")
    kinds = re.findall(r"^\| (?!Kind )(.+?)(?: \([\d, ]+\))? \|", listing.read_text(encoding="utf-8"), re.MULTILINE)
    tests = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "tests").glob("test_hazards_*.py"))
    names = ["_".join(re.findall(r"[a-z\d]+", kind.lower())[:4]) for kind in kinds]
    assert names and [name for name in names if f"def test_{name}" not in tests] == []
