"""The constants of judging. σ is a tag's usual error under the present conditions.

They were chosen on the field trial of docs/detection.md. Spans are in records, and shrink for slow records.
"""

from typing import NamedTuple


class Channel(NamedTuple):
    """One running mean of a tag's errors. It alerts beyond both of its limits."""

    span: float
    material: float  # σ: less is not worth a visit, however certain
    spreads: float  # times its own spread in normal running, which is what keeps real plants quiet


FAST, SHORT, LONG, SLOW, JUMP, STEP, NOISE, PEERS_SHORT, PEERS_LONG = range(9)
CHANNELS = (
    Channel(7, 3.8, 7.5),  # the error itself, at four time scales
    Channel(32, 2.2, 7.0),
    Channel(128, 1.8, 7.0),
    Channel(384, 1.5, 4.0),
    Channel(7, 3.0, 7.0),  # the error less its recent level: a short event on a tag that wanders
    Channel(1, 3.0, 8.0),  # how far all of the last few errors are from those just before them
    Channel(12, 1.2, 9.0),  # the change from record to record, beyond the usual: noise and oscillation
    Channel(32, 1.2, 6.0),  # the error less what the other outputs' errors predict of it
    Channel(128, 0.8, 6.0),
)
INPUT = Channel(CHANNELS[FAST].span, 4.5, 5.5)  # an input's distance from its usual value
WITNESSED = 5.0  # σ: the most that FAST needs while the one-step model plainly blames the same output

RECENT_SPAN = 48.0  # of the level that JUMP compares with
STEP_HELD, STEP_BASE = 8, 6  # records that STEP needs, and that it compares with; the change has two more
USUAL_SPAN = 1024.0  # of the usual change that NOISE compares with
SLOW_PACE, MOST_HURRY = 3600e6, 5.0  # beyond a record an hour, spans shrink with the root of the interval
SHRUNK = 1 / 3  # a long span that has shrunk holds fewer records, so what is material grows by this power
CLIP = 2.4  # limits: the most that one record adds to a mean, so that an alert takes four records at least
ROUNDING = 0.4  # of a tag's resolution: the least σ
PEER_EDGE = 0.6  # of the tag's own limit: the least that peers who predict nothing can make it
PEER_SHRINKAGE = 0.1  # the tightest relations between outputs are also the most brittle

MODESTY = 8.0  # limits are doubled while a tag has shown only this many independent moments
WALK = 2000.0  # records for which a level that looks like a random walk gets much more room
CAUTION = (8.0, 0.5)  # new conditions count as known after so many records and so many such moments
STAGE_SHARE = 0.07  # of the experience: limits come into use one or two stages late
SHORTEST_STAGE, LONGEST_STAGE = 300.0, 3300.0
MARGINAL, FORGIVENESS = 1.5, 1.04  # a fault under so many limits that ends by itself widens its tag's spreads
REACH = 1.6  # an input is no news within so many times as far as it has gone and come back

CREEP = (3.0, 40.0)  # drift: σ, and times how far the tag's level wanders by itself
WANDER = 3.0  # times its swings both ways: as far as a level is taken to stay on one side by itself
STEADY = 0.25  # σ of wander that do not count, since the start of a creep gives as much
GRADUAL = 192  # records from onset to alert, beyond which a fault is a drift

RELEASE = 0.42  # a record is calm under this share of the fault's size, or under the slowest limit
STICKING = 0.8  # of its size: the most that the slowest limit counts for, or a marginal fault would flicker
SIZING = 32  # records after which that size only grows: what a large fault leaves behind must prove itself
CALM = (8.0, 0.12, 60.0)  # calm records that end a fault: the least, more for each of its own, the most
CALM_MOMENTS = 0.3  # the most is so many of the tag's independent moments, if that is more
LULL = 1000  # records of a fault in which the one-step model can keep it open; later it may be out of date
ELSEWHERE = 0.02  # what a calm record counts in a state or mode in which the fault has never shown
CONFIRMED = 16  # records in a row that show a fault, and so that it shows in this state

TOGETHER = 32.0  # records between onsets that make one upset, for each tag that it has reached
TRACKING, AVERAGE_SPAN = 24.0, 600.0  # records over which a departure is followed, and averaged
SETTLING = 128  # records in which a fault finds its size, and growth is no news unless it turns critical
GROWTH = 0.75  # a fault is raised again once it has moved by this share of its size, and by a fast limit
HAND_OVER = 128  # records for which an upset may outlast the tag that it is named for
SEVERITY = (2.0, 6.0)  # σ from which a fault is a warning, and critical
