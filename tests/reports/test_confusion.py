import pytest

from tfrig.reports.confusion import distinct_labels

LONG = "Tomato___Tomato_Yellow_Leaf_Curl"


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["cat", LONG], ["cat", "Tomato___Tomato_Yellow_…"]),
        (
            [f"{LONG}_early", f"{LONG}_late"],
            ["Tomato_…_Leaf_Curl_early", "Tomato_…w_Leaf_Curl_late"],
        ),
        ([f"{LONG}_{n}_{LONG}" for n in "12"], [f"Tomato_…url_{n}_Tomato___…" for n in "12"]),
    ],
)
def test_long_names_keep_what_tells_them_apart(names, labels):
    assert distinct_labels(names) == labels


def test_names_that_differ_in_two_far_places_are_numbered():
    assert len(set(distinct_labels([f"{LONG}{a}{LONG}{b}" for a in "12" for b in "12"]))) == 4
