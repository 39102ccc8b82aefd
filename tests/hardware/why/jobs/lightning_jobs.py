"""Jobs under Lightning's Trainer. See timing.py."""

import gc

import lightning
import torch
from models import photo_loader, picture_loss, resnet
from timing import DEVICE, FIXED, clock


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = resnet()

    def training_step(self, batch):
        loss = picture_loss(self.model, *batch)
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.001, momentum=0.9)


class Timer(lightning.Callback):
    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop = clock.is_done()


def fit(loader, *callbacks):
    trainer = lightning.Trainer(
        accelerator=DEVICE,
        devices=1,
        max_epochs=1,
        logger=lightning.pytorch.loggers.CSVLogger("logs"),
        callbacks=[*callbacks, Timer()],
        enable_checkpointing=False,
    )
    trainer.fit(Classifier(), loader)


def healthy_lightning():
    fit(photo_loader())


def lightning_one_worker():
    fit(photo_loader(workers=10 if FIXED else 1))  # cause


def lightning_collects_garbage():
    class FreeMemory(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            if trainer.global_step % (1000 if FIXED else 1) == 0:
                gc.collect()  # cause

    fit(photo_loader(), FreeMemory())


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
