"""Plain Python views of what a dataset gives."""

import threading

from gpuragged.data import Dataset


def plain(value):
    if isinstance(value, Dataset):
        return [plain(element) for element in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, bytes):
        return value.decode()
    for method in ("to_pyval", "to_list", "tolist", "numpy"):
        if hasattr(value, method):
            return plain(getattr(value, method)())
    return value


def outcomes(dataset):
    """Each element, or the error that came in its place."""
    iterator, found = iter(dataset), []
    while len(found) < 1000:
        try:
            found.append(plain(next(iterator)))
        except StopIteration:
            return found
        except Exception as error:
            found.append(error)
    raise AssertionError("the dataset does not end")


def pipeline_threads():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("gpuragged-")]
