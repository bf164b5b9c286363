import csv
import io

import pytest
from babel import Locale
from babel.numbers import format_currency, get_territory_currencies
from hypothesis import given
from hypothesis import strategies as st

from comfyui_moss_press.layout.errors import LayoutError
from comfyui_moss_press.layout.reading.json_extraction import contains_json
from comfyui_moss_press.layout.reading.rows import read_rows
from comfyui_moss_press.layout.text.prices import has_currency, is_price

LOCALES = [
    "ar_EG", "bn_BD", "cs_CZ", "da_DK", "de_AT", "de_CH", "en_IN", "en_KE", "en_ZA", "es_PE", "fa_IR",
    "fr_CA", "fr_FR", "he_IL", "hu_HU", "id_ID", "ja_JP", "ko_KR", "ms_MY", "nb_NO", "nl_NL", "pl_PL",
    "pt_BR", "ro_RO", "ru_RU", "sr_RS", "sv_SE", "th_TH", "tr_TR", "uk_UA", "vi_VN", "zh_CN",
]  # fmt: skip
ROWS = [["Flat white", "4.50"], ["Fish, chips & peas", "$12"], ['12" pizza', "9"]]


@pytest.mark.parametrize(
    "separator", ["\t", "\t\t", " ", "   ", ";", " ; ", " | ", " - ", " – ", ": ", " ....... ", "……", ", "]
)
@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\n\n"])
def test_any_separator_gives_the_same_rows(separator, line_ending):
    assert read_rows(line_ending.join(separator.join(row) for row in ROWS) + line_ending).rows == ROWS


@pytest.mark.parametrize(
    ("pasted", "rows"),
    [
        ("Latte 4,50 €\nTee 3,00 €", [["Latte", "4,50 €"], ["Tee", "3,00 €"]]),
        ("Latte;4,50\nTee;3,00", [["Latte", "4,50"], ["Tee", "3,00"]]),
        ("Fish, chips 12,50\nHam, egg 9,00", [["Fish, chips", "12,50"], ["Ham, egg", "9,00"]]),
        ("Fish, chips 12\nHam, egg 9", [["Fish, chips", "12"], ["Ham, egg", "9"]]),
        ('"Fish, chips",12\nSoup,7', [["Fish, chips", "12"], ["Soup", "7"]]),
        ("Combo 2,15.00\nSoup,7.00\nTea,2.00", [["Combo 2", "15.00"], ["Soup", "7.00"], ["Tea", "2.00"]]),
        (
            "热菜\n宫保鸡丁38元\n麻婆豆腐　￥22\n清蒸鱼：时价",
            [["热菜"], ["宫保鸡丁", "38元"], ["麻婆豆腐", "￥22"], ["清蒸鱼", "时价"]],
        ),
        ("宫保鸡丁，38\n米饭，3元/碗", [["宫保鸡丁", "38"], ["米饭", "3元/碗"]]),
        ("Wine 8 / 30\n7 Up 3\nLobster £1,200", [["Wine", "8 / 30"], ["7 Up", "3"], ["Lobster", "£1,200"]]),
        ("Soup - with bread - 7\nTea 3", [["Soup", "with bread", "7"], ["Tea", "", "3"]]),
        ('"Two\nlines"\t00123\nBurger\t9.50', [["Two\nlines", "00123"], ["Burger", "9.50"]]),
        ('"Big" burger\t9.50\nTea\t3', [['"Big" burger', "9.50"], ["Tea", "3"]]),
        ("Soup\t\t7\nPie\tHot\t9\nMains\t\t", [["Soup", "", "7"], ["Pie", "Hot", "9"], ["Mains"]]),
        ("```csv\nSoup,7\nTea,3\n```", [["Soup", "7"], ["Tea", "3"]]),
        ("米饭　３．５０\n面条　１２", [["米饭", "３．５０"], ["面条", "１２"]]),
        ("Sofa,$1,200\nBed,2,400 kr", [["Sofa", "$1,200"], ["Bed", "2,400 kr"]]),
        ("Sofa, oak, 1,200\nLamp, brass, 45", [["Sofa", "oak", "1,200"], ["Lamp", "brass", "45"]]),
        ("Sofa,1,200\nBed,2,400", [["Sofa", "1", "200"], ["Bed", "2", "400"]]),
        ("Apples\nPears", [["Apples"], ["Pears"]]),
    ],
)
def test_rows_as_people_type_them(pasted, rows):
    table = read_rows(pasted)
    assert (table.rows, table.header) == (rows, False)


