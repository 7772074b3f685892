"""`elmo-tf pipeline`. Most tests name Beam's in-process runner, so that no worker has to start."""

import contextlib
import csv
import gzip
import json
import os
import shutil
import sys
from pathlib import Path

import psutil
import pyarrow
import pyarrow.parquet
import pytest
from apache_beam.runners import create_runner

from elmo_pipeline import beam_options, job, shards
from elmo_tf.files.atomic import sole_writer
from tests.bucket import Bucket
from tests.support import DATA, STANDARD, assert_close

IN_PROCESS = "--runner", "DirectRunner"
TINY = "--model", STANDARD, "--shard-tokens", 6
MANYLANGS = DATA / "manylangs" / "words-and-characters" / "model"
TEXTS = ["the bank rose", 'a "river" ,\nbank', "", "café au lait", "one", "two more words here"]
ROWS = [{"id": f"{number % 5:03}", "text": text} for number, text in enumerate(TEXTS)]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("elmo_cli.pipeline.PROGRESS_SECONDS", 600)  # No bar on a slow machine.
    Path("a.txt").write_text("".join(f"line {number} of a\n" for number in range(3)))


@pytest.fixture
def pipeline(cli):
    def run(*arguments, status=0):
        return cli("pipeline", *arguments, *TINY, *IN_PROCESS, status=status).err

    return run


def rows_of(path="out"):
    return pyarrow.parquet.read_table(path).to_pylist()


def keys_of(path="out"):
    return [row["key"] for row in rows_of(path)]


def embedded(cli, path, *flags):
    lines = cli("embed", path, "-", "--model", STANDARD, *flags).out.splitlines()
    return list(map(json.loads, lines))


def pooled(cli, path, *flags):
    cli("embed", path, "expected.parquet", "--pooled", "--model", STANDARD, *flags)
    return rows_of("expected.parquet")


def assert_same_rows(actual, expected, column="vector"):
    for one, other in zip(actual, expected, strict=True):
        assert_close(one.pop(column), other.pop(column), 1e-5)
        assert one == other


def errors_of(folder="out"):
    return list(map(json.loads, Path(folder, "_errors.jsonl").read_text().splitlines()))


def written_at():
    return {path.name: path.stat().st_mtime_ns for path in Path("out").glob("*.parquet")}


