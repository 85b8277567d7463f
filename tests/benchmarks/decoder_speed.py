"""`impact` on two decoders of text, against a plain script that calls both and asks jiwer. Usage: [WORDS …]."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

DECODERS = """
import numpy as np

TABLE, RECURRENT, HEAD = np.random.default_rng(0).normal(size=(3, 128, 128)).astype("f")

def decode(word, recurrent):
    state, tokens = np.zeros(128, "f"), []
    for code in word.encode():
        state = np.tanh(TABLE[code] + state @ recurrent / 12)
        tokens.append(chr(97 + (state @ HEAD).argmax() % 26))
    return "".join(tokens)

ROUNDED = RECURRENT.round(1)

def original(word):
    return decode(word, RECURRENT)

def rounded(word):
    return decode(word, ROUNDED)
"""
PLAIN = """
import jiwer, decoders
words = open("words.txt").read().split()
print(jiwer.cer([decoders.original(word) for word in words], [decoders.rounded(word) for word in words]))
"""
IMPACT = ["-m", "rnnparity", "impact", "decoders.py:original", "decoders.py:rounded", "--data", "words.txt"]


def seconds(arguments, folder):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main(counts):
    stream = np.random.default_rng(0)
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            words = ("".join(map(chr, stream.integers(97, 123, stream.integers(3, 20)))) for _ in range(count))
            Path(folder, "words.txt").write_text("\n".join(words))
            Path(folder, "decoders.py").write_text(DECODERS)
            plain, whole = seconds(["-c", PLAIN], folder), seconds(IMPACT, folder)
        print(f"{count:,} words: {plain:.1f} s plain, {whole:.1f} s with impact, a ratio of {whole / plain:.1f}")


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [100, 10_000])
