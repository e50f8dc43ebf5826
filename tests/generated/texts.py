"""Programs on strings, bytes and typed buffers, with patterns, comprehensions and caught exceptions."""

import numpy as np

from tests.generated.programs import Grammar

PRELUDE = "import array, itertools\nimport numpy as np\n"
LOCALS = {
    "k": "0", "parts": "[]", "buffer": "bytearray(6)", "shorts": "array.array('h', range(6))", "counts": "{}",
    "table": "[[0] * 3 for _ in range(3)]",
}  # fmt: skip
EXPRESSIONS = {
    "letter": (
        "text[<counter>] | text[-1] | 'a' | word[<int> % len(word)]",
        "<letter>.upper() | <letter>.lower() | chr(97 + <int> % 26) | (<letter> if <test> else <letter>)",
    ),
    "string": ("text | word | text[<counter>:] | text[:<counter>] | text[<counter>:$1 + 2]", ""),
    "int": (
        "<counter> | n | c[<counter>].item() | data[<counter>] | ord(<letter>) | len(<string>)",
        "<string>.count(<letter>) | <string>.find(<string>) | (<int> + <int>) | (<int> ^ <int>) | shorts[<counter>]"
        " | buffer[<counter>] | sum(1 for @ in <string> if @ == <letter>) | 'abc'.find(<letter>) | int(<test>)"
        " | table[<int> % 3][<counter> % 3] | counts.get(<letter>, 0) | max(map(ord, text)) | pow(<int>, 3, 7)"
        " | sum(u != v for u, v in zip(text, word)) | next((i for i, v in enumerate(c) if v > <counter>), -1)"
        " | sum(itertools.islice(data, <counter>)) | min(range(6), key=lambda i: abs(data[i] - 99))",
    ),
    "test": (
        "<letter> == <letter> | <letter>.isdigit() | <letter>.isalpha() | <counter> % 2 == 0 | <letter> in 'aeiou'",
        "<string>.startswith(<string>) | <string> == <string> | <string> in text | <letter> < <letter>"
        " | <int> < <int> | (<test> or <test>) | <string>.endswith(<letter>) | <letter> in counts",
    ),
}
STATEMENTS = {
    "numbers": ["k = (k + <int>) % 1000", "table[<counter> % 3][<int> % 3] += 1", "k, n = <int> % 9, n"],
    "text": ["parts.append(<letter>)", 'parts.append(f"{<int>:03d}{<letter>}")', "print(<string>, <int>)"],
    "buffers": ["buffer[<counter>] = <int> % 300", "shorts[<counter>] = <int> % 999", "buffer.append(<int> % 256)"],
    "tallies": ["counts[<letter>] = counts.get($1, 0) + 1", "k += counts.pop(<letter>, 0)"],
    "patterns": [
        "match <letter>:\n    case 'a' | 'b':\n        k += 1\n    case ' ':\n        k = 0",
        "match (<int> % 3, <test>):\n    case (0, True):\n        k += 2\n    case (@, _) if @ > 1:\n        k -= @",
    ],
    "catching": [
        "try:\n    k += 12 // (<int> % 3)\nexcept ZeroDivisionError:\n    k = -1",
        "try:\n    k += data[<int> % 20]\nexcept IndexError:\n    k += 1\nfinally:\n    k %= 999",
        "try:\n    if <test>:\n        raise ValueError(k)\nexcept ValueError as error:\n    k = error.args[0] + 1",
    ],
}
BRANCHES = ["if <test>:\n    <body>", "if <test>:\n    <body>\nelse:\n    <body>"]
LOOPS = ["for @ in range(6):", "for @ in range(n):", "for @, _ in enumerate(word[:6]):"]


def values(rng, seed, namespace):
    def letters(count):
        return "".join(rng.choice(list("aabbce 1Zé"), count))

    size = (8, 80)[seed % 2]  # Long text is data, and short text a constant.
    return {
        "text": letters(size), "word": letters(size), "data": bytes(rng.integers(90, 110, size, np.uint8)),
        "c": rng.integers(0, 6, 6), "n": int(rng.integers(6)),
    }  # fmt: skip


GRAMMAR = Grammar(
    PRELUDE, ("text", "word", "data", "c", "n"), values, LOCALS, EXPRESSIONS, STATEMENTS, BRANCHES, LOOPS,
    most_loops=1, most_statements=3,
)  # fmt: skip
