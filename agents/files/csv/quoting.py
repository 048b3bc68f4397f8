"""Splits CSV text at record boundaries, and rewrites its quoting to RFC 4180.

Arrow's reader accepts any quoting, so one unclosed quotation mark would merge the following rows without an error.
"""

import re

import numpy as np

_STANDARD_CONTENT = r'[^"]*+(?:""[^"]*+)*+'
_ESCAPED_CONTENT = r'[^"\\]*+(?:\\.[^"\\]*+)*+'  # as Spark and MySQL write it
_ESCAPE_SEQUENCE = re.compile(r'\\(["\\])')


class QuotingNormalizer:
    r"""
    >>> QuotingNormalizer(",").split_records('1, "a ""b"" c"\n2,"a \\"b\\" c"\n3,"unclosed\n')
    ('1,"a ""b"" c"\n2,"a ""b"" c"\n', '3,"unclosed\n')
    """

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        separators = re.escape(delimiter) + r"\n"
        standard_cell = rf'(?<![^{separators}])"{_STANDARD_CONTENT}"(?=[{separators}])'
        self._standard_records = re.compile(rf'(?:[^"\n]*+(?:{standard_cell}[^"\n]*+)*+\n)*+')
        self._any_cell = re.compile(
            rf'(?: *+"(?P<standard>{_STANDARD_CONTENT})" *+'
            rf'| *+"(?P<escaped>{_ESCAPED_CONTENT})" *+'
            # In an unquoted cell, a quotation mark is literal. It may come first, as in `"Alien" was good`.
            rf'|(?P<unquoted>(?: *+"[^"{separators}]++"(?!")|(?! *"))[^{separators}]*+)'
            rf")(?P<separator>[{separators}])",
            re.DOTALL,
        )

    def split_records(self, text: str) -> tuple[str, str]:
        """Return the leading complete records, and the remainder, which starts with an incomplete or invalid one."""
        end = text.rfind("\n") + 1
        if '"' not in text or self._has_standard_quoting(text[:end]):
            return text[:end], text[end:]
        parts, position = [], 0
        while match := self._standard_records.match(text, position):
            parts.append(match[0])
            record, position = self._rewrite_record(text, match.end())
            if not record:
                break
            parts.append(record)
        return "".join(parts), text[position:]

    def _has_standard_quoting(self, lines: str) -> bool:
        """Whether `_standard_records` matches all of `lines`, in a tenth of its time. `""` closes and opens a cell."""
        data = np.frombuffer(lines.encode(), np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        neighbours = data[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]  # data[-1] is a newline too
        is_boundary = (neighbours == ord(self._delimiter)) | (neighbours == ord("\n")) | (neighbours == ord('"'))
        return not len(quotes) % 2 and bool(is_boundary.all())

    def _rewrite_record(self, text: str, start: int) -> tuple[str, int]:
        """Return the record at `start` and its end position, or "" and `start` if it is incomplete or invalid."""
        cells, position = [], start
        while match := self._any_cell.match(text, position):
            if (content := match["standard"]) is None:
                content = match["unquoted"] or _ESCAPE_SEQUENCE.sub(r"\1", match["escaped"] or "")
                content = content.replace('"', '""')
            cells.append(content if content == match["unquoted"] else f'"{content}"')
            position = match.end()
            if match["separator"] == "\n":
                return self._delimiter.join(cells) + "\n", position
        return "", start
