"""A forgotten session: it holds 20 GiB, and does nothing."""

import time

import torch

weights = torch.zeros(20 << 30, dtype=torch.uint8, device="cuda")
time.sleep(600)
