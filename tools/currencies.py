"""Writes layout/text/currencies.json from Babel's locale data.

Loading every locale takes seconds, and a Babel upgrade must not change how a saved table is arranged, so the pack reads
this extract instead of calling Babel.
"""

import json
import unicodedata

from babel import Locale
from babel.localedata import locale_identifiers
from babel.numbers import get_currency_symbol, get_territory_currencies

from .pack import ROOT

OUTPUT_PATH = ROOT / "layout" / "text" / "currencies.json"


def normalize_symbol(symbol: str) -> str:
    """Remove bidirectional marks, and replace no-break spaces with U+0020."""
    return " ".join("".join(character for character in symbol if unicodedata.category(character) != "Cf").split())


def collect_currency_data() -> dict[str, list[str]]:
    """The code and local symbol of each territory's current currencies, and every locale's number separators."""
    data: dict[str, set[str]] = {key: set() for key in ("codes", "prefixes", "suffixes", "separators")}
    for locale in map(Locale.parse, locale_identifiers()):
        for symbols in locale.number_symbols.values():
            data["separators"].update(symbols[key] for key in ("decimal", "group") if key in symbols)
        is_prefix = "¤" in locale.currency_formats["standard"].prefix[0]
        for code in get_territory_currencies(locale.territory) if locale.territory else []:
            data["codes"].add(code)
            if (symbol := normalize_symbol(get_currency_symbol(code, locale))) not in ("", code):
                data["prefixes" if is_prefix else "suffixes"].add(symbol)
    return {key: sorted(values) for key, values in data.items()}


def main() -> None:
    entries = (
        f'  "{key}": {json.dumps(values, ensure_ascii=False)}' for key, values in collect_currency_data().items()
    )
    OUTPUT_PATH.write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
