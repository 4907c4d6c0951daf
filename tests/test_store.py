import json
import warnings

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import ROOT

import lab
from lab.store.tuning import read_entries


def test_a_saved_file_reads_back_whole(results, results_file):
    assert lab.read(results_file)._records == results._records


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_concatenate_however_they_were_saved(results_file, encoding):
    text = results_file.read_text()
    results_file.write_bytes((text.rstrip() + text).replace("\n", "\r\n").encode(encoding))
    assert len(lab.read(results_file)) == 8


def test_saving_never_loses_other_data(results, results_file):
    results.save(results_file)
    with pytest.raises(lab.FileError, match="overwrite=True"):
        results.select(n=128).save(results_file)
    assert len(lab.read(results_file)) == 4
    results.select(n=128).save(results_file, overwrite=True)
    assert len(lab.read(results_file)) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no measurements"),
        (b"n,time\n1,2\n", "it is not a results file"),
        (b"\x89PNG\xff", "not text"),
        (b'{"lab_version": 1}', "no format version"),
        (b'{"format":5}', "upgrade the lab"),
        (b'{"format":1}', "damaged"),
    ],
)
def test_other_files_are_refused_with_the_reason(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(lab.FileError, match=cause):
        lab.read(tmp_path / "file")


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), junk=st.sampled_from([None, "x", -1, 0, 1e400, [], {}, [[1]], True]))
def test_a_damaged_field_is_refused_or_harmless(results, results_file, data, junk):
    records = [json.loads(line) for line in results_file.read_text().splitlines()]
    inner = data.draw(st.sampled_from([records[0], *(v for v in records[0].values() if isinstance(v, dict))]))
    inner[data.draw(st.sampled_from(sorted(inner)))] = junk
    damaged = results_file.with_name("damaged.jsonl")
    damaged.write_text("\n".join(map(json.dumps, records)))
    try:
        with warnings.catch_warnings(record=True, action="always") as heard:
            opened = lab.read(damaged)
        opened.plot()
        lab.compare(opened, results).to_frame()
    except lab.LabError as error:
        assert "\n" not in str(error)
    else:
        assert len(opened.to_frame()) == 4 - sum("line 1 is cut short or damaged" in str(one.message) for one in heard)


@pytest.mark.parametrize("name", ["format-1.jsonl", "format-2.jsonl"])
def test_what_a_release_stored_opens_whole(name, tmp_path):
    """Never write these files again: they stand for those on users' disks."""
    stored = ROOT / "tests" / "stored" / name
    lab.read(stored).save(tmp_path / name)
    assert sorted((tmp_path / name).read_text().splitlines()) == sorted(stored.read_text().splitlines())


def test_so_does_its_tuning():
    entries = read_entries(ROOT / "tests" / "stored" / "tuning-format-1.jsonl").values()
    assert [(entry.winner.path, entry.problem.n) for entry in entries] == [("matvec", 1), ("fragment", 512)]
