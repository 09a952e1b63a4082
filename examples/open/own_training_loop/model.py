import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(8)


class ListNet(nn.Module):
    def __init__(self, n_features, hidden=64):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(2 * n_features, hidden), nn.GELU(), nn.Dropout(0.05), nn.Linear(hidden, 1))

    def forward(self, x):
        return self.net(torch.cat([x, x - x.mean(1, keepdim=True)], -1)).squeeze(-1)


def train_listnet(X, y, mask, epochs=6):
    model = torch.compile(ListNet(X.shape[-1]))
    loader = DataLoader(TensorDataset(X, y / y.std(), mask), batch_size=128, shuffle=True, num_workers=4)
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, total_steps=epochs * len(loader))
    for epoch in range(epochs):
        for x, labels, real in loader:
            logits, targets = (each.masked_fill(~real, -1e9) for each in (model(x), labels))
            loss = nn.functional.cross_entropy(logits, targets.softmax(1))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")
    return model.eval()
