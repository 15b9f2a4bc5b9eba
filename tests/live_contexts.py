"""Visitors whose best arm depends on their context."""

FEATURES = {"age": [18, 80], "device": ["phone", "desktop"]}


def serve(network, agents, ticks, each, dice):
    """Whether each choice was the best arm: under 49 that of the device, and else the third."""
    right = []
    for _ in range(ticks):
        for agent in agents * each:
            age, device = dice.uniform(18, 80), dice.choice(FEATURES["device"])
            young = (80 - age) / 62
            pays = [0.1 + 0.4 * young + 0.4 * (device == one) for one in FEATURES["device"]]
            pays.append(0.9 - 0.4 * young)
            choice = agent.choose(context={"age": age, "device": device})
            agent.report(choice.ticket, reward=float(dice.random() < pays[choice.arm]))
            right.append(pays[choice.arm] == max(pays))
        network.tick()
    return right
