"""Logs as people save them give the clean log's rows, or a message. Damage gives nothing but a LabError."""

import contextlib
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from saving import AS_TEXT, ENCODINGS, ROWS
from support import read_text

import lab
from benchmarks import made_up_logs as made
from lab.logs import sources
from lab.store.formats import as_line


@settings(max_examples=150)
@given(
    write=st.sampled_from(made.EVERY_FORMAT),
    rows=st.dictionaries(st.integers(1, 9999), st.integers(100, 10**7).map(lambda cents: cents / 100), min_size=1),
    ways=st.lists(st.sampled_from(["fenced", "quoted", "colours", "crlf"]), unique=True),
    encoding=st.sampled_from(ENCODINGS),
)
def test_any_figures_come_back(write, rows, ways, encoding):
    text = write(list(rows.items()))
    for way in ways:
        text = AS_TEXT[way](text)
    frame = read_text(text.encode(encoding)).to_frame()[:: 1 + (write in made.OF_TWO_SIDES)]
    figures = frame.time_us if write in made.OF_KERNELS else frame.tokens_per_s
    assert dict(zip(frame.n, figures, strict=True)) == rows


@pytest.mark.parametrize(
    "text",
    [
        "test\told\tnew\npp5\t1,234\t1,240",
        "test;old;new\npp5;1.234;1.240",
        "test,old,new\npp5,463,51,461,03",
        "pp5,463,51",
        "test  old  new\npp5        12\npp6   8    9",
        "time in ms\ntest\told\tnew\npp5\t100\t50",
        "n_prompt;n_gen;avg_ns;avg_ts\n512;0;212155977;2.413.341.687",
    ],
)
def test_an_ambiguous_number_is_named(text):
    with pytest.raises(lab.FileError, match=r"line \d is ambiguous"):
        read_text(text)


def test_other_numbers_of_the_table_settle_an_ambiguous_one():
    assert list(read_text("test;old;new\npp5;1.234;987,5").to_frame().tokens_per_s) == [1234, 987.5]


@pytest.mark.filterwarnings("ignore::lab.LabWarning")
@pytest.mark.parametrize("write", [one for one in made.EVERY_FORMAT if one is not made.spreadsheet])
def test_a_log_that_is_cut_anywhere_gives_no_wrong_figure(write):
    text, true = write(ROWS[:2]), {r.log.mean_us for r in read_text(write(ROWS[:2]))._records}
    for length in range(len(text) - 150, len(text)):
        with contextlib.suppress(lab.FileError):
            assert {r.log.mean_us for r in read_text(text[:length])._records} <= true, text[:length]


@pytest.mark.parametrize("write", [one for one in made.EVERY_FORMAT if one is not made.spreadsheet])
def test_a_row_that_is_cut_is_reported(write):
    with pytest.warns(lab.LabWarning, match="cut short"):
        assert set(read_text(write(ROWS)[: -45 if write in made.OF_KERNELS else -15]).to_frame().n) == {1, 129}


PIECES = [*"0-9.,;|\t\n\"'()[]{}=±: ", "1e999", "9" * 30, "nan", "null", "pp0", "after:\n", "\x00", "\ud800", "²", "٣"]


def mutated(text, chance):
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(text) + 1)
        if chance.random() < 0.4 and (number := re.compile(r"[\d.]+").search(text, start)):
            start, end = number.span()
        else:
            end = start + chance.choice([0, 1, 1, 8, 60])
        text = text[:start] + chance.choice([*PIECES, "", text[end : end + 200]]) + text[end:]
    return text


def use_in_every_way(text, file):
    results = read_text(text)
    frame = results.to_frame()
    assert (frame.time_us > 0).all() and repr(results)
    results.cliffs()
    results.save(file, overwrite=True)
    assert len(lab.read(file)) == len(results)
    lab.compare(results).to_markdown()


@pytest.mark.filterwarnings("ignore::lab.LabWarning")
@pytest.mark.parametrize("write", made.EVERY_FORMAT)
def test_fuzzing_raises_nothing_but_lab_errors(write, tmp_path):
    chance, text = random.Random(0), write(ROWS)
    for round in range(300):
        try:
            damaged = mutated(text, chance)
            use_in_every_way(damaged, tmp_path / "saved") if round % 10 == 0 else read_text(damaged)
        except lab.LabError as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize("junk", [None, "x", -1, 0, 1e400, [], {}, [[1]], True])
def test_a_damaged_field_of_a_saved_log_is_refused_or_harmless(junk, tmp_path):
    for write in (made.console, made.json_lines):
        record = json.loads(as_line(read_text(write(ROWS))._records[0]))
        damaged = [record | {name: junk} for name in record]
        damaged += [record | {"problem": record["problem"] | {name: junk}} for name in record["problem"]]
        for one in damaged:
            with contextlib.suppress(lab.LabError):
                results = read_text(json.dumps(one))
                assert len(lab.compare(results, results).to_frame()) == len(results.to_frame()) == 1


def test_a_log_over_the_limit_is_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(sources.LOG_LIMIT.most + 1)
    monkeypatch.setattr(sources, "read_log", None)
    with pytest.raises(lab.FileError, match="the limit for a log is 1 GiB"):
        lab.read(tmp_path / "huge.txt")


@pytest.mark.parametrize(("content", "cause"), [(b"PK\x03\x04...", "save the sheet as CSV"), (b"\1\2" * 9, "not text")])
def test_what_is_not_text_is_named(content, cause):
    with pytest.raises(lab.FileError, match=cause):
        read_text(content)
