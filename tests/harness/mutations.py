"""Damages files at random, and finds the damage that tensmith neither converts nor refuses with a cause."""

import io
import random
import re
import shutil
import subprocess
import zipfile

from harness import tensmith

SECONDS, BYTES = 10, 4 << 30
EDGES = [
    0,
    1,
    2,
    3,
    -1,
    -2,
    127,
    255,
    1000,
    1 << 15,
    1 << 16,
    1 << 20,
    1 << 24,
    1 << 28,
    1 << 30,
    (1 << 31) - 1,
    -(1 << 31),
]
NUMBERS = [*map(str, EDGES), str(1 << 32), str((1 << 63) - 1), str(-(1 << 63)), "9" * 30, "1e38", "1e-45", "0.5", "nan"]
TOKEN = re.compile(rb'"(?:\\.|[^"\\])*"|-?\d+(?:\.\d+)?|[%@]?[A-Za-z_][A-Za-z_.]*|\s+|.', re.S)


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def damaged_bytes(content, draw):
    content = bytearray(content)
    for _ in range(draw.choice([1, 1, 1, 2, 4])):
        at, kind = draw.randrange(len(content)), draw.random()
        if kind < 0.25:
            content[at] ^= 1 << draw.randrange(8)
        elif kind < 0.6:
            # Sizes, counts and indices are small numbers, so those are what to change.
            at = next((near for near in range(at, len(content)) if 0 < content[near] < 10), at)
            content[at] = draw.choice([content[at] - 1, content[at] + 1, 0, draw.randrange(128)]) % 256
        elif kind < 0.8:
            content[at - at % 4 : at - at % 4 + 4] = draw.choice(EDGES).to_bytes(4, "little", signed=True)
        elif kind < 0.88:
            number = varint(draw.choice(EDGES))
            content[at : at + len(number)] = number
        elif kind < 0.97:
            start, length = draw.randrange(len(content)), draw.choice([1, 4, 8, 32])
            content[at : at + length] = content[start : start + length]
        else:
            del content[at + 1 :]
    return bytes(content)


def damaged_text(content, draw):
    tokens = TOKEN.findall(content)
    numbers = [at for at, token in enumerate(tokens) if token[-1:].isdigit()] or [0]
    for _ in range(draw.choice([1, 1, 1, 2, 3])):
        at, kind = draw.randrange(len(tokens)), draw.random()
        if kind < 0.5:
            tokens[draw.choice(numbers)] = draw.choice([*NUMBERS, *"0123456789"]).encode()
        elif kind < 0.85:
            at = draw.choice([at for at, token in enumerate(tokens) if len(token.strip()) > 1] or [at])
            alike = [
                token for token in tokens if token[:1].isalpha() == tokens[at][:1].isalpha() and len(token.strip()) > 1
            ]
            tokens[at] = draw.choice([token for token in alike if token[:1] == tokens[at][:1]] * 4 + alike or [b""])
        else:
            tokens[at] = draw.choice([b"", tokens[at] * 2, tokens[at] * 5000, draw.choice(tokens)])
    return b"".join(tokens)


def damaged(content, draw):
    """An archive's members are mostly damaged within it, since its checksums would catch all else."""
    if content.startswith(b"PK") and draw.random() < 0.9:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(out := io.BytesIO(), "w") as copy:
            names = archive.namelist()
            chosen = draw.choice(names + [name for name in names if name in ("config.json", "saved_model.pb")] * 2)
            for name in names:
                member = archive.read(name)
                copy.writestr(name, damaged(member, draw) if name == chosen and member else member)
        return out.getvalue()
    if content.startswith(b"\x93NUMPY") and draw.random() < 0.7:
        return content[:10] + damaged_text(content[10:128], draw)[:118].ljust(118) + content[128:]
    is_text = content.isascii() and b"\0" not in content
    return (damaged_text if is_text and draw.random() < 0.9 else damaged_bytes)(content, draw)


def fault(command):
    """What is wrong with how a command ends, if anything."""
    limited = ["prlimit", f"--as={BYTES}", "--core=0", tensmith.BINARY, *command]
    try:
        done = subprocess.run(limited, capture_output=True, errors="replace", timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return f"it took more than {SECONDS} s"
    if done.returncode == 0 or (done.returncode == 1 and re.match(r"error: \S", done.stderr)):
        return None
    return f"status {done.returncode}: {done.stderr.strip()[:300]}"


def faults(specimen, member, command, seeds, scratch):
    """The fault of each seed that shows one. `{}` in `command` is the damaged copy, and `member` its damaged file."""
    copy = (shutil.copytree if specimen.is_dir() else shutil.copy)(specimen, scratch / f"damaged{specimen.suffix}")
    content, command = (specimen / member).read_bytes(), [copy if word == "{}" else word for word in command]
    found = {}
    for seed in seeds:
        (copy / member).write_bytes(damaged(content, random.Random(seed)))
        if wrong := fault([*command, "-o", scratch / "out"]):
            found[seed] = wrong
    return found
