# kind: none
# A whole training step is captured, and the cache is emptied between replays.
import sys

import torch


def run():
    torch.manual_seed(0)
    losses = []
    for options in ({"foreach": True}, {"fused": True}):
        model = torch.nn.Sequential(
            torch.nn.Linear(512, 1024), torch.nn.LayerNorm(1024), torch.nn.Linear(1024, 8)
        ).cuda()
        optimizer = torch.optim.Adam(model.parameters(), 1e-5, capturable=True, **options)
        x = torch.randn(1024, 512, device="cuda")

        def step(model=model, x=x, optimizer=optimizer):
            loss = torch.cat([model(x), model(x * 2)]).square().mean()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            return loss.detach()

        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(2):
                step()
                optimizer.zero_grad()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            loss = step()
        for _ in range(3):
            graph.replay()
            losses.append(loss.item())
            torch.cuda.empty_cache()
    print(losses)
    return losses[2] < losses[0]


if __name__ == "__main__":
    ok = run()
    print("results are", "right" if ok else "WRONG")
    sys.exit(0 if ok else 1)
