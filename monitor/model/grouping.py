"""Which tags of a wide stream belong together, and which inputs each such group answers to.

Tags are compared by their changes, since any two slow levels are correlated by chance. A change is taken over
1, 4, 16 and 64 records, so that a slow response shows too.
"""

import numpy as np
from scipy.cluster.hierarchy import ClusterNode, linkage, to_tree

from monitor.kernel.packed import Counts, Matrix
from monitor.model.batch import interpolated

WIDE = 64  # tags; with no more, one model is quick, and misses no relation
FEW_INPUTS = 8  # so many go to every group, whether or not they have yet shown an effect
LEAST_OUTPUTS, MOST_OUTPUTS = 6, 32  # in a group: fewer look for a home, and more cost their square
STRAYS = 12  # outputs that are related to none share a model, which is cheaper than one each
SPANS, LEAST_CHANGES, MOST_CHANGES = (1, 4, 16, 64), 16, 1000
RELATED, CERTAIN = 3.0, 4.5  # z-scores: the mean between two halves of a group, and that of one pair
LIKELY = 4.2  # that of an input, since one too many costs little
CLIP = 4.0  # standard deviations, so that one spike shared by chance makes no relation


def groups_of(values: Matrix, inputs: int, outputs: Counts) -> list[Counts]:
    """Each group's inputs and then its share of `outputs`, as columns of `values`. The largest is first."""
    whole = np.concatenate((np.arange(inputs), outputs))
    if values.shape[1] <= WIDE:
        return [whole]
    changes = _changes(interpolated(values))
    clusters = sorted(_clusters([each[:, outputs] for each in changes]), key=len, reverse=True)
    causes = [_causes(changes, inputs, outputs[own]) for own in clusters]
    if len(idle := np.setdiff1d(np.arange(inputs), np.concatenate(causes))) <= FEW_INPUTS:
        causes = [np.union1d(each, idle) for each in causes]  # they may have rested, and could act on any
    groups = [np.concatenate((each, outputs[own])) for each, own in zip(causes, clusters, strict=True)]
    # Where every output answers to most inputs, groups would only repeat each other's work.
    return groups if sum(len(group) ** 2 for group in groups) < len(whole) ** 2 / 2 else [whole]


def _changes(values: Matrix) -> list[Matrix]:
    """For each span, with columns of unit length."""
    found = []
    for span in SPANS:
        count = min(len(values) // span, MOST_CHANGES)
        if count > LEAST_CHANGES:
            changes = np.diff(values[-count * span :].reshape(count, span, -1).mean(axis=1), axis=0)
            changes -= changes.mean(axis=0)
            changes = np.clip(changes / (changes.std(axis=0) + 1e-300), -CLIP, CLIP)
            found.append(changes / (np.linalg.norm(changes, axis=0) + 1e-300))
    return found


def _z_scores(correlations: Matrix, count: int) -> Matrix:
    """Fisher's. Changes of white noise are correlated with their neighbours, so three count as two."""
    scores: Matrix = np.arctanh(np.minimum(np.abs(correlations), 0.999)) * np.sqrt(count / 1.5)
    return scores


def _clusters(changes: list[Matrix]) -> list[Counts]:
    count = changes[0].shape[1]
    if count <= LEAST_OUTPUTS:
        return [np.arange(count)]
    affinity = np.array([_z_scores(each.T @ each, len(each)) for each in changes], np.float64).max(axis=0)
    ceiling = affinity.max()
    pending: list[ClusterNode | None] = [
        to_tree(linkage((ceiling - affinity)[np.triu_indices(count, 1)], "average"))
    ]
    pieces: list[list[int]] = []
    while pending and (node := pending.pop()):
        if node.count > MOST_OUTPUTS or (node.count > 1 and ceiling - node.dist < RELATED):
            pending += (node.left, node.right)
        else:
            pieces.append(node.pre_order())
    return [np.sort(group) for group in _gathered(pieces, affinity)]


def _gathered(pieces: list[list[int]], affinity: Matrix) -> list[list[int]]:
    """A small piece joins the group that it is closest to. Those that are close to none go together."""
    groups: list[list[int]] = []
    homes, strays = np.full(len(affinity), -1), list[int]()
    for piece in sorted(pieces, key=len, reverse=True):
        ties = affinity[piece].max(axis=0) * (homes >= 0)
        home = groups[homes[ties.argmax()]] if ties.max() > CERTAIN else []
        if home and len(piece) < LEAST_OUTPUTS and len(home) + len(piece) <= MOST_OUTPUTS:
            homes[piece] = homes[home[0]]
            home += piece
        elif len(piece) >= LEAST_OUTPUTS // 2:
            homes[piece] = len(groups)
            groups.append(piece)
        else:
            strays += piece
    return groups + [strays[first : first + STRAYS] for first in range(0, len(strays), STRAYS)]


def _causes(changes: list[Matrix], inputs: int, outputs: Counts) -> Counts:
    if inputs <= FEW_INPUTS:
        return np.arange(inputs)
    chosen: list[int] = []
    for each in changes:
        _select(each[:, :inputs], each[:, outputs], chosen)
    return np.sort(np.array(chosen, np.int64))


def _select(causes: Matrix, effects: Matrix, chosen: list[int]) -> None:
    """Add the input that explains most of what the chosen ones leave, for as long as that is no chance."""
    (count, outputs), products, lengths = effects.shape, causes.T @ effects, np.ones(causes.shape[1])
    left, basis = np.ones(outputs), np.empty((0, len(lengths)))
    for rank in range(count // 3):
        if rank == len(chosen):
            scores = _z_scores(products / np.sqrt(np.outer(lengths, left)), count - rank)
            pooled = np.sqrt(2 * np.square(scores).sum(axis=1)) - np.sqrt(2 * outputs - 1)
            merits = np.maximum(scores.max(axis=1), pooled) * (lengths > 1e-6)
            if merits.max() < LIKELY:
                return
            chosen.append(int(merits.argmax()))
        # One more row of Cholesky's factor.
        best = chosen[rank]
        root = np.sqrt(lengths[best])
        row, explained = (causes[:, best] @ causes - basis[:, best] @ basis) / root, products[best] / root
        basis, products = np.vstack((basis, row)), products - np.outer(row, explained)
        lengths, left = np.maximum(lengths - row**2, 1e-9), np.maximum(left - explained**2, 1e-9)