def test_each_format_gives_the_rows_of_embed_with_a_repeated_id_too(cli, pipeline):
    with open("in.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([ROWS[0], *map(dict.values, ROWS)])
    lines = "".join(json.dumps(row) + "\r\n" for row in ROWS)
    Path("in.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), "in.parquet")
    report = pipeline("in.*", "./in.csv", "out", "--pooled", "--id-column", "id")
    assert report == "Wrote 18 sentences, 51 tokens, to 12 shards in out\n"
    expected = pooled(cli, "in.csv", "--id-column", "id")
    assert_same_rows(rows_of(), [dict(row) for row in expected * 3])
    assert keys_of()[:6] == ["000", "001", "002", "003", "004", "000"]
    others = {path.name for path in Path("out").glob("_*")}
    assert others == {"_SUCCESS", "_settings.json", "_summary.json"}


@pytest.mark.parametrize("layers", ["--all", "--top"])
def test_vectors_for_tokens_under_the_files_name(layers, cli, pipeline):
    pipeline("a.txt", "out", layers)
    expected = [row | {"key": f"a.txt:{row['key']}"} for row in embedded(cli, "a.txt", layers)]
    assert_same_rows(rows_of(), expected, "vectors")


def test_documents_are_split_as_embed_splits_them(cli, pipeline):
    Path("in.csv").write_text("id,text\nx,It rose . It fell again .\ny,So .\n")
    flags = "--split-sentences", "--id-column", "id"
    pipeline("in.csv", "out", "--pooled", *flags)
    assert keys_of() == ["x", "x", "y"]
    assert_same_rows(rows_of(), pooled(cli, "in.csv", *flags))


def test_bad_records_are_listed_and_counted_and_can_be_mended(pipeline):
    lines = ['{"text": "first"}', '{"text": "cut', '{"text": 7}', '{"text": "last"}']
    Path("in.jsonl").write_text("\n".join(lines))
    assert "Left out 2 bad records" in pipeline("in.jsonl", "out", status=3)
    assert keys_of() == ["in.jsonl:0", "in.jsonl:3"]
    assert [(one["file"], one["line"]) for one in errors_of()] == [("in.jsonl", 2), ("in.jsonl", 3)]
    assert "must be a string" in errors_of()[1]["cause"]
    assert Path("out/_SUCCESS").exists()
    Path("in.jsonl").write_text("\n".join([lines[0]] * 4))
    pipeline("in.jsonl", "out")
    assert keys_of() == [f"in.jsonl:{number}" for number in range(4)]
    assert not Path("out/_errors.jsonl").exists()


def test_the_bad_record_that_is_shown_is_the_earliest(pipeline):
    Path("in.csv").write_text('id,text\na,good\nb,one,two\nc,"open\n')
    assert "The first: in.csv, line 3" in pipeline("in.csv", "out", status=3)


def test_an_empty_corpus_still_has_its_columns(pipeline):
    Path("b.csv").write_text("id,text\n")
    Path("c.jsonl").touch()
    pipeline("b.csv", "c.jsonl", "out", "--pooled")
    table = pyarrow.parquet.read_table("out")
    assert (table.column_names, len(table)) == (["key", "vector"], 0)


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere a file's name is always Unicode.")
def test_files_of_one_name_or_of_a_name_that_is_not_utf8_keep_their_keys_apart(pipeline):
    for folder in ("caf\udce8", "caf\udce9"):
        Path(folder).mkdir()
        Path(folder, "b.txt").write_text("word\n")
    assert pipeline("*/b.txt", "out") == "Wrote 2 sentences, 2 tokens, to 2 shards in out\n"
    assert sorted(keys_of()) == [r"caf\xe8/b.txt:0", r"caf\xe9/b.txt:0"]


def test_a_file_that_cannot_be_read_leaves_the_output_incomplete(pipeline):
    Path("b.txt").write_text("in another encoding\n", "utf-16")
    assert "b.txt, line 1 is not utf-8" in pipeline("*.txt", "out", status=1)
    assert not Path("out/_SUCCESS").exists()
    assert [(one["file"], one["line"]) for one in errors_of()] == [("b.txt", None)]
    Path("b.txt").write_text("in another encoding\n")
    assert "4 shards (3 from an earlier run)" in pipeline("*.txt", "out")


def test_a_rerun_embeds_only_what_is_missing_or_changed(pipeline, monkeypatch):
    def fail_at_the_third(*arguments):
        if len(written_at()) == 2:
            raise OSError("No space left")
        return shards.embed_shard(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(job, "embed_shard", fail_at_the_third)
        assert "No space left" in pipeline("a.txt", "out", status=1)
    before = written_at()
    assert len(before) == 2 and not Path("out/_SUCCESS").exists()
    pipeline("a.txt", "out")
    assert before.items() < written_at().items()
    assert keys_of() == ["a.txt:0", "a.txt:1", "a.txt:2"]
    assert "(3 from an earlier run)" in pipeline("a.txt", "out", "--engine", "onnx")
    Path("a.txt").write_text("line 0 of a\nsomething else , longer\n")
    assert "2 shards (1 from an earlier run)" in pipeline("a.txt", "out")
    assert [row["tokens"][0] for row in rows_of()] == ["line", "something"]


def test_each_step_can_be_retried(pipeline, monkeypatch):
    def twice(function):
        return lambda *arguments: [function(*arguments), function(*arguments)][1]

    monkeypatch.setattr(job.InPlace, "run", twice(job.InPlace.run))
    monkeypatch.setattr(shards.OutputFolder, "finish", twice(shards.OutputFolder.finish))
    Path("b.txt").write_bytes(b"good\nb\xe4d\n")
    pipeline("*.txt", "out", status=3)
    assert keys_of() == ["a.txt:0", "a.txt:1", "a.txt:2", "b.txt:0"]
    assert len(errors_of()) == 1


def test_beams_metrics_count_the_work(pipeline, monkeypatch):
    results, run = [], job.beam.Pipeline.run
    monkeypatch.setattr(
        job.beam.Pipeline, "run", lambda *given: results.append(run(*given)) or results[-1]
    )
    Path("b.txt").write_bytes(b"good\nb\xe4d\n")
    pipeline("*.txt", "out", status=3)
    counters = results[-1].metrics().query()["counters"]
    counts = {one.key.metric.name: one.result for one in counters if one.result}
    assert counts == {
        **{"files_read": 2, "rows_read": 4, "tokens_read": 13, "bad_records": 1},
        **{"shards_to_embed": 4, "shards_embedded": 4, "rows_embedded": 4, "tokens_embedded": 13},
    }


def test_a_folder_never_mixes_two_jobs(cli, pipeline):
    pipeline("a.txt", "out")
    before = written_at()
    shutil.copy("a.txt", "b.txt")
    assert "`pooled` was False, not True" in pipeline("a.txt", "out", "--pooled", status=1)
    assert "`tf32` was" in pipeline("a.txt", "out", "--tf32", status=1)
    assert "`model` was" in cli.fails("pipeline", "a.txt", "out")
    assert "not among the inputs" in pipeline("b.txt", "out", status=1)
    with sole_writer(Path("out")):
        assert "Another process is writing" in pipeline("a.txt", "out", status=1)
    assert written_at() == before and Path("out/_SUCCESS").exists()


def swap_two_characters(model):
    path = Path(model, "char.dic")
    path.write_bytes(path.read_bytes().replace(b"b\t1\no\t2\n", b"o\t1\nb\t2\n"))


def test_other_dictionaries_at_the_same_path_are_another_model(cli):
    shutil.copytree(MANYLANGS, "model")
    command = "pipeline", "a.txt", "out", "--model", "model", "--engine", "onnx", *IN_PROCESS
    cli(*command)
    swap_two_characters("model")
    assert "`model` was" in cli.fails(*command)


def test_a_worker_refuses_a_model_that_changed_while_the_job_ran(cli, monkeypatch):
    def cut_and_change(*arguments):
        swap_two_characters("model")
        return shards.cut_file(*arguments)

    shutil.copytree(MANYLANGS, "model")
    command = "pipeline", "a.txt", "out", "--model", "model", "--engine", "onnx", *IN_PROCESS
    with monkeypatch.context() as patched:
        patched.setattr(job, "cut_file", cut_and_change)
        assert "A worker finds another model" in cli(*command, status=1).err
    assert not written_at()
    shutil.copy(MANYLANGS / "char.dic", "model")
    assert "Wrote 3 sentences" in cli(*command).err


@pytest.fixture
def unfinished(cli):
    """Runs the command among folders of format 1 that were stopped after two shards of four."""
    shutil.copytree(DATA / "released" / "pipeline-1-unfinished", ".", dirs_exist_ok=True)
    flags = "--shard-tokens", 5, "--engine", "onnx", *IN_PROCESS
    return lambda *arguments, status=0: cli("pipeline", *arguments, *flags, status=status).err


def test_a_folder_of_format_1_goes_on_with_the_tokenizer_that_it_began_with(unfinished):
    command = "in.txt", "bundled", "--pooled"
    assert "was whitespace, not auto" in unfinished(*command, "--tokenizer", "auto", status=1)
    assert "`model` was" in unfinished(*command, "--model", STANDARD, status=1)
    assert "4 shards (2 from an earlier run)" in unfinished(*command)
    assert "4 shards (4 from an earlier run)" in unfinished(*command)
    assert "`model` was" in unfinished(*command, "--model", "compact", status=1)
    unfinished("in.txt", "out", "--pooled", "--tokenizer", "whitespace", "--model", "mini")
    assert_same_rows(rows_of("bundled"), rows_of())
    assert "was whitespace, not auto" in unfinished("in.txt", "out", "--pooled", status=1)


def test_a_folder_of_format_1_keeps_no_shard_that_other_rules_split(unfinished):
    shutil.copytree(MANYLANGS, "model")
    flags = "--split-sentences", "--tokenizer", "prose", "--model", "model"
    unfinished("documents.txt", "manylangs", *flags)
    unfinished("documents.txt", "out", *flags)
    assert_same_rows(rows_of("manylangs"), rows_of(), "vectors")
    swap_two_characters("model")
    assert "`model` was" in unfinished("documents.txt", "manylangs", *flags, status=1)


def test_a_folder_of_format_1_may_keep_an_option_that_has_no_effect(unfinished):
    path = Path("bundled/_settings.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sheet": "2"}))
    assert "(2 from an earlier run)" in unfinished("in.txt", "bundled", "--pooled", "--sheet", 2)


def test_only_what_a_job_wrote_is_removed(pipeline):
    pipeline("a.txt", "out")
    Path("out/_work").mkdir()
    mine = [Path("out", name) for name in ("notes.txt", ".upload-notes", "_work/notes.json")]
    for path in [*mine, left_over := Path("out", f".upload-{'0' * 32}")]:
        path.write_text("mine")
    Path("a.txt").write_text("another line\n")
    pipeline("a.txt", "out")
    assert [path.read_text() for path in mine] == ["mine"] * 3 and not left_over.exists()
    assert os.listdir("out/_work") == ["notes.json"]


def test_another_programs_settings_do_not_make_a_folder_ours(pipeline):
    Path("out").mkdir()
    files = [Path("out/_settings.json"), Path("out/_summary.json")]
    for path in files:
        path.write_text('{"model": "mine"}')
    assert "is not a pipeline's" in pipeline("a.txt", "out", status=1)
    assert [path.read_text() for path in files] == ['{"model": "mine"}'] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.txt *.csv out", "No file matches *.csv"),
        (". out", "No file matches ."),
        ("a.txt a.txt", "is not a folder"),
        ("a.txt more/*.txt", "is not a folder"),
        ("a.txt .", "lies in the output"),
        ("a.txt taken", "holds notes.txt"),
        ("a.txt out --poled", "--poled is neither a flag"),
        ("a.txt out --worker 2 --runner FlinkRunner", "--worker is neither a flag"),
        ("a.txt out --num_workers 2", "--num_workers is for a runner"),
        ("a.txt out --runner Nonesuch", "Nonesuch"),
        ("a.txt out --runner PrismRunner", "would download"),
        ("a.txt out --runner prism --prism_location absent", "would download"),
        ("--project mine a.txt out", "go after the output"),
        ("a.txt out --stateful", "needs `elmo-tf embed`"),
        ("a.txt out --engine onnx --precision bfloat16", "not in bfloat16"),
        ("a.txt out --sheet 2", "--sheet has no effect"),
        ("a.txt out --mix", "no learned mix"),
        ("a.txt out --layer 9", "not 9"),
        ("a.txt out --model nonesuch", "There is no model"),
        ("nonesuch://a.txt out", "no file system"),
    ],
)
def test_a_mistake_is_one_line_before_any_work(arguments, message, cli):
    Path("taken").mkdir()
    Path("taken/notes.txt").touch()
    assert message in cli.fails("pipeline", *arguments.split())
    assert not list(Path().rglob("*.parquet")) and not Path("out").exists()


