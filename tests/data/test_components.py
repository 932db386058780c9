import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from myna.data.components import components, first_equal


@pytest.mark.parametrize("edges", [0, 50, 150, 600])
def test_components_match_scipy(edges):
    first, second = np.random.default_rng(edges).integers(0, 300, (2, edges))
    expected = connected_components(coo_array((np.ones(edges), (first, second)), (300, 300)), directed=False)[1]
    assert (components(300, first, second) == np.unique(expected, return_index=True)[1][expected]).all()


def test_a_long_shuffled_chain_is_one_component():
    nodes = np.random.default_rng(0).permutation(50_000)
    assert not components(len(nodes), nodes[1:], nodes[:-1]).any()


def test_first_equal():
    assert first_equal("abacb").tolist() == [0, 1, 0, 3, 1]
