"""What the fork server does once, and each command would otherwise do at its start."""

import gc

import monitor.cli
import monitor.replay.job
import monitor.service.kafka.source
import monitor.service.launch  # noqa: F401
from monitor.engine.fleet import prepare

prepare()
gc.freeze()
