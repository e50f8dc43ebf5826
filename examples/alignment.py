"""Smith and Waterman's local alignment of two DNA sequences: a table filled cell by cell, then a walk back."""

import numpy as np

from autoloop import autojit, verify

LETTERS = np.array(list("ACGT-"))
GAP = 4


@autojit
def align(a, b, match=2, mismatch=-3, gap=-4):
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    best, end = 0, (0, 0)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            diagonal = table[i - 1, j - 1] + (match if a[i - 1] == b[j - 1] else mismatch)
            table[i, j] = max(0, diagonal, table[i - 1, j] + gap, table[i, j - 1] + gap)
            if table[i, j] > best:
                best, end = table[i, j], (i, j)

    pairs = []
    i, j = end
    while table[i, j] > 0:
        if table[i, j] == table[i - 1, j] + gap:
            pairs.append((a[i - 1], GAP))
            i -= 1
        elif table[i, j] == table[i, j - 1] + gap:
            pairs.append((GAP, b[j - 1]))
            j -= 1
        else:
            pairs.append((a[i - 1], b[j - 1]))
            i, j = i - 1, j - 1
    return best, np.array(pairs)[::-1]


def main():
    rng = np.random.default_rng(1)
    a, b = rng.integers(4, size=(2, 500))
    b[100:157] = np.delete(a[300:360], [20, 21, 45])  # A shared gene, with three letters lost.
    score, pairs = align(a, b)
    print(f"Score {score}", *("".join(row) for row in LETTERS[pairs.T]), sep="\n")
    print(report := verify(align, a, b))
    assert report


if __name__ == "__main__":
    main()
