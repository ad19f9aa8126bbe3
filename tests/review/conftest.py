import shutil

import pytest

from tests.review.repository import github_stand_in, start_project


@pytest.fixture(scope="session")
def started_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        start_project()
    return folder


@pytest.fixture
def github(work, started_project):
    """With the project checked out here, on a branch that has no change yet."""
    shutil.copytree(started_project, work, dirs_exist_ok=True)
    with github_stand_in() as stand_in:
        yield stand_in
