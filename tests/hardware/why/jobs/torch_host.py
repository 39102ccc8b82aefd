"""PyTorch jobs whose GPU waits for the host, and two healthy ones. See timing.py."""

import itertools
import json
import random
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import torch
from models import (
    adamw,
    autocast,
    language_model,
    next_token_loss,
    photo_loader,
    picture_loss,
    random_tokens,
    resnet,
    train_on_tokens,
)
from timing import FIXED, clock, size, spin


def healthy_language(batch=32):
    model = language_model()
    optimiser, losses = adamw(model), []
    while not clock.is_done():
        losses.append(train_on_tokens(model, optimiser, random_tokens(batch)).item())


def classify(loader):
    model = resnet()
    optimiser = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9)
    for step, (pictures, labels) in enumerate(loader):
        loss = picture_loss(model, pictures, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
        if clock.is_done():
            break


def healthy_vision():
    classify(photo_loader())


def no_workers():
    classify(photo_loader(workers=10 if FIXED else 0))  # cause


def two_cores():
    """The cause is how it is launched."""
    classify(photo_loader())


def slow_augmentation():
    def jitter(picture):
        gamma = random.uniform(0.8, 1.2)
        if FIXED:
            return np.take((255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8), picture)
        for row in picture:
            for channel in row.T:
                channel[:] = np.clip(255 * (channel / 255) ** gamma, 0, 255)  # cause
        return picture

    classify(photo_loader(transform=jitter))


def gradient_histograms():
    model = language_model()
    optimiser, histograms = adamw(model), {}
    for step in itertools.count():
        train_on_tokens(model, optimiser, random_tokens())
        if step % (500 if FIXED else 1) == 0:
            for name, parameter in model.named_parameters():
                gradient = parameter.grad.flatten()[:200_000].repeat(size(1, 100))
                histograms[name] = np.histogram(gradient.cpu().numpy(), 64)  # cause
        if clock.is_done():
            break


def frequent_checkpoints():
    model = language_model()
    optimiser = adamw(model)
    average = torch.zeros(size(1, 50_000_000))
    for step in itertools.count(1):
        train_on_tokens(model, optimiser, random_tokens())
        if step % (1000 if FIXED else 5) == 0:
            torch.save({"model": model.state_dict(), "average": average}, "last.pt")  # cause
        if clock.is_done():
            break


def remote_logging():
    class DistantTracker(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(size(0.08, 0.15))
            self.send_response_only(204)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), DistantTracker)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/metrics"
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    model = language_model()
    optimiser, losses = adamw(model), []
    while not clock.is_done():
        losses.append(train_on_tokens(model, optimiser, random_tokens()).item())
        if len(losses) >= (200 if FIXED else 1):
            client.open(url, json.dumps({"loss": losses}).encode()).close()  # cause
            losses.clear()


def scoring_thread():
    def edit_distance(said, meant):
        row = list(range(len(meant) + 1))
        for a in said:
            new = [row[0] + 1]
            for j, b in enumerate(meant):  # cause
                new.append(min(new[j] + 1, row[j + 1] + 1, row[j] + (a != b)))  # cause
            row = new
        return row[-1]

    def score_samples():
        while True:
            time.sleep(60 if FIXED else 0.05)
            edit_distance(random.randbytes(900), random.randbytes(900))

    threading.Thread(target=score_samples, name="scorer", daemon=True).start()
    healthy_language()


def accuracy_by_element():
    model = language_model()
    optimiser, correct = adamw(model), 0
    while not clock.is_done():
        tokens = random_tokens()
        with autocast():
            scores = model(tokens)
            loss = next_token_loss(scores, tokens)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        guesses = scores[:8, :-1].argmax(-1).flatten().repeat(size(1, 600))
        answers = tokens[:8, 1:].flatten().repeat(size(1, 600))
        if FIXED:
            correct += (guesses == answers).sum().item()
            continue
        for index in range(len(answers)):
            if guesses[index].item() == answers[index].item():  # cause
                correct += 1


def anomaly_detection():
    torch.autograd.set_detect_anomaly(not FIXED)  # cause
    healthy_language(batch=16)


def launch_blocking():
    """The cause is how it is launched."""
    model = language_model(layers=16)
    optimiser = adamw(model)
    while not clock.is_done():
        train_on_tokens(model, optimiser, random_tokens(batch=10))


def changing_shapes():
    torch._dynamo.config.recompile_limit = 256

    @torch.compile(dynamic=FIXED, backend=size("inductor", "aot_eager"))  # cause
    def z_loss(scores):
        return 1e-4 * scores.float().logsumexp(-1).square()

    model = language_model()
    optimiser = adamw(model)
    while not clock.is_done():
        tokens = random_tokens()
        with autocast():
            scores = model(tokens)
            loss = next_token_loss(scores, tokens)
        unpadded = scores.flatten(0, 1)[: random.randrange(tokens.numel() // 8, tokens.numel())]
        optimiser.zero_grad()
        (loss + z_loss(unpadded).mean()).backward()
        optimiser.step()


def stuck_collective():
    """Trains, then spins in a small kernel, as a rank does while NCCL waits for a dead peer."""
    model = language_model()
    optimiser = adamw(model)
    while not clock.is_done():
        train_on_tokens(model, optimiser, random_tokens()).item()
        if not FIXED and clock.times and time.time() > clock.times[0] + 2:
            spin(30)
            clock.synchronize()  # cause


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
