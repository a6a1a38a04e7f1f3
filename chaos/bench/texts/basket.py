class Basket:
    def __init__(self, owner):
        self.owner = owner
        self.items = {}

    def add(self, name, price, count=1):
        if count < 1:
            raise ValueError("count must be positive")
        _, held = self.items.get(name, (price, 0))
        self.items[name] = (price, held + count)

    def remove(self, name):
        if name not in self.items:
            raise KeyError(name)
        del self.items[name]

    def total(self):
        return sum(price * count for price, count in self.items.values())

    def receipt(self):
        lines = [f"Receipt for {self.owner}"]
        for name, (price, count) in sorted(self.items.items()):
            lines.append(f"{count} x {name}: {price * count:.2f}")
        return lines
