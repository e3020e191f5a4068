"""A three-dialogue corpus in the layout of MultiWOZ, with synthetic utterances and tables."""

import json
import zipfile

COMMON_COLUMNS = {
    "address": "4 Pike Row",
    "area": "north",
    "phone": "01632960001",
    "postcode": "zc11aa",
}
TABLES = {
    "restaurant": [
        {**COMMON_COLUMNS, "name": "the tin ladle", "food": "italian", "pricerange": "cheap"}
    ],
    "hotel": [
        {
            **COMMON_COLUMNS,
            "name": "marsh hotel",
            "type": "hotel",
            "pricerange": "cheap",
            "stars": "4",
        }
        | {"parking": "yes", "internet": "no", "price": {"single": "40"}, "location": [1.5, 2]}
    ],
    "attraction": [
        {**COMMON_COLUMNS, "name": "eel baths", "type": "swimmingpool", "entrance fee": "?"}
    ],
    "train": [
        {"trainID": "TR0001", "departure": "northby", "destination": "southby", "day": "friday"}
        | {
            "leaveAt": "23:18",
            "arriveBy": "24:08",
            "price": "4.40 pounds",
            "duration": "50 minutes",
        }
    ],
}


def create_exchange(user, system, **domains):
    """Return two log entries. Each of `domains` is a pair of its `semi` and `book` slots."""
    metadata = {
        "police": {"semi": {}, "book": {"booked": []}},
        "hospital": {"semi": {"department": "x"}},
    }
    for domain, (semi, book) in domains.items():
        metadata[domain] = {"semi": semi, "book": {"booked": [], **book}}
    return [{"text": user, "metadata": {}}, {"text": system, "metadata": metadata}]


RESTAURANT_CONSTRAINTS = {"food": "Italian", "name": "not mentioned", "area": "do n't care"}
BOOKING_SLOTS = {"day": "friday", "time": "19:00", "people": "2"}
BOOKING_RESULT = {"booked": [{"reference": "7QX2LM9A"}]}
TRAIN_CONSTRAINTS = {"leaveAt": "23:00", "destination": "southby"}
GOAL = {
    "restaurant": {"info": {"food": "italian"}, "reqt": ["phone"], "book": {"people": "2"}},
    "train": {"info": {"leaveAt": "23:00", "destination": "southby"}, "reqt": ["trainID"]},
    "hotel": {},
    "message": ["Find dinner and a train"],
}
LOG = [
    *create_exchange(
        "Italian, anywhere",
        "I have 1, the Tin Ladle, on 01632 960001.",
        restaurant=(RESTAURANT_CONSTRAINTS, {}),
    ),
    *create_exchange(
        "Friday 19:00 for 2",
        "I was unable to book at 19:00.",
        restaurant=(RESTAURANT_CONSTRAINTS, BOOKING_SLOTS),
    ),
    *create_exchange(
        "Try again",
        "Done for 2 people: 7QX2LM9A.",
        restaurant=(RESTAURANT_CONSTRAINTS, BOOKING_SLOTS | BOOKING_RESULT),
    ),
    *create_exchange(
        "And a train to Southby after 23:00",
        "TR0001 gets to Southby at 24:08, from 23:18, in 50 minutes for 4.40 GBP.",
        restaurant=(RESTAURANT_CONSTRAINTS, BOOKING_SLOTS),
        train=(TRAIN_CONSTRAINTS, {}),
    ),
]


def write_release(path, directory_name="MultiWOZ_2.1", list_extension="txt", log=LOG):
    """Write a zip to `path` with `log` as its train, dev and test dialogue; return `path`."""
    with zipfile.ZipFile(path, "w") as archive:
        data = {f"{name}.json": {"goal": GOAL, "log": log} for name in ("A1", "B2", "C3")}
        archive.writestr(f"{directory_name}/data.json", json.dumps(data))
        archive.writestr(f"__MACOSX/{directory_name}/data.json", "\0")
        archive.writestr(f"{directory_name}/valListFile.{list_extension}", "B2.json\r\n")
        archive.writestr(f"{directory_name}/testListFile.{list_extension}", "c3\n")
        archive.writestr(f"{directory_name}/taxi_db.json", "[ 'not' : json")
        for domain, rows in TABLES.items():
            archive.writestr(f"{directory_name}/{domain}_db.json", json.dumps(rows))
    return path