def test_beams_options_reach_the_runner(cli, monkeypatch):
    seen = {}

    def run(job, files, options):
        seen.update(options.get_all_options(drop_default=True, retain_unknown_options=True))
        sys.exit(0)

    monkeypatch.setattr(job, "run_on_runner", run)
    flags = "--runner FlinkRunner --flink_master h:1 --job-name=a_b-c --runner-option max_p=2"
    cli("pipeline", "a.txt", "out", *TINY, *flags.split())
    assert seen == {
        "runner": "FlinkRunner",
        "flink_master": "h:1",
        "job_name": "a_b-c",
        "max_p": "2",
    }


def test_the_direct_runner_does_without_prism():
    runner = beam_options.checked_options("direct", []).get_all_options()["runner"]
    assert isinstance(create_runner(runner), job.FnApiRunner)


def test_without_beam_one_line_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "apache_beam.io.filesystems", None)
    assert "pip install '.[beam]'" in cli.fails("pipeline", "a.txt", "out")


def test_input_model_and_output_may_be_in_a_bucket(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(Bucket, "folder", tmp_path / "bucket")
    shutil.copytree(STANDARD, "bucket/b/model")
    Path("bucket/b/a.txt.gz").write_bytes(gzip.compress(Path("a.txt").read_bytes()))
    command = "pipeline", "bucket://b/*.gz", "bucket://b/out/", "--pooled", "--shard-tokens", 6
    cli(*command, "--model", "bucket://b/model", *IN_PROCESS)
    assert "(3 from an earlier run)" in cli(*command, "--model", STANDARD, *IN_PROCESS).err
    expected = [row | {"key": f"bucket://b/a.txt.gz:{row['key']}"} for row in pooled(cli, "a.txt")]
    assert_same_rows(rows_of("bucket/b/out"), expected)
    others = {path.name for path in Path("bucket/b/out").rglob("*") if path.is_file()}
    assert len(others - {"_SUCCESS", "_settings.json", "_summary.json"}) == 3


@pytest.mark.slow
def test_two_local_workers_open_no_port_and_with_onnx_import_no_tensorflow(cli, monkeypatch):
    modules, ports = set(), set()

    def run_and_look(workers, *task, run=job.LocalWorkers.run):
        result = run(workers, *task)
        modules.update(run(workers, eval, "set(__import__('sys').modules)"))
        ports.update(listening_ports())
        return result

    monkeypatch.setattr(job.LocalWorkers, "run", run_and_look)
    before = listening_ports()
    cli("pipeline", "a.txt", "out", "--pooled", "--workers", 2, "--engine", "onnx", *TINY)
    assert modules & {"onnxruntime", "tensorflow", "apache_beam"} == {"onnxruntime"}
    assert ports <= before
    expected = [row | {"key": f"a.txt:{row['key']}"} for row in pooled(cli, "a.txt")]
    assert_same_rows(rows_of(), expected)


def listening_ports():
    ports = set()
    for process in (psutil.Process(), *psutil.Process().children()):
        with contextlib.suppress(psutil.NoSuchProcess):
            ports |= {one.laddr for one in process.net_connections() if one.status == "LISTEN"}
    return ports


def test_a_worker_that_dies_ends_the_run_with_advice(cli, monkeypatch):
    monkeypatch.setattr(job.LocalWorkers, "run", _die_in_a_worker)
    assert "Run the same command again" in cli.fails("pipeline", "a.txt", "out", *TINY)
    assert not Path("out/_SUCCESS").exists()


def _die_in_a_worker(workers, *_, run=job.LocalWorkers.run):
    run(workers, os._exit, 9)
