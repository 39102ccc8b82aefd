"""One made-up photo, decoded and changed afresh for each item as a real one would be."""

import io
import random

import numpy as np
import torch
from PIL import Image


class Photos(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count, self.jpeg = count, io.BytesIO()
        noise = np.random.randint(0, 255, (30, 40, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((400, 300)).save(self.jpeg, "JPEG")

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        photo = Image.open(io.BytesIO(self.jpeg.getvalue())).resize((224, 224), Image.BILINEAR)
        picture, gamma = np.array(photo), random.uniform(0.8, 1.2)
        for row in picture.reshape(-1, 168):
            row[:] = np.clip(255 * (row / 255) ** gamma, 0, 255)
        return torch.from_numpy(picture), index % 1000
