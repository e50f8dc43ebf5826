"""An epidemic model, run for many contact rates at once and sharded over four devices. Each run ends in its own time.

python examples/sweep.py                  # one process with four host devices
python examples/sweep.py --processes 2    # two processes with two each, joined by jax.distributed on loopback
"""

import argparse
import socket
import subprocess
import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from autoloop import autojit

DEVICES = 4


@autojit
def outbreak(contact_rate, recovery_rate=0.1, dt=0.05):
    """The largest share of people who are ill at once, and the days until the outbreak is over."""
    susceptible, infected = 0.999, 0.001
    peak = days = 0.0
    while infected > 1e-5:
        new_cases = contact_rate * susceptible * infected * dt
        susceptible -= new_cases
        infected += new_cases - recovery_rate * infected * dt
        peak = max(peak, infected)
        days += dt
    return np.array([peak, days])


def sweep():
    rates = np.linspace(0.15, 0.9, 64)
    sharding = NamedSharding(Mesh(jax.devices(), ("rates",)), PartitionSpec("rates"))
    sharded = jax.make_array_from_callback(rates.shape, sharding, lambda index: rates[index])
    # Under `jit` alone the devices would ask each other at every step whether any run is still going.
    each_device = jax.shard_map(jax.vmap(outbreak), mesh=sharding.mesh, in_specs=sharding.spec, out_specs=sharding.spec)
    results = jax.jit(each_device)(sharded)
    assert len(results.sharding.device_set) == DEVICES and not results.is_fully_replicated
    for shard in results.addressable_shards:
        mine, found = rates[shard.index[0]], np.asarray(shard.data)
        assert np.allclose(found, [outbreak.__wrapped__(rate) for rate in mine])
        print(
            f"process {jax.process_index()}, device {shard.device.id}: contact rates {mine[0]:.2f} to {mine[-1]:.2f}, "
            f"peaks {found[0, 0]:.0%} to {found[-1, 0]:.0%}, over in {found[0, 1]:.0f} to {found[-1, 1]:.0f} days\n",
            end="",
        )


def launch(count):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, __file__, f"--processes={count}", f"--port={port}"]
    workers = [subprocess.Popen([*command, f"--rank={rank}"]) for rank in range(count)]
    try:
        return any(worker.wait() for worker in workers)
    finally:
        for worker in workers:
            worker.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--processes", type=int, default=1, choices=(1, 2, 4))
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.processes > 1 and options.rank is None:
        sys.exit(launch(options.processes))

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES // options.processes)
    if options.rank is not None:
        address = f"127.0.0.1:{options.port}"
        jax.distributed.initialize(
            address,
            options.processes,
            options.rank,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    sweep()


if __name__ == "__main__":
    main()
