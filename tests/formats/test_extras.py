import sys

import pytest

from eefstream import InputError
from tests.formats.files import read_samples

FORMATS = [
    ("xlsx", "python_calamine", b"PK\x03\x04"),
    ("parquet", "pyarrow.parquet", b"PAR1\x15"),
    ("tdms", "nptdms", b"TDSm"),
]


@pytest.mark.parametrize(("extra", "module_name", "signature"), FORMATS)
def test_missing_extra_gets_its_install_command(
    tmp_path, monkeypatch, extra, module_name, signature
):
    monkeypatch.setitem(sys.modules, module_name, None)
    (path := tmp_path / f"a.{extra}").write_bytes(signature)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        read_samples(path)


@pytest.mark.parametrize(("extra", "module_name", "signature"), FORMATS)
def test_damaged_file_gets_one_line(tmp_path, extra, module_name, signature):
    (path := tmp_path / f"a.{extra}").write_bytes(signature + bytes(range(200)))
    with pytest.raises(InputError, match=rf"\A.*a\.{extra} .*\Z"):
        read_samples(path)
