"""Arrow columns and tables, in and out, sharing memory wherever the layouts agree."""

from gpuragged.interop.arrow_in import from_arrow as from_arrow
from gpuragged.interop.arrow_out import to_arrow as to_arrow
from gpuragged.interop.arrow_out import to_table as to_table
