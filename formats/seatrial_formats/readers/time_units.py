"""Units of time, as a table's header or an option names them."""

UNITS_S = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86_400.0}
_SPELLINGS = {
    "ns": "ns nanos nanoseconds",
    "us": "us µs μs usec micros microseconds",
    "ms": "ms msec millis milliseconds",
    "s": "s sec secs second seconds",
    "min": "m min mins minute minutes",
    "h": "h hr hrs hour hours",
    "d": "d day days",
}
UNIT_WORDS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
UNIT_NAMES = {unit: words.split()[-1] for unit, words in _SPELLINGS.items()}
