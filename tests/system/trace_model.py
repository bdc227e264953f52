"""What fits where on generated nodes, written out plainly."""

GEOMETRY = {"1g.10gb": (1, range(7)), "1g.20gb": (2, (0, 2, 4, 6)), "2g.20gb": (2, (0, 2, 4)),
            "3g.40gb": (4, (0, 4)), "4g.40gb": (4, (0,)), "7g.80gb": (8, (0,))}


class Model:
    """A cluster of generated nodes that shares no code with slicefit."""

    def __init__(self, nodes):
        self.nodes = {node["sn"]: node for node in nodes}
        self.held = {name: [] for name in self.nodes}

    def places(self, pod, name, now):
        """The free (card, start) pairs of the node for one device of the pod."""
        node = self.nodes[name]
        held = self.held[name] = [each for each in self.held[name] if each[0] > now]
        if (pod["gpu_spec"] not in ("", node["model"])
                or bool(node["mig"]) != bool(pod["mig_profile"]) or any(
                    sum(int(each[1][key]) for each in [*held, (0, pod)]) > int(node[key])
                    for key in ("cpu_milli", "memory_mib"))):
            return set()
        found = set()
        for card in range(int(node["gpu"])):
            others = [(other, start) for _, other, cards, start in held if card in cards]
            if pod["mig_profile"]:
                taken = {start + at for other, start in others
                         for at in range(GEOMETRY[other["mig_profile"]][0])}
                size, starts = GEOMETRY[pod["mig_profile"]]
                found |= {(card, start) for start in starts
                          if taken.isdisjoint(range(start, start + size))}
            elif sum(int(other["gpu_milli"])
                     for other, _ in others) + int(pod["gpu_milli"]) <= 1000:
                found.add((card, None))
        return found
