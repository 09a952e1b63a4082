"""The files in released/ were written by release 4a39021, from 120 episodes of the fixture `numbered`."""

import stat
from pathlib import Path

import pytest

from beds.logs.bed_file import read_card
from beds.logs.build import make_bed
from beds.logs.file_store import store_bed, stored_beds
from resolvent.errors import SetupError

RELEASED = Path(__file__).parent / "released" / "cost.safetensors"


def test_a_bed_of_format_1_opens_whole_and_private_with_its_released_digests(tmp_path):
    store_bed(tmp_path, "cost", RELEASED.read_bytes())
    bed = stored_beds(tmp_path)["cost"]
    assert read_card(RELEASED).digest == "7a46825d8b6f01f0f47ab94284ba6e198730224063557e6010c93bd99ebea6f0"
    assert bed.digest == "sha256:5a4c9206cbca4f3e69fab8b88ac3cf7a07991ba5a1ae26a8aef1c845a137d4f1"
    rows = [*bed.training_set(None).features[:, 0, 0], *bed.draw_exam(120, None, None).features[:, 0, 0]]
    assert (sorted(rows), bed.private) == (list(range(120)), True)


@pytest.mark.parametrize("is_released", [True, False])
def test_a_changed_byte_is_noticed_even_after_a_good_read(numbered, tmp_path, is_released):
    content = RELEASED.read_bytes() if is_released else make_bed("cost", numbered()).content
    store_bed(tmp_path, "cost", content)
    bed, start = stored_beds(tmp_path)["cost"], 8 + int.from_bytes(content[:8], "little")
    bed.training_set(None)
    for place in range(start, len(content), 499):
        damaged = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        store_bed(tmp_path, "cost", damaged)
        with pytest.raises(SetupError, match="damaged"):
            bed.training_set(None)
    with pytest.raises(SetupError, match="damaged"):
        make_bed("cost", numbered(), replaces=damaged)


def test_a_bed_whose_card_has_changed_is_not_offered(numbered, tmp_path, caplog):
    store_bed(tmp_path, "mine", make_bed("mine", numbered(), budget=777).content.replace(b":777,", b":999,"))
    assert stored_beds(tmp_path) == {}
    assert "does not match its digest" in caplog.text


def test_only_its_owner_can_read_a_stored_bed(tmp_path):
    (tmp_path / "beds").mkdir(mode=0o755)
    store_bed(tmp_path, "cost", RELEASED.read_bytes())
    modes = [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("beds", "beds/cost.safetensors")]
    assert modes == [0o700, 0o600]
