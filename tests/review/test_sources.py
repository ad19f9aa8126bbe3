import errno
import os
from pathlib import Path

import pytest

from governed import Manifest, limits
from governed.errors import InputError
from governed.formats.notes import Note, SigningKey
from governed.review.gate.reviews import ReviewedStep, read_reviews, sign
from governed.review.gate.sources import Disk, GitRef
from tests.kit import write
from tests.review.kit import agent, commit, git


@pytest.fixture
def base():
    write({"trust.yaml": "version: 1", "large": "x" * (limits.DOCUMENT_BYTES + 1)})
    Path("link.yaml").symlink_to("trust.yaml")
    git("init", "--quiet")
    commit()
    return GitRef("HEAD")


@pytest.mark.parametrize(
    ("path", "words"),
    [("link.yaml", "no such file"), ("absent", "no such file"), ("large", "DOCUMENT_BYTES"), ("../x", "outside")],
)
def test_only_an_ordinary_tracked_file_is_read_from_the_base(base, path, words):
    with pytest.raises(InputError, match=words):
        base.read(path)


def test_a_base_that_git_cannot_list_is_an_error_and_not_an_empty_folder(base):
    tree = git("rev-parse", "HEAD^{tree}").strip()
    Path(".git/objects", tree[:2], tree[2:]).unlink()
    with pytest.raises(InputError, match="can't be read"):
        base.files(".")


def test_a_base_needs_a_repository_and_a_ref_in_it():
    with pytest.raises(InputError, match="needs a git repository"):
        GitRef("main")
    git("init", "--quiet")
    with pytest.raises(InputError, match="may be shallow"):
        GitRef("main")


def test_a_link_to_a_folder_cannot_hide_manifests():
    write({"manifests/a": "", "elsewhere/b.json": ""})
    Path("manifests/more").symlink_to("../elsewhere")
    with pytest.raises(InputError, match="doesn't follow a link"):
        Disk().files("manifests")


def test_another_kind_of_note_is_no_review_and_a_name_cannot_add_lines_to_one():
    key = SigningKey.generate("key")
    write({"a.note": str(Note("governed approval v1\n").signed(key))})
    with pytest.raises(InputError, match="isn't a review"):
        read_reviews(".")
    with pytest.raises(InputError, match="can't stand in a review"):
        sign(ReviewedStep(None, Manifest(agent().manifest().to_dict() | {"name": "a\nold none"})), key)


def test_a_folder_that_cannot_be_listed_is_an_error_and_not_an_empty_one(monkeypatch):
    write({"manifests/a.json": "", "manifests/closed/b.json": ""})
    scandir = os.scandir

    def refusing(path):  # no mode would keep root out
        if Path(path).name == "closed":
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    assert sorted(Disk().files("manifests")) == ["a.json", "closed/b.json"]
    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(InputError, match="closed: the folder can't be listed: Permission denied"):
        Disk().files("manifests")
