"""Reviews of version 2, one by a key and one by the CI, still pass the gate and let their manifest run."""

import shutil
from pathlib import Path

from governed import Agent, Runtime
from tests.kit import cli, entries


async def test_stored_reviews_cover_their_step_and_a_narrower_manifest(work):
    shutil.copytree(Path(__file__).parent / "v2/reviews", work, dirs_exist_ok=True)
    done = cli("manifest", "diff", "old.json", "new.json", "--trust", "trust.yaml")
    assert "widens, with the approval of gia, sam" in done.stdout
    narrower = Agent("sample", instructions="New words.", tools=["read_file"], policy={"filesystem": {"read": "b/c"}})
    async with Runtime(trust="trust.yaml") as runtime, runtime.guard(narrower):
        assert entries("manifest.reviewed")[0]["reviewers"] == ["gia", "sam"]
