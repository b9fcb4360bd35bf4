"""Slow programs from other families of models, each with the cure that its author would try: families.py CASE [cured]

The line that holds the cause is marked `cause`.
"""

import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Step = Callable[[], object]


def training(model: nn.Module, loss: Callable[[], Tensor], optimizer: torch.optim.Optimizer | None = None) -> Step:
    optimizer = optimizer or torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


class Denoiser(nn.Module):
    def __init__(self, width: int, is_fused: bool) -> None:
        super().__init__()
        self.is_fused, self.norm = is_fused, nn.GroupNorm(32, width)
        self.conv, self.qkv = nn.Conv2d(width, width, 3, padding=1), nn.Linear(width, 3 * width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.conv(F.silu(self.norm(x)))
        q, k, v = self.qkv(x.flatten(2).transpose(1, 2)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        if self.is_fused:
            mixed = F.scaled_dot_product_attention(q, k, v)
        else:
            mixed = torch.einsum("bhij,bhjd->bhid", torch.einsum("bhid,bhjd->bhij", q / 8, k).softmax(-1), v)  # cause
        return x + mixed.transpose(2, 3).reshape(x.shape)


def diffusion(cured: bool) -> Step:
    """Sampling, with attention over all pixels written out."""
    model = nn.Sequential(*(Denoiser(320, cured) for _ in range(4))).cuda().half().requires_grad_(False)
    x = torch.randn(4, 320, 64, 64, device="cuda", dtype=torch.half)
    return lambda: x - 0.1 * model(x)


def recommendation(cured: bool) -> Step:
    """Every step fills and applies a dense gradient for tables of which it has read a few rows."""
    torch.set_float32_matmul_precision("high")
    tables = nn.ModuleList(nn.Embedding(4_000_000, 64, sparse=cured, device="cuda") for _ in range(4))  # cause
    top = nn.Sequential(nn.Linear(256, 2048), nn.ReLU(), nn.Linear(2048, 2048), nn.ReLU(), nn.Linear(2048, 8)).cuda()
    model, ids = nn.ModuleList([tables, top]), torch.randint(4_000_000, (4, 32768), device="cuda")

    def loss() -> Tensor:
        return top(torch.cat([table(own) for table, own in zip(tables, ids, strict=True)], 1)).square().mean()

    return training(model, loss, torch.optim.SGD(model.parameters(), lr=1e-3))


def graphs(cured: bool) -> Step:
    """Message passing whose edges stay on the host."""
    torch.set_float32_matmul_precision("high")
    layers, x = nn.ModuleList(nn.Linear(64, 64) for _ in range(3)).cuda(), torch.randn(200_000, 64, device="cuda")
    edges = torch.randint(len(x), (2, 2_000_000), device="cuda" if cured else "cpu")

    def loss() -> Tensor:
        h = x
        for layer in layers:
            source, target = edges.cuda()  # cause
            h = layer(torch.zeros_like(h).index_add_(0, target, h.index_select(0, source))).tanh()
        return h.mean()

    return training(layers, loss)


def speech(cured: bool) -> Step:
    """Greedy decoding that fetches each frame's token by itself."""
    layer = nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = nn.Sequential(nn.TransformerEncoder(layer, 6), nn.Linear(1024, 1024)).cuda().bfloat16().eval()
    audio = torch.randn(32, 500, 1024, device="cuda", dtype=torch.bfloat16)

    @torch.no_grad()
    def step() -> list[int]:
        scores = model(audio)[0]
        if cured:
            return scores.argmax(-1).tolist()
        return [int(frame.argmax().item()) for frame in scores]  # cause

    return step


def waves(cured: bool) -> Step:
    """A CuPy simulation that sets its boundary with NumPy."""
    import cupy

    state = [cupy.random.rand(2048, 2048, dtype=cupy.float32)]

    def step() -> None:
        u = state[0]
        for _ in range(10):
            u = 0.25 * (cupy.roll(u, 1, 0) + cupy.roll(u, -1, 0) + cupy.roll(u, 1, 1) + cupy.roll(u, -1, 1))
        edged = u if cured else u.get()  # cause
        edged[0] = 0
        state[0] = cupy.asarray(edged)

    return step


def contrastive(cured: bool) -> Step:
    """Image and text embeddings whose weights came from NumPy, and so are FP64."""
    torch.set_float32_matmul_precision("high")
    dtype = torch.float32 if cured else torch.float64  # cause
    model = nn.Sequential(nn.Linear(2048, 4096), nn.GELU(), nn.Linear(4096, 512)).to("cuda", dtype)
    images, texts = torch.randn(2, 8192, 2048, device="cuda", dtype=dtype)
    labels = torch.arange(len(images), device="cuda")
    return training(model, lambda: F.cross_entropy(model(images) @ model(texts).T, labels))


step = globals()[sys.argv[1]]("cured" in sys.argv)
for count in (5, 40):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
print(f"{1000 * (time.perf_counter() - start) / count:.2f} ms a step")
