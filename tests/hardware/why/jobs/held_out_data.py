"""Held-out PyTorch jobs whose data comes too slowly. See timing.py."""

import bz2
import itertools
import os
import queue
import random
import sqlite3
import threading
import time

import numpy as np
import torch
from networks import Learner, dilated_network, encoder, mixed_precision, tower
from PIL import Image
from timing import DEVICE, FIXED, REHEARSAL, clock, size
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, IterableDataset

PINS = not REHEARSAL


def as_tokens(records):
    return torch.frombuffer(bytearray().join(records), dtype=torch.uint8).view(len(records), -1)


def restore_masked_bytes(batches):
    learner = Learner(encoder(nn.Embedding, 256, 256))
    for batch in batches:
        tokens = batch.to(DEVICE, non_blocking=True).long()[:, : size(512, 16)]
        hidden = torch.rand(tokens.shape, device=DEVICE) < 0.15
        learner.learn(tokens.masked_fill(hidden, 0), tokens)
        if clock.is_done():
            break


def one_request_per_record():
    class Bucket:
        """Stands in for an object store, whose every answer takes a round trip."""

        def read(self, keys):
            time.sleep(0.015)  # cause
            return [random.Random(key).randbytes(512) for key in keys]

    class Records(IterableDataset):
        def __iter__(self):
            bucket = Bucket()
            while True:
                keys = random.sample(range(10**6), 32)
                if FIXED:
                    yield as_tokens(bucket.read(keys))
                else:
                    yield as_tokens([bucket.read([key])[0] for key in keys])  # cause

    restore_masked_bytes(iter(DataLoader(Records(), None, num_workers=4, pin_memory=PINS)))


def query_without_index():
    users, database = 30_000, sqlite3.connect(":memory:")
    database.execute("CREATE TABLE histories (user TEXT, events BLOB)")
    rows = ((f"user-{number}", random.randbytes(512)) for number in range(users))
    database.executemany("INSERT INTO histories VALUES (?, ?)", rows)
    if FIXED:
        database.execute("CREATE INDEX by_user ON histories (user)")

    def history(user):
        query = "SELECT events FROM histories WHERE user = ?"
        return database.execute(query, [f"user-{user}"]).fetchall()[0][0]  # cause

    restore_masked_bytes(
        as_tokens([history(user) for user in random.sample(range(users), 32)])
        for _ in itertools.count()
    )


def prefetcher_unpacks_shards():
    readings = np.random.default_rng(0).integers(0, 64, (16_384, 64), dtype=np.uint8).tobytes()
    shard = readings if FIXED else bz2.compress(readings)
    ready = queue.Queue(4)

    def prefetch():
        while True:
            raw = shard if FIXED else bz2.decompress(shard)  # cause
            ready.put(np.frombuffer(raw, np.uint8).reshape(-1, 64).copy())

    threading.Thread(target=prefetch, daemon=True).start()
    learner = Learner(tower(64, 64))
    while not clock.is_done():
        rows = torch.from_numpy(ready.get()[: size(None, 64)]).to(DEVICE)
        learner.learn(rows / 64, rows[:, 0].long())


def spectrograms_without_workers():
    class Clips(Dataset):
        def __init__(self):
            self.tape = np.random.default_rng(0).normal(size=1_000_000)
            self.window = np.hanning(768)

        def __len__(self):
            return 900_000

        def __getitem__(self, index):
            clip, speed = self.tape[index : index + 50_000], random.uniform(0.9, 1.1)
            clip = np.interp(np.arange(41_568) * speed, np.arange(len(clip)), clip)
            frames = np.lib.stride_tricks.sliding_window_view(clip, 768)[::160]
            power = np.abs(np.fft.rfft(frames * self.window)[:, :128]) ** 2
            return np.log1p(power).astype(np.float32), np.full(len(frames), index % 64)

    options = {"num_workers": 8} if FIXED else {}  # cause
    batches = iter(DataLoader(Clips(), batch_size=64, pin_memory=PINS, **options))
    learner = Learner(encoder(nn.Linear, 128, 64))
    for batch in batches:
        frames, phonemes = (it[: size(None, 1)].to(DEVICE, non_blocking=True) for it in batch)
        learner.learn(frames, phonemes)
        if clock.is_done():
            break


def workers_inherit_one_core():
    class Tiles(Dataset):
        def __init__(self):
            self.scene = Image.frombytes("RGB", (256, 256), random.randbytes(3 * 256 * 256))

        def __len__(self):
            return 1_000_000

        def __getitem__(self, index):
            tile = np.array(self.scene.rotate(random.uniform(0, 360), Image.BILINEAR))
            return tile, tile[::4, ::4, 0] // 32

    if not FIXED:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # cause
    batches = iter(DataLoader(Tiles(), batch_size=32, num_workers=6, pin_memory=PINS))
    learner = Learner(dilated_network(8))
    for batch in batches:
        tiles, masks = (it[: size(None, 1)].to(DEVICE, non_blocking=True) for it in batch)
        with mixed_precision():
            scores = learner.model(tiles.permute(0, 3, 1, 2) / 255)
            loss = functional.cross_entropy(scores, masks.long())
        learner.descend(loss)
        if clock.is_done():
            break


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
