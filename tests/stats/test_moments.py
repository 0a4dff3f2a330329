import numpy as np
from numpy.testing import assert_allclose

from dayflip.stats.moments import Moments
from dayflip.stats.profile import fill_steps


def accumulate(rows, **options):
    moments = Moments.empty(rows.shape[1:-1], rows.shape[-1], **options)
    for row in rows:
        moments = moments.add(row)
    return moments


def test_match_the_direct_sums_at_a_level_of_a_billion():
    centred = np.random.default_rng(0).exponential(size=(40, 3))
    centred -= centred.mean(0)
    moments = accumulate(centred + 1e9, third=True)
    assert_allclose(moments.mean, 1e9, rtol=1e-15)
    assert_allclose(moments.second, centred.T @ centred, atol=1e-4)
    assert_allclose(moments.third, np.einsum("ni,nj,nk->ijk", *[centred] * 3), atol=1e-3)


def test_a_vector_with_a_gap_is_passed_over_only_in_its_own_member():
    moments = accumulate(np.array([[[1.0], [1.0]], [[3.0], [np.nan]], [[5.0], [2.0]]]))
    assert moments.count.tolist() == [3, 2]
    assert moments.mean.tolist() == [[3], [1.5]]


def test_merged_members_equal_one_long_run():
    rows = np.random.default_rng(1).normal(size=(9, 4, 2)) + np.arange(4)[:, None]
    merged, direct = accumulate(rows).merged(slice(1, 4)), accumulate(rows[:, 1:].reshape(-1, 2))
    assert_allclose(merged.mean[0], direct.mean)
    assert_allclose(merged.second[0], direct.second)


def test_filling_keeps_the_level_of_a_day_that_lost_its_peak():
    profile = np.array([10.0, 50.0, 20.0, 20.0])
    assert_allclose(fill_steps(np.array([[11, np.nan, 22, 22]]), profile), [1.1 * profile])


def test_filling_shifts_a_profile_that_changes_sign():
    profile = np.array([-5.0, 0.0, 5.0])
    assert_allclose(fill_steps(np.array([[-4, 1, np.nan]]), profile), [profile + 1])
