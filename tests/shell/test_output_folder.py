from pathlib import Path

import pytest

from cellweave.core.errors import InputError
from cellweave.shell.output_folder import locked, staged_results
from cellweave.shell.provenance import Provenance


def plan(source="a", prepare="1", train="1"):
    fingerprints = {"preprocess": {"preprocess": prepare}}
    if train:
        fingerprints["hvae"] = {"preprocess": prepare, "hvae": train}
    return {
        name: Provenance(input=source, input_sha256=source, fingerprints=own)
        for name, own in fingerprints.items()
    }


def write(output, planned, text, overwrite=False):
    with locked(output), staged_results(output, planned, overwrite=overwrite) as staging:
        for name in planned:
            (staging / name).mkdir(parents=True)
            (staging / name / "result").write_text(text)


def contents(output):
    return {
        str(path.parent.relative_to(output)).split("-")[0]: path.read_text()
        for path in output.glob("[!.]*/**/result")
    }


@pytest.fixture
def output(tmp_path):
    write(tmp_path, plan(), "old")
    return tmp_path


def test_a_rerun_replaces_its_results(output):
    write(output, plan(train="2"), "new")
    assert contents(output) == {"preprocess": "new", "hvae": "new"}


def test_downstream_results_move_only_when_their_upstream_changed(output):
    write(output, plan(train=None), "same")
    assert contents(output) == {"preprocess": "same", "hvae": "old"}
    write(output, plan(prepare="2", train=None), "new")
    assert contents(output) == {"preprocess": "new", "outdated/hvae": "old"}


def test_another_inputs_results_are_refused_or_set_aside(output):
    with pytest.raises(InputError, match="another input, a"):
        write(output, plan("b"), "new")
    write(output, plan("b", train=None), "new", overwrite=True)
    assert contents(output) == {
        "preprocess": "new",
        "outdated/preprocess": "old",
        "outdated/hvae": "old",
    }


def test_the_users_own_files_are_never_deleted(output, tmp_path_factory):
    (output / "hvae" / "notes.txt").write_text("mine")
    write(output, plan(), "new")
    assert [path.read_text() for path in output.rglob("notes.txt")] == ["mine"]
    foreign = tmp_path_factory.mktemp("foreign")
    (foreign / "hvae").mkdir()
    (foreign / "hvae" / "notes.txt").touch()
    with pytest.raises(InputError, match="did not write"):
        write(foreign, plan(), "new")


def test_a_second_run_on_the_folder_is_refused(output):
    with pytest.raises(InputError, match="Another run"), locked(output):
        write(output, plan(), "new")
    assert contents(output) == {"preprocess": "old", "hvae": "old"}


@pytest.mark.parametrize("renames", range(5))
def test_a_run_cut_off_while_publishing_never_mixes_results(output, monkeypatch, renames):
    rename, allowed = Path.rename, iter(range(renames))

    def failing_rename(source, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", failing_rename)
        write(output, plan(prepare="2"), "new")
    assert len(set(contents(output).values())) <= 1
    with pytest.raises(InputError):
        write(output, plan("b"), "refused")
    assert contents(output) == dict.fromkeys(["preprocess", "hvae"], "new" if renames else "old")


def test_what_a_killed_run_half_wrote_is_removed(output):
    abandoned = [output / ".cellweave" / ".41.joined.cells.h5ad", output / ".41.index.html"]
    for path in [*abandoned, output / ".41.notes"]:
        path.write_text("half")
    with locked(output):
        assert not any(path.exists() for path in abandoned)
    assert (output / ".41.notes").exists()
