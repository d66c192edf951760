SIZES = {"processors": [{"mapping": 'root = "%s/%d".format(content().string(), batch_size())'}], "threads": 1}


def config(source):
    return {"input": source, "pipeline": SIZES, "output": {"stdout": {}}, "http": {"enabled": False}}


def test_a_file_saved_on_windows_is_read_in_batches(run_config, tmp_path):
    (tmp_path / "in.txt").write_bytes("\ufeffa\r\n\r\né\r\nc".encode())
    result = run_config(config({"file": {"paths": ["in.txt"], "scanner": {"batched_lines": {"max_lines": 2}}}}))
    assert result.stdout.split() == ["a/2", "é/2", "c/1"]


def test_a_batch_does_not_wait_for_more_lines(start_config, wait_until):
    engine = start_config(config({"stdin": {"scanner": {"batched_lines": {}}}}))
    engine.send("a\nb\nhalf")
    wait_until(lambda: engine.output().split() == ["a/2", "b/2"])
    engine.send("way\n")
    wait_until(lambda: "halfway/1" in engine.output())
    assert engine.stop() == 0
