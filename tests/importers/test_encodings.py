import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.reading import read_text

MARK = "\ufeff"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("encodings") / "file.txt"

    def write_and_read(data):
        path.write_bytes(data)
        return read_text(path)

    return write_and_read


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
@example("é")
@example("±µ€")
@example("Ã©")
@example("+/v8 # coding: cp1252 ½")
def test_unicode_is_read_as_written_however_short_or_odd(read, text):
    assert read(text.encode()) == text
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        assert read((MARK + text).encode(encoding)) == text


@pytest.mark.parametrize("text", ["é", "café", "5 €", "µs ± 3", "Größe;Übung", "“Qwen” – 7B™;½", "Ça été où? ¿Qué?"])
def test_excels_windows_1252_is_read(read, text):
    assert read(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    "data",
    [
        b"\x89PNG\r\n\x1a\n\0",
        "ab".encode("utf-16-le"),
        "为什么天空是蓝色的".encode("gbk"),
        "model;ttft_ms\nテスト;200".encode("shift_jis"),
        "t_ms;text\n200;Нет".encode("cp1251"),
    ],
)
def test_other_bytes_are_refused_with_the_cure(read, data):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(data)
