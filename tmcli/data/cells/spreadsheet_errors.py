"""This module recognises the values that a spreadsheet writes in place of a failed formula."""

from typing import Any

# A workbook stores the English values. A CSV file has those of the language that saved it.
_BY_LANGUAGE = {
    "English": "#N/A #REF! #VALUE! #DIV/0! #NAME? #NUM! #NULL! #SPILL! #CALC! #FIELD! #BLOCKED! "
    "#CONNECT! #BUSY! #UNKNOWN! #PYTHON! #GETTING_DATA #ERROR!",
    "Czech": "#NENÍ_K_DISPOZICI #ODKAZ! #HODNOTA! #DĚLENÍ_NULOU! #NÁZEV? #ČÍSLO!",
    "Danish": "#I/T #REFERENCE! #VÆRDI! #DIVISION/0! #NAVN? #NUL!",
    "Dutch": "#N/B #VERW! #WAARDE! #DEEL/0! #NAAM? #GETAL! #LEEG! #OVERLOOP!",
    "Finnish": "#PUUTTUU! #VIITTAUS! #ARVO! #JAKO/0! #NIMI? #LUKU! #TYHJÄ!",
    "French": "#VALEUR! #NOM? #NOMBRE! #EPARS!",
    "German": "#NV #BEZUG! #WERT! #ZAHL! #ÜBERLAUF! #KALK!",
    "Hungarian": "#HIÁNYZIK #HIV! #ÉRTÉK! #ZÉRÓOSZTÓ! #NÉV? #SZÁM! #NULLA!",
    "Italian": "#N/D #RIF! #VALORE! #NOME? #NULLO!",
    "Norwegian": "#VERDI!",
    "Polish": "#N/D! #ADR! #ARG! #DZIEL/0! #NAZWA? #LICZBA! #ZERO!",
    "Portuguese": "#VALOR! #NÚM! #NULO!",
    "Russian": "#Н/Д #ССЫЛКА! #ЗНАЧ! #ДЕЛ/0! #ИМЯ? #ЧИСЛО! #ПУСТО!",  # noqa: RUF001
    "Spanish": "#¡REF! #¡VALOR! #¡DIV/0! #¿NOMBRE? #¡NUM! #¡NULO! #¡DESBORDAMIENTO!",
    "Swedish": "#SAKNAS! #REFERENS! #VÄRDEFEL! #NAMN? #OGILTIGT! #SKÄRNING!",
    "Turkish": "#YOK #BAŞV! #DEĞER! #SAYI/0! #AD? #SAYI! #BOŞ!",
}
# LibreOffice numbers those errors that Excel has no name for.
_LIBREOFFICE = [f"Err:{number}" for number in range(501, 541)]
_ERROR_VALUES = frozenset([*" ".join(_BY_LANGUAGE.values()).split(), *_LIBREOFFICE])


def is_error_value(cell: Any) -> bool:
    """Return whether a cell is a spreadsheet error such as `#N/A` or its German form `#NV`."""
    return isinstance(cell, str) and cell.strip() in _ERROR_VALUES
