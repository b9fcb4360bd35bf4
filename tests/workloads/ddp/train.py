# GPT-2 small, written the ordinary way. FIX=a,b,c switches fixes on.
import math
import os
import sys
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

DEV = os.environ.get("DEV", "cuda")
B, T, L, H, C = (8, 1024, 12, 12, 768) if DEV == "cuda" else (2, 16, 2, 2, 32)
data = np.random.randint(0, 50257, 2_000_000).astype(np.uint16)


class Attention(nn.Module):
    def __init__(self, fix):
        super().__init__()
        self.c_attn = nn.Linear(C, 3 * C)
        self.c_proj = nn.Linear(C, C)
        self.sdpa = "sdpa" in fix
        self.register_buffer("mask", torch.tril(torch.ones(T, T)).view(1, 1, T, T))

    def forward(self, x):
        b, t, c = x.shape
        q, k, v = (z.view(b, t, H, c // H).transpose(1, 2) for z in self.c_attn(x).split(c, dim=2))
        if self.sdpa:
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
            att = att.masked_fill(self.mask[:, :, :t, :t] == 0, float("-inf"))
            att = F.softmax(att, dim=-1)
            y = att @ v
        y = y.transpose(1, 2).contiguous().view(b, t, c)
        return self.c_proj(y)


class MLP(nn.Module):
    def __init__(self, fix):
        super().__init__()
        self.c_fc = nn.Linear(C, 4 * C)
        self.c_proj = nn.Linear(4 * C, C)
        self.native = "gelu" in fix

    def forward(self, x):
        x = self.c_fc(x)
        if self.native:
            x = F.gelu(x, approximate="tanh")
        else:
            x = 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))
        return self.c_proj(x)


class Block(nn.Module):
    def __init__(self, fix):
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm(C), Attention(fix)
        self.ln_2, self.mlp = nn.LayerNorm(C), MLP(fix)

    def forward(self, x):
        x = x + self.attn(self.ln_1(x))
        x = x + self.mlp(self.ln_2(x))
        return x


class GPT(nn.Module):
    def __init__(self, fix):
        super().__init__()
        vocab = 50304 if "pad" in fix else 50257
        self.wte, self.wpe = nn.Embedding(vocab, C), nn.Embedding(T, C)
        self.h = nn.ModuleList(Block(fix) for _ in range(L))
        self.ln_f = nn.LayerNorm(C)
        self.lm_head = nn.Linear(C, vocab, bias=False)
        self.wte.weight = self.lm_head.weight

    def forward(self, idx, targets=None):
        x = self.wte(idx) + self.wpe(torch.arange(idx.size(1), device=idx.device))
        for block in self.h:
            x = block(x)
        logits = self.lm_head(self.ln_f(x))
        if targets is None:
            return logits
        return F.cross_entropy(logits.view(-1, logits.size(-1)), targets.view(-1))


def get_batch(fix):
    ix = torch.randint(len(data) - T - 1, (B,))
    x = torch.stack([torch.from_numpy(data[i : i + T].astype(np.int64)) for i in ix])
    y = torch.stack([torch.from_numpy(data[i + 1 : i + 1 + T].astype(np.int64)) for i in ix])
    if "nosync" in fix:
        return x.pin_memory().to(DEV, non_blocking=True), y.pin_memory().to(DEV, non_blocking=True)
    return x.to(DEV), y.to(DEV)


def train(fix, steps):
    torch.set_float32_matmul_precision("high" if "tf32" in fix else "highest")
    with torch.device(DEV):
        model = GPT(fix)
    opt = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True if "fused" in fix else None)
    if "compile" in fix:
        model = torch.compile(model)
    if "graphs" in fix:
        model = torch.compile(model, mode="reduce-overhead")
    sync = torch.cuda.synchronize if DEV == "cuda" else lambda: None
    for step in range(steps):
        if step == 4:
            sync()
            start = time.time()
        x, y = get_batch(fix)
        with torch.autocast(DEV, torch.bfloat16, enabled="bf16" in fix):
            loss = model(x, y)
        opt.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        opt.step()
        if "nosync" not in fix:
            loss.item()
    sync()
    print(
        f"RESULT {','.join(fix):45} {(time.time() - start) / (steps - 4) * 1e3:8.2f} ms/step  peak {torch.cuda.max_memory_allocated() / 1e9 if DEV == 'cuda' else 0:.1f} GB",
        flush=True,
    )


if __name__ == "__main__":
    for fix in sys.argv[2:]:
        train(fix.split(","), int(sys.argv[1]))
        torch.cuda.empty_cache()
        DEV == "cuda" and torch.cuda.reset_peak_memory_stats()
