def test_dialect_is_detected_from_very_few_rows(read_csv):
    samples, first_block = read_csv("t;a\n0,0;1,5\n0,1;-2,25")
    assert (samples.tolist(), first_block.rate) == ([[1.5], [-2.25]], 10)
    assert read_csv('t,"acc, g"\n0,1', rate=1)[1].names == ("acc, g",)
    assert read_csv("level\n1,5\n2,25\n", rate=1)[0].tolist() == [[1.5], [2.25]]
    assert read_csv("a,b\n1,5\n7,25\n", rate=1)[0].tolist() == [[1, 5], [7, 25]]
    assert read_csv("3\n1\nnan\n\n4", rate=1)[0][[0, 1, 3]].tolist() == [[3], [1], [4]]
    assert read_csv("a;b\n1.234,5;\u22121\u00a0000", rate=1)[0].tolist() == [[1234.5, -1000]]
