"""Generated tables in the layouts of common instruments and programs."""

from datetime import UTC, datetime, timedelta

from tests.support.signals import generate_white_noise

SAMPLES = generate_white_noise((300, 2)).round(4)
START = datetime(2026, 3, 14, 23, 59, 58, tzinfo=UTC)


def format_table(header, row_template, footer=""):
    """Return `SAMPLES` at 100 Hz. The signals in `row_template` are a and b."""
    rows = (
        row_template.format(
            a=a,
            b=b,
            n=index,
            t=index / 100,
            ms=10 * index,
            d=START + timedelta(seconds=index / 100),
            unix=START.timestamp() + index / 100,
            ns=10**9 * int(START.timestamp()) + 10**7 * index,
        )
        for index, (a, b) in enumerate(SAMPLES)
    )
    return header + "".join(rows) + footer


def format_timed_rows(times, time_template="{:.3f}"):
    return "t,a\n" + "".join(f"{time_template.format(t)},{n % 7}\n" for n, t in enumerate(times))


EXPORTS = {
    "plain": format_table("time,a,b\n", "{t},{a},{b}\n"),
    "no header": format_table("", "{t:.2f} {a}  {b}\n"),
    "savetxt": format_table("# t a b\n", "{t:.18e} {a:.18e} {b:.18e}\n"),
    "aligned": format_table("  Time (s)   A (V)   B (V)\r\n", "{t:10.3f}{a:9.4f}{b:9.4f}\r\n"),
    "german": format_table("\ufeffZeit [ms];a;b;\r\n", "{ms};{a};{b};\r\n", ";;;\r\n").replace(
        ".", ","
    ),
    "quoted": format_table('"t","a, g","b"\r', '"{t}","{a}","{b}"\r'),
    "units": format_table("My run\n\nt\ta\tb\nms\tg\tg\n", "{ms}\t{a}\t{b}\n\n", "Total\t1\t2\n"),
    "quoted dates": format_table('"when","a","b"\n', '"{d:%Y-%m-%d %H:%M:%S.%f}","{a}","{b}"\n'),
    "phone": format_table("time,seconds_elapsed,a,b\n", "{ns},{t},{a},{b}\n"),
    "time last": format_table("id,a,b,site,timestamp\n", '{n},{a},{b},"x,\n1",{unix:.2f}\n'),
    "iso": format_table("when|a|b\n", "{d:%Y-%m-%dT%H:%M:%S.%f}+00:00|{a}|{b}\n"),
    "separate date": format_table("Date,Time,a,b\n", "{d:%d/%m/%Y},{d:%H:%M:%S.%f},{a},{b}\n"),
    "american": format_table("Stamp,a,b\n", "{d:%m/%d/%y %I:%M:%S.%f %p},{a},{b}\n"),
    "month name": format_table("Stamp;a;b\n", "{d:%d-%b-%Y %H:%M:%S,%f};{a};{b}\n"),
    "midnight": format_table("clock a b\n", "{d:%H:%M:%S.%f} {a} {b}\n"),
    "whole seconds": format_table("when,a,b\n", "{d:%Y/%m/%d %H:%M:%S},{a},{b}\n"),
    "station": format_table(
        '"TOA","hill","7"\n"TS","REC","a","b"\n"TS","RN","m/s","V"\n"","","Smp","Smp"\n',
        '"{d:%Y-%m-%d %H:%M:%S.%f}",{n},{a},{b}\n',
    ),
    "stated rate": format_table("# Device: 12\n# Sample rate: 0.1 kHz\na,b\n", "{a},{b}\n"),
    "stated interval": format_table(
        "Points,300\nSample Interval (ms),10\nGain,1,1\nn,a,b\n", "{n},{a},{b}\n"
    ),
    "interval in next row": format_table(
        "X,a,b,Start,Increment\nSequence,V,V,0,1e-2\n", "{n},{a},{b},\n"
    ),
    "lvm": format_table(
        "Samples\t3\t3\nDelta_X\t0,01\t0,01\n***End***\nX_Value\ta\tb\n",
        "\t{a}\t{b}\n",
        "\nChannels\t2\nSamples\t3\t3\n",
    ).replace(".", ","),
    "metadata columns": format_table("", ",,,{t},{a},{b},\n")
    .replace(",,,", "Length,300,,", 1)
    .replace(",,,", "Source,CH1,,", 1),
    "serial monitor": format_table(
        "booting 1.2\nready\nmillis,a,b\n", "{ms},{a},{b}\n", "3000,0.1"
    ),
    "row names": format_table('"time" "a" "b"\n', '"{n}" {t} {a} {b}\n'),
    "pandas": format_table(",Time_ms,a,b\n", "{n},{ms},{a},{b}\n"),
}


def format_dated_rows(header, row_template, step_seconds=3600, start=datetime(2026, 3, 14)):
    """Return `SAMPLES`, one row every `step_seconds` from `start`, as in `format_table`."""
    return header + "".join(
        row_template.format(a=a, b=b, n=index, d=start + timedelta(seconds=index * step_seconds))
        for index, (a, b) in enumerate(SAMPLES)
    )


def to_unix_time(text):
    return datetime.fromisoformat(text).timestamp()
