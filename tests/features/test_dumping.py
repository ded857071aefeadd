"""A dump holds the features and their statistics in Kaldi's formats, and is redone only if the audio changes."""

import os

import kaldiio
import numpy as np
import pytest
import soundfile

from seldkit.corpus.dump import mean_and_deviation
from seldkit.errors import UserError
from seldkit.features import build_extractor, dumping
from tests.scenes import scene
from tests.systems import CONF, features_of

SCENES = {"a": scene(0, 12.0), "b": scene(1, 1.234), "c": scene(2, 3.0)}


def test_kaldi_files_hold_the_features_and_their_statistics_for_any_number_of_jobs(dumped, tmp_path):
    one, three = (dumped(tmp_path / f"nj {jobs}", SCENES, jobs=jobs) for jobs in (1, 3))
    matrices = dict(kaldiio.load_scp(str(three.folder / "feats.scp")))
    assert (three.folder / "utt2num_frames").read_text() == "a 600\nb 65\nc 150\n"  # b's last 34 ms are kept
    assert len(list(three.folder.glob("feats.*.ark"))) == 3
    for name, matrix in matrices.items():
        np.testing.assert_array_equal(one.reader.read(name), matrix)
    assert (one.folder / "cmvn.ark").read_bytes() == (three.folder / "cmvn.ark").read_bytes()

    rows = np.concatenate(list(matrices.values()), dtype=np.float64)
    cmvn = kaldiio.load_mat(str(one.folder / "cmvn.ark"))
    np.testing.assert_allclose(cmvn, [[*rows.sum(0), len(rows)], [*(rows**2).sum(0), 0]], rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(mean_and_deviation([one, three], 448), [rows.mean(0), rows.std(0)], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("overrides", [[], ["--features.name=dcma", "--features.chroma=cens"]])
def test_blocks_and_pieces_leave_no_seams(dumped, tmp_path, monkeypatch, overrides):
    monkeypatch.setattr(dumping, "PIECE_ROWS", 170)
    monkeypatch.setattr(dumping, "FRAMES_PER_READ", 70)
    dump = dumped(tmp_path, {"a": SCENES["a"]}, *overrides)
    whole = features_of(build_extractor(dump.options), soundfile.read(dump.data.audio["a"])[0])[0]
    np.testing.assert_allclose(dump.reader.read("a"), whole.transpose(0, 1).flatten(1), atol=1e-4, rtol=1e-5)


def test_a_moved_dump_is_read_where_it_now_is(dumped, tmp_path):
    dump = dumped(tmp_path, SCENES)
    moved = type(dump)(dump.data, dump.folder.rename(tmp_path / "moved"), dump.options)
    assert moved.step.change() is None and moved.reader.read("b").shape == (65, 448)


def test_audio_is_dumped_again_if_its_content_has_changed_and_not_for_its_date(dumped, seldkit, tmp_path, capsys):
    dump = dumped(tmp_path, SCENES)
    os.utime(dump.data.audio["c"], (0, 0))
    command = ["dump", "--conf", CONF / "seldnet.yaml", dump.data.folder, dump.folder]
    assert seldkit(*command).stdout == f"{dump.folder}: up to date\n"
    dumped(tmp_path, SCENES | {"c": scene(3, 3.0)})
    assert "the audio changed (c.wav)" in capsys.readouterr().out


def test_a_bad_file_leaves_no_dump(dumped, tmp_path):
    with pytest.raises(UserError, match=r"mono\.wav: has 1 channel, but 4"):
        dumped(tmp_path, SCENES | {"mono": (np.zeros(2400), [])})
    assert not (tmp_path / "dump").exists()
