from cukiln.core.polling import poll_interval


def test_the_interval_grows_with_the_wait_between_its_bounds():
    pauses = [poll_interval(waited, 0.05, 0.25) for waited in (-1, 0, 5, 10, 3600)]
    assert pauses == [0.05, 0.05, 0.1, 0.2, 0.25]
