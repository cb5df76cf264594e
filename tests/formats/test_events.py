import pytest

from monitor.engine.alerts import to_datetime
from monitor.errors import InputError
from monitor.formats.events import read_events
from tests.support.files import save, settings_for


def events(folder, text, **keys):
    found = read_events(save(folder, text), settings_for(["oil temp", "b"], **keys))
    return [(e.stream, f"{to_datetime(e.start):%F %R}", f"{to_datetime(e.end):%F %R}", e.tags) for e in found]


@pytest.mark.parametrize(
    "text",
    [
        "start,end,stream,tags\n2026-03-02T08:00:00Z,2026-03-14T09:30:00Z,p1,oil temp;b\n",
        "\ufeffStream;Start;END;Tags;Work order\r\n"
        'p1;02.03.2026 09:00;14.03.2026 10:30;"Oil Temp, B";7\r\n;;;;\r\n',
        "Failure log\n\nstart\tend\tstream\ttags\n3/2/26 9:00 AM\t3/14/26 10:30 AM\t p1 \toil temp|b\t\n",
        "start, end, stream, tags\n1772438400, 1773480600, p1, oil temp; b",
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, text):
    expected = [("p1", "2026-03-02 08:00", "2026-03-14 09:30", ("oil temp", "b"))]
    assert events(tmp_path, text, timezone="Europe/Berlin") == expected


def test_a_date_alone_includes_its_day(tmp_path):
    assert events(tmp_path, "start,end\n2026-03-02,2026-03-02\n") == [
        (None, "2026-03-02 00:00", "2026-03-02 23:59", ())
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to\n2026-03-02,2026-03-03\n", "needs the columns 'start' and 'end'"),
        ("start,end\n46083.33,46095\n", "spreadsheet's day number"),
        ("", "needs the columns"),
        ("start,end\n2026-03-02,\n", "line 2: the end ''"),
        ("start,end\n2026-03-02,2026-03-01\n", "ends before it starts"),
        ("start,end\n01/02/2026,03/04/2026\n", "input.date_order"),
        ("start,end,tags\n2026-03-02,2026-03-03,a,b\n", "more cells than the header"),
        ('start,end,note\n2026-03-02,2026-03-03,"open\n2026-03-04,2026-03-05,x\n', "unexpected end"),
        ("start,end,note\n2026-03-02,2026-03-03,Süd\n".encode("cp1252"), "input.encoding"),
    ],
)
def test_a_log_that_cannot_be_read_whole_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        events(tmp_path, text)
