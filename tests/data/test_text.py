import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from minibugs.errors import DataError, ModelError
from minibugs.text import read_source, source_from_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["€", "# Größe ± 2 µm\nx <- 1\n", "1\n" * 5000 + "“café”", ""])
def test_encodings(tmp_path, encoding, text):
    (tmp_path / "f").write_bytes(text.encode(encoding))
    assert read_source(tmp_path / "f").text == text


@settings(derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path, text):
    (tmp_path / "f").write_bytes(text.encode())
    assert read_source(tmp_path / "f").text == text


def test_big_endian_utf16(tmp_path):
    (tmp_path / "f").write_bytes("\ufeffé\r\n1".encode("utf-16-be"))
    assert read_source(tmp_path / "f").text == "é\n1"


def test_line_ends_and_byte_order_mark():
    assert source_from_text("f", "\ufeffa\r\nb\rc\n").text == "a\nb\nc\n"


@pytest.mark.parametrize("content", [b"PK\x03\x04\x14\0\0\0", b"\x1f\x8b\x08\0\x81\x8d"])
def test_binary_file(tmp_path, content):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(DataError, match="not a text file"):
        read_source(tmp_path / "f")


def test_missing_file_and_folder_raise_the_error_asked_for(tmp_path):
    with pytest.raises(ModelError, match=r"cannot read .*absent\.bug"):
        read_source(tmp_path / "absent.bug", ModelError)
    with pytest.raises(ModelError, match="is a folder"):
        read_source(tmp_path, ModelError)
