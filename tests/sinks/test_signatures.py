from eefstream.sinks.signatures import is_result_file


def test_the_file_of_every_target_is_recognised_and_a_recording_is_not(
    run_track, two_bursts, tmp_path
):
    (directory := tmp_path / "results").mkdir()
    templates = "{}.jsonl", "{}.csv", "{}.tsv", "{}.html", "raven:{}.raven", "audacity:{}.txt"
    run_track(two_bursts, *(f"--to={template.format(directory / 'a')}" for template in templates))
    assert [is_result_file(path) for path in directory.iterdir()] == [True] * len(templates)
    (tmp_path / "table.tsv").write_text("0.0\t1.0\t2.0\n0.1\t1.0\t2.0\n")
    assert not is_result_file(tmp_path / "table.tsv")
    assert not is_result_file(two_bursts)
