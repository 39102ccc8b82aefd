"""Trains ResNet-152 on JPEG files: `python loader_job.py WORKERS`."""

import io
import sys

import torch
import torchvision
from PIL import Image
from torchvision.transforms import v2

import gputui

IMAGES, BATCH = 12_800, 128


class Photos(torch.utils.data.Dataset):
    """One made-up JPEG, decoded and cropped afresh for each item as a real one would be."""

    def __init__(self, count):
        self.count, self.jpeg = count, io.BytesIO()
        noise = torch.randint(256, (94, 125, 3), dtype=torch.uint8).numpy()
        Image.fromarray(noise).resize((500, 375)).save(self.jpeg, "JPEG", quality=90)
        self.crop = v2.Compose([v2.RandomResizedCrop(224), v2.PILToTensor()])

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.crop(Image.open(io.BytesIO(self.jpeg.getvalue()))), index % 1000


def main(workers):
    model = torchvision.models.resnet152().cuda().to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def train(count):
        loader = torch.utils.data.DataLoader(
            Photos(count), BATCH, num_workers=workers, pin_memory=workers > 0
        )
        for pictures, classes in loader:
            pictures = pictures.cuda(non_blocking=True).to(memory_format=torch.channels_last)
            with torch.autocast("cuda", torch.bfloat16):
                scores = model(pictures / 255)
                loss = torch.nn.functional.cross_entropy(scores, classes.cuda(non_blocking=True))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        torch.cuda.synchronize()

    train(2 * BATCH)  # The first steps load the kernels.
    with gputui.label("train"):
        train(IMAGES)


if __name__ == "__main__":
    main(int(sys.argv[1]))
