"""A starved job: ResNet-50 waits for too few loader workers, which decode and crop JPEG files."""

import argparse
import io
import time

import torch
import torchvision
from PIL import Image
from torchvision.transforms import v2

parser = argparse.ArgumentParser()
parser.add_argument("--workers", type=int, default=2)
parser.add_argument("--seconds", type=float, default=70)
args = parser.parse_args()


class Photos(torch.utils.data.IterableDataset):
    def __iter__(self):
        jpeg, noise = io.BytesIO(), torch.randint(256, (94, 125, 3), dtype=torch.uint8).numpy()
        Image.fromarray(noise).resize((500, 375)).save(jpeg, "JPEG", quality=90)
        crop = v2.Compose([v2.RandomResizedCrop(224), v2.PILToTensor()])
        while True:
            yield crop(Image.open(io.BytesIO(jpeg.getvalue()))), 0


model = torchvision.models.resnet50().cuda().to(memory_format=torch.channels_last)
optimiser = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
loader = torch.utils.data.DataLoader(Photos(), 128, num_workers=args.workers, pin_memory=True)
end = time.monotonic() + args.seconds
for pictures, classes in loader:
    pictures = pictures.cuda(non_blocking=True).to(memory_format=torch.channels_last)
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(pictures / 255), classes.cuda())
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    if time.monotonic() > end:
        break
