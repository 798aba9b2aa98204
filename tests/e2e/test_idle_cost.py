"""What idle devices cost on a metered uplink. `pytest -rP` prints the figures."""
import time

from harness import Packet, Type, rounds
from harness.commands import paced, rule
from harness.side_by_side import side_by_side

DEVICES, KEEP_ALIVE = 40, 60
# More keep-alive periods give a finer figure.
PERIODS = rounds("FRESHGATE_IDLE_MINUTES", 1, 1)
MONTH = 30 * 86400


@side_by_side
def test_idle_devices_cost_little_more_than_their_own_keep_alives(site):
    broker = site.mosquitto(verbose=False)
    links = {"alone": site.relay(broker), "gateway": site.relay(broker)}
    servers = {"alone": links["alone"], "gateway": site.gateway(links["gateway"], rules=[rule("30s")])}
    devices = {way: [site.subscriber(server, f"{way}-{number}", f"{way}-{number}/cmd", persistent=True,
                                     keep_alive=KEEP_ALIVE) for number in range(DEVICES)]
               for way, server in servers.items()}
    time.sleep(3)  # what follows a login is not idle traffic

    before = {way: link.traffic() for way, link in links.items()}
    for turn in paced(PERIODS * DEVICES, KEEP_ALIVE / DEVICES):
        for fleet in devices.values():
            fleet[turn % DEVICES].send(Packet(Type.PINGREQ))
    time.sleep(KEEP_ALIVE / DEVICES)
    packets, size = ({way: link.traffic()[column] - before[way][column] for way, link in links.items()}
                     for column in range(2))

    seconds = PERIODS * KEEP_ALIVE
    summary = "; ".join(f"{way}: {packets[way]} packets and {size[way]} bytes in {seconds} s, "
                        f"{size[way] * MONTH / seconds / 1e6:.0f} MB a month" for way in links)
    assert packets["gateway"] <= 1.25 * packets["alone"] and size["gateway"] <= 1.25 * size["alone"], summary
    cloud = site.connect(broker, "cloud")
    for number, device in enumerate(devices["gateway"]):
        cloud.publish(f"gateway-{number}/cmd", "open")
        assert device.receive().text == "open"
    return summary
