"""A held-out job under Lightning's Trainer. See timing.py."""

import lightning
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from networks import dilated_network
from timing import DEVICE, FIXED, clock, size
from torch.nn import functional
from torch.utils.data import DataLoader


def lightning_plots_samples():
    class Denoiser(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = dilated_network(48)

        def training_step(self, clean, index):
            restored = functional.pixel_shuffle(self.network(clean + torch.randn_like(clean)), 4)
            if index % (1000 if FIXED else 2) == 0:
                self.plot(restored[:4, 0].detach().float().cpu().numpy())
            return functional.mse_loss(restored, clean)

        def plot(self, pictures):
            figure = FigureCanvasAgg(Figure((12, 3))).figure  # cause
            for axes, picture in zip(figure.subplots(1, 4), pictures, strict=True):  # cause
                axes.imshow(picture)  # cause
            figure.savefig("samples.png")  # cause

        def on_train_batch_end(self, *_):
            self.trainer.should_stop = clock.is_done()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 1e-4)

    pictures = torch.rand(size(32, 4), 256, 256, 3, device=DEVICE).permute(0, 3, 1, 2)
    trainer = lightning.Trainer(
        accelerator=DEVICE,
        devices=1,
        precision=size("bf16-mixed", "32-true"),
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
    )
    trainer.fit(Denoiser(), DataLoader([pictures] * 100_000, batch_size=None))


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
