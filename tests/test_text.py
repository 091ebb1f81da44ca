import pytest

from tfrig.errors import RequestError
from tfrig.text import decode_text, encodings_with


def table(header, rows):
    return f"{header}\n" + "".join(f"{row * 7.3 % 100:.1f},{row}\n" for row in range(rows))


@pytest.mark.parametrize("rows", [1, 40, 1000])
@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(("面积", name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        *((name, "utf-8") for name in ("x", "€ °C", "😀😀 §±", "|---|%%$$<>^^", "a\x01b\x01c")),
        ("x", "utf-16-le"),
        *((name, "gbk") for name in ("面积", "年", "GDP增速", "温度(℃)")),
        *((name, "cp1252") for name in ("Größe", "Höhe", "PRODUÇÃO", "Température °C", "€", "Año")),
    ],
)
def test_common_encodings_need_no_help(name, encoding, rows):
    text = decode_text(table(f"{name},y", rows).encode(encoding))
    assert text.content == table(f"{name},y", rows)
    assert text.is_guessed == (not encoding.startswith("utf"))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("面積", "cp932"), ("면적", "euc-kr"), ("價格", "big5"), ("價格", "gbk"), ("Цена", "cp1251")],
)
def test_a_typed_word_reveals_the_encoding(name, encoding):
    data = table(f"{name},y", 40).encode(encoding)
    text = decode_text(data, choices=encodings_with([name.lower(), "Y", "misspelt"], data))
    assert text.content.startswith(name)
    assert text.encoding in text.guess


@pytest.mark.parametrize("encoding", ["gbk", "euc-kr", "cp932", "cp1251"])
def test_a_few_words_are_not_taken_for_utf_16(encoding):
    assert decode_text("да\nно\n".encode(encoding)).is_guessed
    assert decode_text("猫\n狗\n玫瑰".encode("gbk")).content == "猫\n狗\n玫瑰"


def test_padding_with_nuls_leaves_utf_8_as_it_is():
    text = "image,label\n1.jpg,great dane\0\n2.jpg,Möwe\n"
    assert decode_text(text.encode()).content == text


def test_a_word_that_is_absent_narrows_nothing():
    data = b"# comment line\n# another, one\n73,80,75,152\n93,88,93,185\n89,91,90,180\n"
    assert decode_text(data, choices=encodings_with(["4", "价"], data)).content == data.decode()


def test_a_named_encoding_yields_only_to_a_byte_order_mark():
    assert decode_text("é".encode(), "latin-1") == ("Ã©", "latin-1", False)
    assert decode_text("é".encode("utf-8-sig"), "latin-1").content == "é"
    assert decode_text("é".encode("utf-16"), "gbk").content == "é"


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"a\n\xff", "utf-8", "Line 2 is not utf-8: it has byte ff"),
        (b"a", "klingon", "is not an encoding"),
        (bytes(range(256)), None, "not text"),
    ],
)
def test_what_is_not_text_is_refused(data, encoding, message):
    with pytest.raises(RequestError, match=message):
        decode_text(data, encoding)