@pytest.mark.parametrize(
    "pasted",
    ["Lunch,\n,\nDish,Price\nSoup,7\nPie,9", "Lunch\n\n| Dish | Price |\n|---|--:|\n| Soup | 7 |\n| Pie | 9 |"],
)
def test_a_title_above_a_header(pasted):
    table = read_rows(pasted)
    assert (table.rows, table.header) == ([["Lunch"], ["Dish", "Price"], ["Soup", "7"], ["Pie", "9"]], True)


names = st.text('abc XYZ,"é鸡-', min_size=1, max_size=12).map(lambda name: f"D{name}x")
prices = st.sampled_from(["7", "9.50", "$12", "38元", "00123"])


@given(st.lists(st.tuples(names, prices), min_size=1, max_size=6), st.sampled_from("\t;,"))
def test_csv_output_round_trips(rows, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(rows)
    assert read_rows(file.getvalue()).rows == [list(row) for row in rows]


@pytest.mark.parametrize(
    ("pasted", "message"),
    [(" \n", "no rows"), ("Tea 3\n" * 1001, "2,000 cells"), ("x" * 200_001, "limit")],
    ids=range(3),
)
def test_invalid_rows_are_rejected(pasted, message):
    with pytest.raises(LayoutError, match=message):
        read_rows(pasted)


@pytest.mark.parametrize(
    "price",
    [
        "2 450 kr", "2\u00a0450\u00a0kr", "189 Kč", "1 450 руб.", "45.000đ", "95:-", "Rs. 1,20,000/-", "8,000원", "R95",
        "CHF 1'200.–", "1 200,50", "12 000", "$.50", "£7 (v)", "£9 (v, gf)", "7 (vegan)", "£6 GF", "£3.50 each",
        "£4 per 100g", "from £7", "£9 🌶️",
    ],
)  # fmt: skip
@pytest.mark.parametrize("separator", [" ", ", ", "\t", " ...... "])
def test_a_price_is_not_split(price, separator):
    assert read_rows(f"Lobster{separator}{price}\nHerring{separator}{price}").rows == [
        ["Lobster", price],
        ["Herring", price],
    ]
    assert is_price(price)


@pytest.mark.parametrize("identifier", LOCALES)
@pytest.mark.parametrize("amount", [7.5, 1234567.5])
def test_prices_formatted_by_babel(identifier, amount):
    locale = Locale.parse(identifier)
    currency = get_territory_currencies(locale.territory)[0]
    price = format_currency(amount, currency, locale=locale, numbering_system="default")
    assert read_rows(f"Soup {price}\nPie {price}").rows == [["Soup", price], ["Pie", price]]
    assert has_currency(price) or identifier == "en_ZA"  # "R" is a currency only in a price column


@pytest.mark.parametrize(
    "heading",
    ["Gluten free", "Set menu for 2", "Serves 2-4", "Open 9:30", "Lunch 12-3 (Mon-Fri)", "Summer 2030", "Cola 2 L"],
)
def test_a_heading_that_ends_like_a_price(heading):
    assert read_rows(f"{heading}\nSoup 7\nPie 9").rows == [[heading], ["Soup", "7"], ["Pie", "9"]]


@pytest.mark.parametrize(
    "rows",
    [
        [["Platter for 2", "450 kr"], ["Tea for 2", "12"]],
        [["Combo 1", "120 kr"], ["Combo 2", "150 kr"]],
        [["Phone 15", "999"], ["Laptop", "1299"]],
        [["Room 5", "200"]],
        [["Sofa", "1 200"], ["Bed", "2 000"]],
        [["Combo 2", "150.00"], ["套餐 2", "128元"]],
        [["FRUIT CUP", "4"], ["Pizza L", "12"], ["Vitamin D3", "8"]],
    ],
)
def test_the_end_of_a_name_is_not_part_of_its_price(rows):
    assert read_rows("\n".join(map(" ".join, rows))).rows == rows


def test_an_ambiguous_digit_group_is_rejected_with_its_line_number():
    with pytest.raises(LayoutError, match=r"Line 3: .* 2 450 or 450\. Put a tab"):
        read_rows("Herring 95\n\nLobster 2 450")
    assert read_rows("Herring 95\nLobster: 2 450").rows[1] == ["Lobster", "2 450"]


@pytest.mark.parametrize("dot_count", [4, 40, 10_000])
def test_leader_dots_of_any_length(dot_count):
    dots = "." * dot_count
    assert read_rows(f"Oysters {dots} about 12\nWater {dots} free\nFish {dots} ask us").rows == [
        ["Oysters", "about 12"],
        ["Water", "free"],
        ["Fish", "ask us"],
    ]


@pytest.mark.parametrize(
    "pasted",
    [
        "Starters\tSoup\t7\n\tCombo 1\t4\nMains\tPie\t9",
        "Starters,Soup,7\nStarters,Combo 1,4\nMains,Pie,9",
        "Starters\t\t\n\tSoup\t7\n\tCombo 1\t4\nMains\t\t\n\tPie\t9",
        "| Starters | Soup | 7 |\n| | Combo 1 | 4 |\n| Mains | Pie | 9 |",
        "Starters\nSoup\n7\nCombo 1\n4\nMains\nPie\n9",
        "Starters\r\n\r\nSoup\r\n\r\n7\r\n\r\nCombo 1\r\n\r\n4\r\n\r\nMains\r\n\r\nPie\r\n\r\n9",
        "```\nStarters\nSoup 7\nCombo 1 4\nMains\nPie 9\n```",
        "Here is the menu:\n\n  ```text\nStarters\nSoup 7\nCombo 1 4\nMains\nPie 9\n  ``` \nEnjoy!",
        "## Starters\n- **Soup** – 7\n- **Combo 1** – 4\n\n**Mains**\n• Pie 9",
        "\x1b[1mStarters\x1b[0m\nSoup\0 7\nCombo 1 4\u2028Mains\nPie 9",
    ],
)
def test_other_structures_give_the_same_table(pasted):
    assert not contains_json(pasted)
    assert read_rows(pasted).rows == [["Starters"], ["Soup", "7"], ["Combo 1", "4"], ["Mains"], ["Pie", "9"]]


@pytest.mark.parametrize(
    "pasted",
    [
        "Soup\nwith bread\n£7\nPie\n£9",
        "Soup\n£7\nwith bread\nPie\n£9",
        "Soup £7\nwith bread\nPie £9",
        "Soup,with bread,£7\nPie,£9",
    ],
)
def test_a_description_stays_with_its_dish(pasted):
    assert read_rows(pasted).rows == [["Soup", "with bread", "£7"], ["Pie", "", "£9"]]


def test_a_header_decides_whether_the_first_column_contains_sections():
    rows = [["Latte", "Small", "3"], ["Latte", "Large", "4"]]
    body = "\n".join(map(",".join, rows))
    assert read_rows(f"Drink,Size,Price\n{body}").rows == [["Drink", "Size", "Price"], *rows]
    assert read_rows(f"Category,Size,Price\n{body}").rows == [
        ["Size", "Price"],
        ["Latte"],
        ["Small", "3"],
        ["Large", "4"],
    ]


@given(st.lists(st.sampled_from([*'\n\n\t ,;|."-', "Soup", "with", "7", "450", "£", "kr", "free", "(v)"]), max_size=20))
def test_any_text_gives_a_table_with_every_word_or_a_layout_error(tokens):
    pasted = "".join(tokens)
    try:
        cell_text = "".join(cell for row in read_rows(pasted).rows for cell in row)
    except LayoutError as error:
        assert "no rows" in str(error) or "ambiguous" in str(error)
    else:
        assert set(filter(str.isalnum, pasted)) == set(filter(str.isalnum, cell_text))
