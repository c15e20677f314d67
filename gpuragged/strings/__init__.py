"""Functions of text, dense or under ragged tensors. They run on the text's device."""

from gpuragged.strings.measures import hash_bucket, length
from gpuragged.strings.numbers import to_number
from gpuragged.strings.splitting import split

__all__ = ["hash_bucket", "length", "split", "to_number"]
