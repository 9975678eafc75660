"""Answers laid out after their context: one to a row, or many as a prefix tree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .masks import EVERYONE

Answer = tuple[int, ...]


@dataclass
class Nodes:
    """The tokens that follow the context in one row, each with its depth in its answer and its audience.

    Audiences count from the first node. `ends` gives the node of each answer's last token.
    """

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    first: list[int] = field(default_factory=list)
    stop: list[int] = field(default_factory=list)
    ends: dict[Answer, int] = field(default_factory=dict)


def bidirectional_row(answer: Answer) -> Nodes:
    """One answer that the whole row sees, the context included."""
    length = len(answer)
    return Nodes(list(answer), list(range(length)), [-EVERYONE] * length, [length] * length, {answer: length - 1})


def answer_trees(answers: Iterable[Answer], max_nodes: int) -> Iterator[Nodes]:
    """Merge answers into prefix trees of at most `max_nodes` nodes, unless one answer alone is longer.

    Under the seq2seq mask a token's state depends on the context and the tokens before it, so answers can share a
    common prefix. Sorted answers give the nodes in depth-first order, where a subtree is a span of columns.

    >>> [tree] = answer_trees([(7, 9), (5,), (7, 8)], max_nodes=10)
    >>> tree.tokens, tree.depths, tree.stop, tree.ends
    ([5, 7, 8, 9], [0, 0, 1, 1], [1, 4, 3, 4], {(5,): 0, (7, 8): 2, (7, 9): 3})
    """
    tree = Nodes()
    path: list[int] = []
    for answer in sorted(set(answers)):
        shared = 0
        while shared < len(path) and tree.tokens[path[shared]] == answer[shared]:
            shared += 1
        if tree.tokens and len(tree.tokens) + len(answer) - shared > max_nodes:
            yield tree
            tree, shared = Nodes(), 0

        new = range(len(tree.tokens), len(tree.tokens) + len(answer) - shared)
        path[shared:] = new
        tree.tokens += answer[shared:]
        tree.depths += range(shared, len(answer))
        tree.first += new
        tree.stop += new
        for node in path:
            tree.stop[node] = new.stop
        tree.ends[answer] = new.stop - 1
    yield tree
