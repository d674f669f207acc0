"""Month names in the languages in which `strftime` may have written them."""

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers

_SHORTEST = 3
_CALENDARS = (
    "january february march april may june july august september october november december",
    "januar/jänner februar märz/mrz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart/mrt april mei juni juli augustus september oktober november december",
    "januari februari mars/marts april maj juni juli augusti september oktober november desember",
    "styczeń luty marzec kwiecień maj czerwiec lipiec sierpień wrzesień październik listopad"
    " grudzień",
    "ocak şubat mart nisan mayıs haziran temmuz ağustos eylül ekim kasım aralık",  # noqa: RUF001
    "января февраля марта апреля мая/май июня июля августа сентября октября ноября декабря",
    " ".join(f"{month}/{month:02}/{month}月/{month}월" for month in range(1, 13)),
)


def _spellings() -> dict[str, int]:
    """Every name and abbreviation that fits one month only, also as damaged Latin-1."""
    months: dict[str, set[int]] = {}
    for calendar in _CALENDARS:
        for month, names in enumerate(calendar.split(), 1):
            for name in names.split("/"):
                for length in range(min(_SHORTEST, len(name)), len(name) + 1):
                    short = name[:length]
                    damaged = short.encode("latin-1", "replace").decode(errors="replace")
                    for spelling in (short, damaged):
                        months.setdefault(spelling, set()).add(month)
    return {name: min(fits) for name, fits in months.items() if len(fits) == 1 and "?" not in name}


_SPELLINGS = _spellings()
_NAMES, _NUMBERS = pa.array(list(_SPELLINGS)), pa.array(list(_SPELLINGS.values()))


def month_numbers(names: pa.StringArray) -> Integers:
    """1 to 12 for each name or number of a month, and 0 for anything else."""
    distinct = names.dictionary_encode()
    places = pc.index_in(pc.utf8_lower(pc.ascii_trim(distinct.dictionary, ". ")), _NAMES)
    numbers: Integers = _NUMBERS.take(places).fill_null(0).take(distinct.indices).to_numpy()
    return numbers
