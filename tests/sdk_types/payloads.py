"""The large contents of the examples. Which one an example uses says what compactd has to do with it."""

import base64
import io
import random
import struct
import wave
import zlib

# Each has ten words, and so at least ten tokens for any model.
SENTENCES = [
    "The ledger of the northern depot was checked again today. ",
    "Please read the whole of this letter before you answer. ",
    "Nobody may change a single word of this long passage. ",
]
WORDS_PER_SENTENCE = 10

#: A tool's output, which the cap, pruning and the last resort all have to shorten.
OUTPUT = SENTENCES[0] * 150
#: What the user or the model wrote, which only the last resort may shorten.
WORDS = SENTENCES[1] * 150
#: Something that the provider wants back as it was. It stays whole for as long as its message stays.
FIXED = SENTENCES[2] * 150

NOISE_BYTES = 9000


def noise(seed):
    """Bytes that do not compress. Their base64 would be about 8,000 tokens of text."""
    return random.Random(seed).randbytes(NOISE_BYTES)


def encode(data):
    return base64.b64encode(data).decode()


def png(seed, side=512):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    pixels = noise(seed).ljust(side * side, b"\0")
    rows = b"".join(b"\0" + pixels[row * side : (row + 1) * side] for row in range(side))
    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def wav(seed):
    file = io.BytesIO()
    with wave.open(file, "wb") as recording:
        recording.setparams((1, 1, 1000, 0, "NONE", ""))
        recording.writeframes(noise(seed))
    return file.getvalue()


#: An image that pruning has to take out once it is old.
PNG = encode(png(1))
#: An image that the provider wants back as it was.
FIXED_PNG = encode(png(2))
#: An image that a model draws while it thinks.
SKETCH_PNG = encode(png(6, side=400))
WAV = encode(wav(3))
PDF = encode(b"%PDF-1.4\n" + noise(4))
ENCRYPTED = encode(noise(5))
BASE64 = [PNG, FIXED_PNG, SKETCH_PNG, WAV, PDF, ENCRYPTED]

PNG_URL = f"data:image/png;base64,{PNG}"
FIXED_PNG_URL = f"data:image/png;base64,{FIXED_PNG}"
WAV_URL = f"data:audio/wav;base64,{WAV}"
PDF_URL = f"data:application/pdf;base64,{PDF}"
SIGNATURE = encode(b"a signature that nobody checks")
LINK = "https://example.invalid/page"
